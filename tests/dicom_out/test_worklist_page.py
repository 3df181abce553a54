"""The reading list in config/orthanc, over our objects in a real Orthanc."""

from datetime import date
from pathlib import Path

from dicom_out.options import ResultOptions
from node.results.files import case_files
from tests.support.browser import chromium_page
from tests.support.bundles import marked
from tests.support.films import frontal
from tests.support.orthanc import running_orthanc

PAGE = Path(__file__).parents[2] / "config/orthanc/worklist"
OLDEST_FIRST = {
    "CLEAR": {},
    "EFFUSION": {"effusion": "positive"},
    "DOUBT": {"pneumothorax": "abstain"},
    "EDEMA": {"edema": "positive"},
    "BOTH": {"edema": "positive", "pneumothorax": "positive"},
}


def test_studies_are_listed_by_urgency_and_a_routine_flag_moves_nothing(
    marked_pipeline, chest, tmp_path
):
    served = {"Plugins": ["/usr/share/orthanc/plugins"], "ServeFolders": {"/worklist": str(PAGE)}}
    with running_orthanc(tmp_path / "orthanc", **served) as orthanc, chromium_page() as page:
        for hour, (name, outcomes) in enumerate(OLDEST_FIRST.items(), 10):
            taken = {"StudyDate": f"{date.today():%Y%m%d}", "StudyTime": str(hour)}
            film = frontal(chest, PatientName=name, PatientID=name, **taken)
            run = marked_pipeline.run(marked(chest, **outcomes))
            for file, content in case_files(run, film, ResultOptions()).items():
                if file.endswith(".dcm"):
                    orthanc.request("/instances", content)
        page.goto(f"{orthanc.url}/worklist/index.html")
        page.get_by_text("5 studies").wait_for()
        page.screenshot(path=tmp_path / "worklist.png")
        rows = [row.split("\t")[:3] for row in page.locator("tbody tr").all_inner_texts()]
    assert rows == [
        ["critical", "AI PNEUMOTHORAX SUSPECTED, AI EDEMA SUSPECTED", "BOTH"],
        ["urgent", "AI EDEMA SUSPECTED", "EDEMA"],
        ["review", "AI REVIEW NEEDED", "DOUBT"],
        ["routine", "", "CLEAR"],
        ["routine", "AI EFFUSION SUSPECTED", "EFFUSION"],
    ]
