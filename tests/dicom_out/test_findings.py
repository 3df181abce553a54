"""What the objects say when there are several findings."""

from dataclasses import replace

import pytest
from pydicom import Dataset

from dicom_out.description import series_description
from dicom_out.options import Kind, Prefixes, ResultOptions
from dicom_out.series import says_ap
from node.results.files import case_files
from pipeline.triage import Pipeline
from pipeline.triage_settings import TriageSettings
from tests.support.bundles import FINDINGS, marked
from tests.support.films import frontal, upside_down
from tests.support.reports import groups, objects_in, values

YES, UNSURE = "positive", "abstain"
SUSPECTED, UNDETERMINED, PROBABILITY, COMMENT = "415684004", "373068000", "122157", "121106"
OWN_WORDS = ResultOptions(prefixes=Prefixes(positive="JA", negative="NEIN", abstain="PRUEFEN"))


@pytest.fixture(scope="module")
def both(marked_pipeline, chest):
    return marked_pipeline.run(marked(chest, pneumothorax=YES, edema=YES))


def objects(run, chest, **attributes):
    return objects_in(case_files(run, frontal(chest, **attributes), ResultOptions()))


def test_each_finding_has_a_group_and_the_first_is_edemas(marked_pipeline, chest):
    run = marked_pipeline.run(marked(chest, pneumothorax=YES, effusion=UNSURE, consolidation=125))
    report = objects(run, chest)["report"]
    said = [
        (group[finding.code.value], group["OUTCOME"], group.get("SUGGESTION"))
        for group, finding in zip(groups(report), FINDINGS, strict=True)
    ]
    assert said == [
        ("NOT_FLAGGED", "NEGATIVE", None),
        (SUSPECTED, "POSITIVE", None),
        (UNDETERMINED, "ABSTAIN", SUSPECTED),
        ("NOT_FLAGGED", "NEGATIVE", None),
        (UNDETERMINED, "ABSTAIN", "NOT_FLAGGED"),
    ]
    assert [group[PROBABILITY] for group in groups(report)] == pytest.approx(
        [verdict.probability for verdict in run.verdicts.values()], abs=1e-4
    )
    first = values(report)
    assert (first["OUTCOME"], first["URGENCY"]) == ("NEGATIVE", "CRITICAL")
    assert first[PROBABILITY] < 0.1
    assert first["SUMMARY"].startswith("AI PNEUMOTHORAX SUSPECTED. Pneumothorax is suspected")
    assert "review needed" not in groups(report)[2][COMMENT].lower()
    assert all("radiologist must still read" in group[COMMENT] for group in groups(report))


@pytest.mark.parametrize("view", ["AP", "PA"])
def test_the_ratio_stands_with_cardiomegaly_and_its_warning(both, chest, view):
    heart = groups(objects(both, chest, ViewPosition=view)["report"])[3]
    assert heart["CTR"] == pytest.approx(both.ctr, abs=1e-4)
    assert "an AP film magnifies the heart" in heart[COMMENT]
    assert ("This film is AP" in heart[COMMENT]) == (view == "AP")


@pytest.mark.parametrize(
    ("position", "description", "ap"),
    [("ap", "", True), ("", "Thorax_AP bed", True), ("PA", "PA/AP", False), ("", "CAPTURE", False)],
)
def test_the_view_is_read_from_the_position_and_then_the_description(position, description, ap):
    header = Dataset()
    header.add_new("ViewPosition", "LO", position)
    header.SeriesDescription = description
    assert says_ap(header) is ap


@pytest.mark.parametrize(
    ("outcomes", "usual", "own", "kinds", "priority"),
    [
        ({}, "AI EDEMA NOT FLAGGED", "NEIN", 1, None),
        ({"effusion": UNSURE}, "AI EDEMA NOT FLAGGED", "NEIN", 1, None),
        ({"effusion": YES}, "AI EFFUSION SUSPECTED", "AI EFFUSION SUSPECTED", 2, None),
        ({"effusion": YES, "pneumothorax": UNSURE}, "AI REVIEW NEEDED", "PRUEFEN", 3, "HIGH"),
        ({"edema": YES, "pneumothorax": UNSURE}, "AI EDEMA SUSPECTED", "JA", 3, "STAT"),
        ({"pneumothorax": YES}, *["AI PNEUMOTHORAX SUSPECTED"] * 2, 3, "STAT"),
    ],
)
def test_the_most_urgent_finding_decides_prefix_objects_and_priority(
    marked_pipeline, chest, outcomes, usual, own, kinds, priority
):
    run = marked_pipeline.run(marked(chest, **outcomes))
    made = objects(run, chest)
    assert list(made) == ["report", "image", "note"][:kinds]
    for kind, dataset in made.items():
        assert dataset.SeriesDescription == f"{usual} ({kind})"
        assert dataset.get("RequestedProcedurePriority") == priority
    assert series_description(run, OWN_WORDS, Kind.REPORT) == f"{own} (report)"


@pytest.mark.parametrize("edema", ["AI EDEMA SUSPECTED", "E" * 40])
def test_a_rule_for_edema_still_matches_beside_a_pneumothorax(both, edema):
    options = ResultOptions(prefixes=Prefixes(positive=edema))
    report, image, note = (series_description(both, options, kind) for kind in Kind)
    assert report.startswith("AI PNEUMOTHORAX SUSPECTED")
    assert image.startswith("AI PNEUMOTHORAX SUSPECTED")
    assert note.startswith(edema)
    assert max(map(len, (report, image, note))) <= 64


def test_an_abstain_on_edema_that_a_site_made_routine_asks_for_no_review(marked_bundle, chest):
    pipeline = Pipeline(TriageSettings(bundle=marked_bundle, findings={"edema": "routine"}))
    run = pipeline.run(marked(chest, edema=UNSURE))
    assert list(objects(run, chest)) == ["report"]
    assert series_description(run, OWN_WORDS, Kind.REPORT) == "AI EDEMA UNDETERMINED (report)"
    mismatch = pipeline.run(upside_down(chest))
    assert objects(mismatch, chest)["note"].SeriesDescription == "AI REVIEW NEEDED (note)"


def test_no_other_finding_passes_for_edema_where_the_site_left_it_out(marked_bundle, chest):
    pipeline = Pipeline(TriageSettings(bundle=marked_bundle, findings={"effusion": "urgent"}))
    run = pipeline.run(marked(chest))
    edema, effusion = groups(objects(run, chest)["report"])
    assert (edema["OUTCOME"], edema["CAUSE"]) == ("NOT_ASSESSED", "FINDING_OFF")
    assert effusion["OUTCOME"] == "NEGATIVE"
    assert series_description(run, OWN_WORDS, Kind.REPORT) == "AI EFFUSION NOT FLAGGED (report)"


def test_a_config_that_names_no_findings_reports_edema_alone(marked_bundle, chest):
    run = Pipeline(TriageSettings(bundle=marked_bundle)).run(marked(chest, pneumothorax=YES))
    [report] = objects(run, chest).values()
    [group] = groups(report)
    assert report.SeriesDescription == "AI EDEMA NOT FLAGGED (report)"
    assert run.ctr is not None
    assert "CTR" not in group
    assert "ratio" not in group[COMMENT].split()


def test_the_grad_cam_code_is_for_grad_cam_alone(both, chest):
    image = objects(both, chest)["image"]
    assert "DerivationCodeSequence" not in image
    assert "pneumothorax (patch evidence), edema (patch evidence)" in image.DerivationDescription
    methods = dict.fromkeys(both.explanation.heat_methods, "grad-cam")
    cnn = replace(both, explanation=replace(both.explanation, heat_methods=methods))
    assert objects(cnn, chest)["image"].DerivationCodeSequence[0].CodeValue == "130403"
