import json

from pipeline.models.bundle import open_bundle
from tests.support.command import atcxr
from tests.support.networks import brightness_classifier

PAPERS_SIX = {
    "accuracy",
    "precision",
    "recall",
    "aurc",
    "risk_at_80_coverage",
    "coverage_at_5_risk",
}


def test_the_report_has_every_system_protocol_mode_and_plot(labelled, tmp_path):
    assert atcxr("evaluate", *labelled, "--out", tmp_path).code == 0
    evaluation = json.loads((tmp_path / "evaluation.json").read_text())
    members = {f"member {member.name}" for member in open_bundle().manifest.backbones}
    assert {name: p["images"] for name, p in evaluation["protocols"].items()} == {
        "no_finding": 40,
        "all_comers": 40,
        "ap_only": 26,
    }
    for protocol in evaluation["protocols"].values():
        assert set(protocol["systems"]) >= members | {
            "view position alone",
            "committee",
            "rule router",
        }
        assert all(set(figures) >= PAPERS_SIX for figures in protocol["systems"].values())
        assert protocol["systems"]["rule router"]["auroc"]["value"] > 0.95
    assert [set(point["per_1000"]) for point in evaluation["operating_points"]] == [
        {"2%", "10%"}
    ] * 3
    assert {group["by"] for group in evaluation["subgroups"]} == {"view", "sex", "age"}
    page = (tmp_path / "evaluation.html").read_text()
    assert (page.count("<img") >= 4, 'src="http' in page) == (True, False)


def test_a_users_classifier_joins_the_committee(labelled, tmp_path):
    add = [
        "bundle",
        "add",
        brightness_classifier(tmp_path / "mine.onnx"),
        "--name",
        "mine",
        "--output",
        "softmax",
        *labelled,
    ]
    assert "check --index" in atcxr(*add, "--index", 0, "--out", tmp_path / "new").err
    assert atcxr(*add, "--index", 1, "--out", tmp_path / "new").code == 0
    assert (
        "| mine | supplied as ONNX | 32 px | votes |"
        in atcxr("bundle", "show", tmp_path / "new").out
    )
    lines = atcxr(
        "triage",
        labelled[1] / "0.png",
        labelled[1] / "2.png",
        "--bundle",
        tmp_path / "new",
        "--json",
    ).lines
    assert [line["label"] for line in lines] == [False, True]
