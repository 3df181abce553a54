from PIL import Image
from pydicom import dcmread

from tests.support.command import atcxr


def test_the_demo_shows_four_outcomes_and_marks_what_it_altered(tmp_path):
    ran = atcxr("demo", "--out", tmp_path)
    assert ran.code == 0
    assert {folder.name for folder in tmp_path.iterdir()} == {
        "negative",
        "positive",
        "Human_Intervention_Needed",
        "skipped",
    }
    names = {
        file.parts[-3]: str(dcmread(file).PatientName) for file in tmp_path.glob("*/*/report.dcm")
    }
    assert {folder for folder, name in names.items() if "SYNTHETIC" not in name} == {"negative"}
    assert len(list(tmp_path.glob("*/*/result.png"))) == 3
    assert "(synthetic)" in ran.out


def test_the_demo_takes_the_users_files_good_and_bad(tmp_path, chest):
    Image.fromarray(chest).save(tmp_path / "mine.jpg")
    (tmp_path / "notes.txt").write_text("hello")
    ran = atcxr("demo", tmp_path / "notes.txt", tmp_path / "mine.jpg", "--out", tmp_path / "out")
    assert "Not sent: the file is not DICOM" in ran.out
    assert len(list(tmp_path.glob("out/negative/*/report.dcm"))) == 1
