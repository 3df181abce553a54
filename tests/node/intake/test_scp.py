import os
import shutil

import pytest
from pydicom import dcmread, uid
from pynetdicom import AE, build_context

from node.config.sections import NodeSettings
from node.demo.films import sample_path
from node.demo.modality import push
from node.intake.scp import StorageScp
from node.ledger.backlog import unfinished
from node.ledger.cases import Cases
from node.threads import threads
from pipeline.base.errors import SettingsError
from tests.support.films import frontal


@pytest.fixture
def port(admission):
    scp = StorageScp(NodeSettings(port=0), admission)
    with threads([scp.run]):
        yield scp.port


def associate(port, *contexts):
    return AE().associate("127.0.0.1", port, list(contexts), "ATCXR")


def test_echo(port):
    association = associate(port, build_context("1.2.840.10008.1.1"))
    assert association.send_c_echo().Status == 0
    association.release()


@pytest.mark.parametrize(
    "sop_class",
    [
        uid.ComputedRadiographyImageStorage,
        uid.DigitalXRayImageStorageForPresentation,
        uid.SecondaryCaptureImageStorage,
        uid.CTImageStorage,
        "1.3.12.2.1107.5.9.1",
    ],
)
def test_any_object_is_on_disk_when_success_is_answered(port, admitted, chest, sop_class):
    assert push(frontal(chest, SOPClassUID=sop_class), port) == 0
    assert [(dcmread(file).pixel_array == chest).all() for file in admitted()] == [True]


def test_a_compressed_image_is_kept_as_it_came(port, admitted):
    image = dcmread(sample_path("RG3_J2KI.dcm"))
    assert push(image, port) == 0
    assert dcmread(*admitted()).PixelData == image.PixelData


def test_lossless_is_chosen_when_a_sender_offers_lossy_first(port):
    offered = [uid.JPEGBaseline8Bit, uid.JPEG2000Lossless, uid.ExplicitVRLittleEndian]
    association = associate(port, build_context(uid.ComputedRadiographyImageStorage, offered))
    assert association.accepted_contexts[0].transfer_syntax == [uid.ExplicitVRLittleEndian]
    association.release()


def test_the_file_and_its_folder_are_synced_before_the_row_is_written(
    port, admitted, chest, monkeypatch
):
    events, fsync, add = [], os.fsync, Cases.add
    monkeypatch.setattr(os, "fsync", lambda fd: (events.append(os.fstat(fd).st_ino), fsync(fd)))
    monkeypatch.setattr(Cases, "add", lambda *args: (events.append("row"), add(*args))[1])
    assert push(frontal(chest), port) == 0
    [file] = admitted()
    assert (
        events.index(file.stat().st_ino)
        < events.index(file.parent.stat().st_ino)
        < events.index("row")
    )


def test_a_spool_that_cannot_be_written_answers_out_of_resources(port, admission, admitted, chest):
    shutil.rmtree(admission.spool.root / "spool", ignore_errors=True)
    (admission.spool.root / "spool").touch()
    assert push(frontal(chest), port) == 0xA700
    assert admitted() == []
    (admission.spool.root / "spool").unlink()
    assert push(frontal(chest), port) == 0


def test_a_film_that_a_pacs_forwards_too_is_one_case(port, admission, chest):
    image = frontal(chest)
    push(image, port)
    image.InstitutionName = "added by the PACS"
    push(image, port)
    assert unfinished(admission.cases.engine) == (1, 0)
    image.PatientID = "corrected"
    push(image, port)
    assert unfinished(admission.cases.engine) == (2, 0)


def test_a_port_in_use_is_named(port, admission):
    with pytest.raises(SettingsError, match=f"cannot listen on 127.0.0.1:{port}"):
        StorageScp(NodeSettings(port=port), admission)
