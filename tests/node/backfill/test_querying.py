"""Archives that limit their answers."""

from contextlib import contextmanager
from datetime import date

import pytest
from pydicom import Dataset
from pynetdicom import AE, evt

from node.backfill import wanted
from node.backfill.finding import chest_studies, finding_at
from node.config.destinations import DicomDestination
from node.net.association import Scu
from node.net.entity import STUDY_ROOT_FIND
from node.net.trouble import UnreachableError
from pipeline.ingest.eligibility_rules import EligibilityRules
from tests.support.command import atcxr
from tests.support.films import encoded, frontal
from tests.support.nodes import config_file, pacs
from tests.support.orthanc import running_orthanc

TIMES = ("0000", "080000", "081500", "115959.5", "120000", "1201", "235959.9")


def scu(port):
    return Scu(DicomDestination(**pacs(port)), "ATCXR")


@pytest.fixture(scope="module")
def limited(tmp_path_factory, chest):
    """It gives three matches at most. On the second day, four studies have one time."""
    settings = {"DicomModalities": {"node": ["ATCXR", "127.0.0.1", 1]}, "LimitFindResults": 3}
    with running_orthanc(tmp_path_factory.mktemp("pacs"), **settings) as orthanc:

        def store(day, time, **more):
            film = frontal(
                chest[:8, :8], StudyDate=day, StudyTime=time, AccessionNumber=time, **more
            )
            orthanc.request("/instances", encoded(film))

        for time in TIMES:
            store("20200301", time, Modality="CR" if time == "081500" else "DX")
        for _ in range(4):
            store("20200301", "090000", Modality="CT")
            store("20200302", "090000", BodyPartExamined="KNEE")
        for modality in ("CT", "CT", "CT", "DX", "CT"):
            store("20200301", "1300", Modality=modality, StudyInstanceUID="1.2.3")
        yield orthanc


def test_every_chest_of_a_day_is_found_in_spite_of_orthancs_limit(limited):
    [day] = wanted.days(date(2020, 3, 1), date(2020, 3, 1))
    studies = chest_studies(scu(limited.dicom_port), day, EligibilityRules())
    found = sorted((study.accession, len(study.chests)) for study in studies.found)
    assert (found, studies.cut_short) == (sorted((time, 1) for time in (*TIMES, "1300")), None)


def test_a_limit_that_cannot_be_got_round_is_named(limited, tmp_path):
    config = config_file(tmp_path, 0, limited.dicom_port)
    ran = atcxr("backfill", "--from", "2020-03-02", "--to", "2020-03-03", "--config", config)
    assert (ran.code, "for 2020-03-02" in ran.err, "result limit" in ran.err) == (1, True, True)
    assert "allow our AE title" not in ran.err


@contextmanager
def finder_of(answer):
    entity = AE("PACS")
    entity.add_supported_context(STUDY_ROOT_FIND)
    handlers = [(evt.EVT_C_FIND, answer)]
    server = entity.start_server(("127.0.0.1", 0), block=False, evt_handlers=handlers)
    try:
        with finding_at(scu(server.server_address[1])) as finder:
            yield finder
    finally:
        server.shutdown()


@pytest.mark.parametrize("manner", ["silent", "refusing"])
def test_other_kinds_of_limit_are_got_round(manner):
    def answer(event):
        first, _, last = event.identifier.StudyTime.partition("-")
        times = [f"{hour:02}{minute:02}30" for hour in range(3, 21) for minute in (0, 20, 40)]
        matches = [time for time in times if first <= time <= (last or "24")]
        if manner == "refusing" and len(matches) > 50:
            yield 0xA700, None
            return
        for time in matches[:50]:
            (study := Dataset()).StudyInstanceUID = f"1.1{time}"
            yield 0xFF00, study

    with finder_of(answer) as finder:
        found = finder.studies_of_day("20200301", ["DX"], ["StudyInstanceUID"])
    assert (len(found.found), found.cut_short) == (54, None)


def test_a_refusal_is_not_taken_for_a_limit():
    with (
        finder_of(lambda _: iter([(0xC000, None)])) as finder,
        pytest.raises(UnreachableError, match="allow our AE title"),
    ):
        finder.studies_of_day("20200301", ["DX"], [])
