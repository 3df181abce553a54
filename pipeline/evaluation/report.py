"""An evaluation as JSON, and as one HTML file that needs nothing else."""

import json
from dataclasses import asdict
from pathlib import Path

import jinja2

from pipeline.base import product
from pipeline.evaluation.analysis import Evaluation, analyse
from pipeline.evaluation.observe import Observations
from pipeline.evaluation.plots import plots
from pipeline.statistics.bootstrap import SAMPLES, Estimate

JSON, HTML = "evaluation.json", "evaluation.html"
METRIC_TITLES = {
    "auroc": "AUROC",
    "balanced_accuracy": "Balanced accuracy",
    "accuracy": "Accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "aurc": "AURC",
    "risk_at_80_coverage": "Risk at 80% coverage",
    "coverage_at_5_risk": "Coverage at 5% risk",
}


def shown(estimate: Estimate, scale: float = 100, digits: int = 1) -> str:
    if estimate.value is None:
        return "n/a"
    value, low, high = (
        "?" if number is None else f"{number * scale:z.{digits}f}"
        for number in (estimate.value, estimate.low, estimate.high)
    )
    return f"{value} ({low} to {high})"


def write_report(observations: Observations, subject: str, folder: Path) -> Evaluation:
    evaluation = analyse(observations, subject)
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters["shown"] = shown
    page = environment.from_string(
        Path(__file__).with_name("report.html.j2").read_text("utf-8")
    ).render(
        evaluation=evaluation,
        plots=plots(observations.judged, evaluation),
        titles=METRIC_TITLES,
        samples=SAMPLES,
        product=product,
    )
    folder.mkdir(parents=True, exist_ok=True)
    (folder / JSON).write_text(
        json.dumps(asdict(evaluation), indent=2, allow_nan=False) + "\n", "utf-8"
    )
    (folder / HTML).write_text(page, "utf-8")
    return evaluation
