"""Writing an evaluation, and printing its main figures."""

from pathlib import Path

from node.cli.terminal import say, show_table
from pipeline.evaluation.observe import Observations
from pipeline.evaluation.report import HTML, JSON, shown, write_report


def report(observations: Observations, subject: str, out: Path) -> None:
    evaluation = write_report(observations, subject, out)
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
        subject,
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
    if evaluation.caveat:
        say(evaluation.caveat)
    for reason, count in evaluation.left_out.items():
        say(f"Left out {count}: {reason}")
    for fault, count in evaluation.model_faults.items():
        say(f"Faults, {count}: {fault}")
    say(f"Wrote {out / HTML} and {out / JSON}.")
