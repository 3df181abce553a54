"""The node beside a real PACS, fed by DCMTK."""

import subprocess
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from pydicom import dcmread

from node.demo.films import sample_path
from pipeline.ingest.sources import read_radiograph
from tests.support import needs
from tests.support.command import ATCXR, free_port, started
from tests.support.films import frontal, saved
from tests.support.nodes import config_file
from tests.support.orthanc import running_orthanc
from tests.support.reports import referenced_instances, values

RG1 = sample_path("RG1_UNCR.dcm")
FORWARDING = Path(__file__).parents[2] / "config/orthanc/forward.lua"


def storescu(called, port, *files):
    subprocess.run(
        [needs.program("storescu", "dcmtk"), "-aec", called, "127.0.0.1", str(port), *files],
        check=True,
    )


@contextmanager
def pacs_and_node(tmp_path, **settings):
    port = free_port()
    known = {"atcxr": ["ATCXR", "127.0.0.1", port]}
    with running_orthanc(tmp_path / "orthanc", DicomModalities=known, **settings) as orthanc:
        serve = [*ATCXR, "serve", "--config", config_file(tmp_path, port, orthanc.dicom_port)]
        with started(serve, "listening") as node:
            yield orthanc, node, port


def by_modality(orthanc):
    [study] = orthanc.json("/studies")
    assert len(orthanc.json("/patients")) == 1
    return {instance.Modality: instance for instance in orthanc.instances(study)}


def test_rg1_sent_to_the_node_gets_a_report_in_its_study(tmp_path):
    with pacs_and_node(tmp_path) as (orthanc, node, port):
        subprocess.run(
            [needs.program("echoscu", "dcmtk"), "-aec", "ATCXR", "127.0.0.1", str(port)], check=True
        )
        storescu("PACS", orthanc.dicom_port, RG1)
        storescu("ATCXR", port, RG1)
        node.wait_for("report stored")
        study = by_modality(orthanc)
    assert referenced_instances(study["SR"]) == {dcmread(RG1).SOPInstanceUID}
    assert values(study["SR"])["OUTCOME"] == "NEGATIVE"


def test_orthanc_forwards_to_the_node_and_gets_a_report(tmp_path):
    with pacs_and_node(tmp_path, LuaScripts=[str(FORWARDING)]) as (orthanc, node, _):
        storescu("PACS", orthanc.dicom_port, RG1)
        node.wait_for("report stored")
        assert set(by_modality(orthanc)) == {"CR", "SR"}
        assert len(orthanc.json("/jobs")) == 1  # our report was not sent back to us


def test_a_real_edema_film_comes_back_with_its_heat_map(tmp_path, data):
    pixels = read_radiograph(data / "nih/full_size/00010427_014.png").pixels
    film = saved(frontal(pixels, ViewPosition="AP"), tmp_path / "edema.dcm")
    with pacs_and_node(tmp_path) as (orthanc, node, port):
        storescu("PACS", orthanc.dicom_port, film)
        storescu("ATCXR", port, film)
        node.wait_for(" stored at", count=3)
        study = by_modality(orthanc)
    assert values(study["SR"])["19242006"] == "52101004"
    assert study["OT"].SeriesDescription.startswith("AI EDEMA SUSPECTED")
    over_the_film = study["OT"].pixel_array[300:1100].astype(int)
    assert 0.03 < np.mean(np.ptp(over_the_film, axis=2) > 30) < 0.7
