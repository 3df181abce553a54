import json
import subprocess
import sys

import pytest
from PIL import Image
from pydicom import dcmread

from node.demo.films import with_haze
from tests.support.command import atcxr
from tests.support.films import frontal, saved

PROMISED = {"file", "outcome", "label", "probability", "out_of_distribution", "lwi", "reason"}


@pytest.fixture
def folder(tmp_path, chest):
    (tmp_path / "in/deeper").mkdir(parents=True)
    Image.fromarray(chest).save(tmp_path / "in/a [red]Doe.png")
    (tmp_path / "in/b.dcm").write_bytes(b"not an image")
    saved(frontal(chest, BodyPartExamined="HAND"), tmp_path / "in/c.dcm")
    saved(frontal(with_haze(chest)), tmp_path / "in/deeper/IM1")
    return tmp_path / "in"


def test_every_file_gets_a_line_and_a_bad_one_stops_nothing(folder):
    ran = atcxr("triage", folder, folder / "missing.png", "--json")
    assert ran.code == 0
    assert all(set(line) >= PROMISED for line in ran.lines)
    assert [(line["outcome"], line["label"]) for line in ran.lines] == [
        ("negative", False),
        ("not_assessed", None),
        ("skipped", None),
        ("positive", True),
        ("not_assessed", None),
    ]
    assert "not DICOM, PNG or JPEG" in ran.lines[1]["reason"]
    assert "No such file" in ran.lines[4]["reason"]


def test_the_table_shows_a_file_name_as_it_is(folder):
    assert "[red]Doe.png" in atcxr("triage", folder / "a [red]Doe.png").out.replace(" ", "")


def test_out_holds_traces_pictures_and_objects_under_no_patients_name(folder):
    out = folder / "results"
    picture, _, _, dicom = atcxr("triage", folder, "--json", "--out", out).lines
    assert {file.name for file in (out / picture["folder"]).iterdir()} == {
        "trace.json",
        "result.png",
    }
    assert (
        dcmread(out / dicom["folder"] / "image.dcm").StudyInstanceUID
        == dcmread(dicom["file"]).StudyInstanceUID
    )
    trace = json.loads((out / dicom["folder"] / "trace.json").read_text())
    assert (trace["probability"], trace["steps"][-1]["action"]) == (
        dicom["probability"],
        "POST_ACCEPT",
    )
    assert not list(out.glob("**/*Doe*"))
    assert len(atcxr("triage", folder, "--json", "--out", out).lines) == 4  # not its own results


def test_a_wrong_mode_names_the_nearest(folder):
    assert 'the nearest is "sensitive"' in atcxr("triage", folder, "--mode", "sensitve").err


def test_help_loads_no_model_library():
    code = "import sys, node.cli.main; print({'numpy', 'onnxruntime', 'pydicom', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_linked_folder_is_followed_and_a_circle_is_not(folder, tmp_path):
    (links := tmp_path / "links").mkdir()
    (links / "there").symlink_to(folder / "deeper")
    (links / "circle").symlink_to(links)
    assert [line["file"] for line in atcxr("triage", links, "--json").lines] == [
        str(links / "there/IM1")
    ]
