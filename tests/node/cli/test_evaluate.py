import json
from collections import Counter
from dataclasses import replace

import cv2
import pytest

from pipeline.base.progress import silent
from pipeline.datasets.labels import read_labels
from pipeline.evaluation.observe import observe
from pipeline.evaluation.report import write_report
from pipeline.signals.classifier import Classifier
from tests.support.browser import chromium_page
from tests.support.bundles import FINDINGS, marked
from tests.support.command import atcxr

PAPERS_SIX = {
    "accuracy",
    "precision",
    "recall",
    "aurc",
    "risk_at_80_coverage",
    "coverage_at_5_risk",
}
# What the node says; then the labels for edema, pneumothorax and effusion, the view and the device.
FILMS = (
    ({"edema": "positive"}, "1,0,0,AP,ward"),
    ({"edema": "positive", "effusion": "positive"}, "1,0,1,AP,ward"),
    ({"edema": "abstain"}, "1,0,0,AP,ward"),
    ({"pneumothorax": "abstain"}, "1,0,0,PA,room"),
    ({"pneumothorax": "positive"}, "0,1,0,PA,room"),
    ({}, "0,1,,PA,room"),
    ({"edema": "positive"}, "0,0,0,AP,<b>ward</b>"),
    ({"edema": "abstain"}, "0,,0,PA,room"),
    ({"effusion": "positive"}, "0,0,1,PA,room"),
    ({}, "0,0,0,PA,room"),
    ({}, "0,0,0,PA,room"),
    ({}, ",0,0,PA,room"),
)


@pytest.fixture(scope="module")
def study(tmp_path_factory, chest, marked_bundle):
    folder = tmp_path_factory.mktemp("study")
    rows = ["image,patient,Edema,PNEUMOTHORAX,Pleural effusion,view,device"]
    for number, (outcomes, labels) in enumerate(FILMS):
        cv2.imwrite(str(folder / f"film{number}.png"), marked(chest, **outcomes))
        rows.append(f"film{number}.png,mrn-{number},{labels}")
    (folder / "labels.csv").write_text("\n".join(rows))
    return ["--images", folder, "--labels", folder / "labels.csv", "--bundle", marked_bundle]


@pytest.fixture(scope="module")
def out(study, tmp_path_factory):
    folder = tmp_path_factory.mktemp("evaluation")
    criteria = ("Edema.sensitivity=70%", "effusion.specificity=0.5", "urgency.sensitivity=0.9")
    stated = [word for criterion in criteria for word in ("--require", criterion)]
    ran = atcxr("evaluate", *study, "--out", folder, "--site-name", "St Mary's", *stated)
    assert ran.code == 0, ran
    return folder


@pytest.fixture(scope="module")
def evaluation(out):
    return json.loads((out / "evaluation.json").read_text())


def counts(table):
    names = ("true_positives", "false_negatives", "false_positives", "true_negatives")
    return tuple(table[name] for name in names)


def test_each_labelled_finding_has_a_table_in_which_an_abstain_is_flagged(evaluation):
    findings = evaluation["findings"]
    assert {key: counts(each["all_comers"]) for key, each in findings.items()} == {
        "edema": (3, 1, 2, 5),
        "pneumothorax": (1, 1, 1, 8),
        "effusion": (2, 0, 0, 9),
    }
    edema = findings["edema"]
    figures = [
        edema["all_comers"][m]["value"] for m in ("sensitivity", "specificity", "ppv", "npv")
    ]
    assert figures == pytest.approx([3 / 4, 5 / 7, 3 / 5, 5 / 6])
    assert counts(edema["positive_only"]) == (2, 2, 1, 6)
    assert counts(edema["by_view"]["AP"]) == (3, 0, 1, 0)
    assert counts(edema["by_device"]["room"]) == (0, 1, 1, 5)
    assert "cardiomegaly, consolidation" in evaluation["warnings"][0]


def test_the_urgency_is_scored_as_a_whole(evaluation):
    urgency = evaluation["urgency"]
    assert (counts(urgency["all_comers"]), urgency["all_comers"]["abstained_positives"]) == (
        (5, 1, 1, 3),
        2,
    )
    assert urgency["negatives_raised"]["value"] == 1 / 4
    raised = {key: share["value"] for key, share in urgency["findings_raised"].items()}
    assert raised == {"edema": 1, "pneumothorax": 0.5, "effusion": 0.5}


def test_a_criterion_is_met_only_if_its_whole_interval_is(evaluation):
    assert [each["result"] for each in evaluation["criteria"]] == ["not shown", "met", "not met"]
    assert evaluation["criteria_result"] == "not met"


@pytest.mark.parametrize(
    ("criterion", "message"),
    [
        ("edema.recall=0.9", "write it as edema.sensitivity=0.9"),
        ("sensitivity=90", "between 0 and 1"),
        ("cardiomegaly.ppv=0.5", "only edema, pneumothorax, effusion and urgency are scored"),
    ],
)
def test_a_criterion_that_cannot_be_checked_is_refused(study, tmp_path, criterion, message):
    assert message in atcxr("evaluate", *study, "--out", tmp_path, "--require", criterion).err


def test_the_released_fields_are_about_the_first_finding(evaluation):
    sizes = {name: (p["images"], p["positives"]) for name, p in evaluation["protocols"].items()}
    assert sizes == {"no_finding": (8, 4), "all_comers": (11, 4), "ap_only": (4, 3)}
    systems = {"member first", "member second", "view position alone", "committee", "rule router"}
    for protocol in evaluation["protocols"].values():
        assert set(protocol["systems"]) == systems
        assert all(set(figures) >= PAPERS_SIX for figures in protocol["systems"].values())
    points = evaluation["operating_points"]
    assert [set(point["per_1000"]) for point in points] == [{"2%", "10%"}] * 3
    assert points[0]["rates"]["positives_missed"]["value"] == 1 / 4
    assert {group["by"] for group in evaluation["subgroups"]} == {"view", "device"}


def test_only_the_marked_part_holds_identifiers_and_the_research_comes_last(out):
    assert "mrn-" not in (out / "evaluation.json").read_text()
    with chromium_page() as page:
        page.goto((out / "evaluation.html").as_uri())
        first, groups, mistakes, research = page.locator("section").all_inner_texts()
        pictures = page.eval_on_selector_all("img", "all => all.map(i => i.naturalWidth > 0)")
        page.emulate_media(media="print")
        page.set_viewport_size({"width": 688, "height": 1000})  # A4 within its margins
        assert page.locator("#validation").bounding_box()["height"] < 1016
        assert page.evaluate("document.documentElement.scrollWidth") == 688
    for words in ("St Mary's", "An abstain counts as flagged", "criteria are not met"):
        assert words in first
    assert "Device <b>ward</b>" in groups
    assert "holds patient identifiers" in mistakes
    assert {n for n in range(12) if f"film{n}.png" in mistakes} == {3, 5, 6, 7}
    assert "mrn-" not in first + groups + research
    assert pictures == [True] * (5 + 3)


def test_a_config_without_the_first_finding_scores_its_own_and_can_hide_identifiers(
    study, tmp_path
):
    (config := tmp_path / "atcxr.toml").write_text('[triage.findings]\npneumothorax = "critical"')
    assert atcxr("evaluate", *study, "-c", config, "--out", tmp_path, "--no-identifiers").code == 0
    evaluation = json.loads((tmp_path / "evaluation.json").read_text())
    assert (list(evaluation["findings"]), evaluation["protocols"]) == (["pneumothorax"], {})
    assert evaluation["left_out"] == {"It has no label for a chosen finding.": 1}
    page = (tmp_path / "evaluation.html").read_text()
    assert ("mrn-" in page, "image/jpeg" in page) == (False, False)


def test_a_study_counts_once_as_its_most_urgent_film(study, marked_pipeline, tmp_path):
    films = {e.path.stem: e for e in read_labels(study[3], [study[1]], FINDINGS)}
    truth = {"edema": True, "pneumothorax": False}
    examples = [
        replace(films[f"film{n}"], truth=truth, study=name)
        for n, name in ((9, "caught"), (0, "caught"), (10, "missed"))
    ]
    evaluation = write_report(observe(marked_pipeline, examples, silent), "Studies", tmp_path)
    for accuracy in (evaluation.findings["edema"], evaluation.urgency):
        assert counts(vars(accuracy.all_comers)) == (1, 1, 0, 0)
    assert evaluation.unit == "studies"
    assert "mrn-" not in (tmp_path / "evaluation.html").read_text()


def test_the_shipped_bundles_routers_are_compared(labelled, tmp_path):
    (few := tmp_path / "few.csv").write_text("\n".join(labelled[3].read_text().splitlines()[:5]))
    assert atcxr("evaluate", *labelled[:3], few, "--out", tmp_path).code == 0
    evaluation = json.loads((tmp_path / "evaluation.json").read_text())
    routers = {point["router"] for point in evaluation["frontier"]}
    assert routers >= {"rule router", "learned router", "run everything"}
    assert "learned router" in evaluation["protocols"]["all_comers"]["systems"]


def test_no_network_runs_twice_on_one_input(study, marked_pipeline, monkeypatch):
    passes, run = Counter(), Classifier.__call__

    def counted(self, radiograph, thorax, change=None):
        passes[self.backbone.name, change] += 1
        return run(self, radiograph, thorax, change)

    monkeypatch.setattr(Classifier, "__call__", counted)
    observe(marked_pipeline, read_labels(study[3], [study[1]], FINDINGS)[:1], silent)
    assert (passes["second", None], set(passes.values())) == (1, {1})
