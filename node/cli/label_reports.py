"""`atcxr label-reports`."""

import os
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from node.cli.terminal import say, show_table
from pipeline.base.errors import SettingsError


def label_reports(
    table: Annotated[Path, typer.Argument(help="A table with the columns accession and report.")],
    out: Annotated[Path, typer.Option(dir_okay=False, help="The CSV table of labels to write.")],
    phrases: Annotated[
        Path | None, typer.Option(help="A TOML file of your site's own phrases.")
    ] = None,
) -> None:
    """Derive labels from radiology reports. The labels are machine-made, and English only."""
    from node.config.report_phrases import ReportPhrases, load_phrases
    from node.labels.reports.table import as_csv, label_table
    from node.labels.reports.vocabulary import FINDINGS
    from pipeline.datasets.labels import MACHINE_MADE

    if out.exists() and any(out.samefile(path) for path in (table, phrases) if path):
        raise SettingsError(f"{out}: is an input, and would be lost; give --out another name")
    if out.suffix.lower() in (".xlsx", ".xls", ".xlsm", ".ods"):
        raise SettingsError(f"{out}: the labels are written as CSV; give --out a name with .csv")
    studies = label_table(table, load_phrases(phrases) if phrases else ReportPhrases())
    usual = os.umask(0o077)
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        out.write_bytes(as_csv(studies))
    finally:
        os.umask(usual)
    counts = Counter((f, label.value) for labels in studies.values() for f, label in labels.items())
    show_table(
        ("Finding", "1", "0", "Empty"),
        ((f, *(counts[f, value] for value in (True, False, None))) for f in FINDINGS),
    )
    reasons = Counter(
        basis
        for labels in studies.values()
        for basis in {label.basis for label in labels.values() if label.value is None}
    )
    for basis, count in sorted(reasons.items()):
        say(f"Reports left for a person to decide, {basis}: {count}")
    say(f"Wrote the labels of {len(studies)} studies to {out}. {MACHINE_MADE}")
