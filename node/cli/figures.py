"""Writing an evaluation, and printing its main figures."""

from pathlib import Path

from node.cli.terminal import say, show_table
from pipeline.evaluation.criteria import MEASURES
from pipeline.evaluation.observe import Observations
from pipeline.evaluation.report import HTML, JSON, shown, write_report
from pipeline.evaluation.summary import Evaluation, Occasion
from pipeline.evaluation.validation import Accuracy


def report(
    observations: Observations, subject: str, out: Path, occasion: Occasion | None = None
) -> None:
    """With no `occasion` the report names no patient, so it can travel with a bundle."""
    evaluation = write_report(observations, subject, out, occasion)
    say(subject)
    if evaluation.protocols:
        _show_first_finding(evaluation)
    _show_validation(evaluation)
    for warning in filter(None, (evaluation.caveat, *evaluation.warnings)):
        say(warning)
    for reason, count in evaluation.left_out.items():
        say(f"Left out {count}: {reason}")
    for fault, count in evaluation.model_faults.items():
        say(f"Faults, {count}: {fault}")
    say(f"Wrote {out / HTML} and {out / JSON}.")
    if occasion and occasion.identifiers:
        say(f"{HTML} holds patient identifiers; --no-identifiers leaves them out.")


def _show_validation(evaluation: Evaluation) -> None:
    def figures(accuracy: Accuracy) -> list[object]:
        table = accuracy.all_comers
        positives = table.true_positives + table.false_negatives
        return [positives, *(shown(getattr(table, measure)) for measure in MEASURES)]

    rows = [[key, *figures(f), shown(f.auroc, 1, 3)] for key, f in evaluation.findings.items()]
    if urgency := evaluation.urgency:
        rows.append(["urgency", *figures(urgency), ""])
    show_table(
        ("Finding", "Positive", *(f"{title}, %" for title in MEASURES.values()), "AUROC"),
        rows,
        f"All comers, counting {evaluation.unit}. An abstain counts as flagged",
    )
    if urgency:
        raised = {f"without {' or '.join(urgency.findings)}": urgency.negatives_raised}
        raised |= {f"with {key}": share for key, share in urgency.findings_raised.items()}
        show_table(
            (evaluation.unit.capitalize(), "Raised, %"),
            [(which, shown(share)) for which, share in raised.items()],
        )
    for each in evaluation.criteria:
        say(
            f"{each.finding} {each.measure} of at least {100 * each.at_least:g}%: "
            f"{each.result}, at {shown(each.found)}"
        )


def _show_first_finding(evaluation: Evaluation) -> None:
    protocols = evaluation.protocols.values()
    systems = evaluation.protocols["all_comers"].systems
    show_table(
        [
            "AUROC (95% interval)",
            *(f"{p.title}\n{p.positives} of {p.images} positive" for p in protocols),
        ],
        [
            [
                name,
                *(
                    shown(p.systems[name]["auroc"], 1, 3) if name in p.systems else ""
                    for p in protocols
                ),
            ]
            for name in systems
        ],
        next(iter(evaluation.findings.values())).name,
    )
    unit = "studies" if evaluation.study_operating_points else "films"
    show_table(
        ("Mode", f"Negative {unit} raised, %", f"Positive {unit} missed, %"),
        [
            (
                point.mode,
                shown(point.rates["negatives_raised"]),
                shown(point.rates["positives_missed"]),
            )
            for point in evaluation.study_operating_points or evaluation.operating_points
        ],
    )
    devices = [group for group in evaluation.subgroups if group.by == "device"]
    if devices:
        show_table(
            ("Device", "Images", "Positive", "AUROC", "Recall, %"),
            [
                (
                    d.group,
                    d.images,
                    d.positives,
                    shown(d.figures["auroc"], 1, 3),
                    shown(d.figures["recall"]),
                )
                for d in devices
            ],
        )
