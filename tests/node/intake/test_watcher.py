import io
from unittest import mock

import pytest
from PIL import Image
from pydicom import uid

from node.config.sections import WatchSettings
from node.intake.watcher import FolderWatcher
from pipeline.ingest.faults import MachineFaultError
from tests.support.films import encoded, frontal


class Watch:
    """A watcher on a clock that only the test moves."""

    def __init__(self, folder, admission):
        self.now, self.folder = 0, folder
        self._watcher = FolderWatcher(WatchSettings(path=folder), admission, lambda: self.now)

    def after(self, seconds):
        self._watcher.scan()
        self.now += seconds
        self._watcher.scan()
        self._watcher.scan()


@pytest.fixture
def watch(tmp_path, admission):
    (tmp_path / "inbox").mkdir()
    return Watch(tmp_path / "inbox", admission)


@pytest.fixture(params=["PNG", "JPEG", "DICOM", "compressed DICOM"])
def content(request, chest):
    if "DICOM" not in request.param:
        Image.fromarray(chest).save(picture := io.BytesIO(), request.param)
        return picture.getvalue()
    image = frontal(chest)
    if "compressed" in request.param:
        image.compress(uid.JPEGLSLossless)
    return encoded(image)


def test_a_copy_that_stalls_is_waited_for(watch, admitted, content):
    for length in (0, 300, len(content) // 2):
        (watch.folder / "film").write_bytes(content[:length])
        watch.after(60)
        assert admitted() == []
    (watch.folder / "film").write_bytes(content)
    watch.after(1)
    assert admitted() == []
    watch.after(1.5)
    assert [file.read_bytes() for file in admitted()] == [content]


def test_a_file_that_stays_cut_off_is_taken_in_the_end_to_be_reported(watch, admitted, content):
    (watch.folder / "film").write_bytes(content[:-2000])
    watch.after(301)
    assert len(admitted()) == 1


def test_a_file_is_left_in_place_and_not_taken_again_after_a_restart(
    watch, admission, admitted, content
):
    (watch.folder / "film").write_bytes(content)
    watch.after(3)
    Watch(watch.folder, admission).after(3)
    assert len(admitted()) == 1
    assert (watch.folder / "film").read_bytes() == content


def test_the_temporary_files_of_copying_tools_are_ignored(watch, admitted):
    for name in (".film.dcm.Xy12", "film.dcm.part", "Thumbs.db"):
        (watch.folder / name).write_bytes(b"x")
    watch.after(1000)
    assert admitted() == []


def test_a_fault_of_the_machine_is_not_taken_for_a_file_that_is_cut_off(watch, admitted, chest):
    (watch.folder / "film").write_bytes(encoded(frontal(chest)))
    with mock.patch("node.intake.watcher.open_source", side_effect=MachineFaultError("no memory")):
        watch.after(1000)
    assert admitted() == []
    watch.after(3)
    assert len(admitted()) == 1


def test_a_lost_folder_is_not_taken_for_an_empty_one(watch):
    watch.folder.rmdir()
    with pytest.raises(FileNotFoundError):
        watch.after(3)
