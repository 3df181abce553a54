"""The shipped bundle against another on the test split, paired by patient.

The argument is a bundle from `atcxr train --recipe baseline`.
"""

import sys
from pathlib import Path

from benchmarks import data
from pipeline.evaluation.analysis import PROTOCOLS, predictions
from pipeline.evaluation.bootstrap import Draws, bootstrap
from pipeline.evaluation.metrics import metrics
from pipeline.evaluation.observe import COMMITTEE, ROUTERS, Observation, observe
from pipeline.evaluation.report import shown
from pipeline.progress import silent
from pipeline.triage import Pipeline
from pipeline.triage_settings import TriageSettings


def auroc(judged: list[Observation], system: str, protocol: str) -> Draws:
    chosen = [o for o in judged if PROTOCOLS[protocol].includes(o.example)]
    answers = predictions(chosen)[system]
    return bootstrap(
        lambda weights: metrics(answers, weights), [o.example.patient for o in chosen]
    )["auroc"]


if __name__ == "__main__":
    ours, theirs = (
        observe(Pipeline(TriageSettings(bundle=bundle)), data.nih().test, silent).judged
        for bundle in (None, Path(sys.argv[1]))
    )
    baseline = {name: auroc(theirs, next(iter(theirs[0].answers)), name) for name in PROTOCOLS}
    rows = [["Baseline", *(shown(draws.estimate(), 1, 3) for draws in baseline.values())]]
    rows += [
        [
            f"The {system} minus it",
            *(shown((auroc(ours, system, p) - baseline[p]).estimate(), 1, 3) for p in PROTOCOLS),
        ]
        for system in (COMMITTEE, ROUTERS["rules"])
    ]
    data.print_table(("AUROC", *(protocol.title for protocol in PROTOCOLS.values())), rows)
