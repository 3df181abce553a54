"""`atcxr export`."""

import tempfile
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from node.cli import options
from node.cli.terminal import say
from pipeline.base.errors import SettingsError


def export(
    out: Annotated[Path, typer.Option(dir_okay=False, help="The table to write.")] = Path(
        "cases.csv"
    ),
    first: Annotated[
        datetime | None,
        typer.Option(
            "--from",
            formats=["%Y-%m-%d", "%Y%m%d"],
            metavar="DATE",
            help="Only images that arrived on this day or later, as 2026-01-31.",
        ),
    ] = None,
    config: options.ConfigFile = options.DEFAULT_CONFIG,
) -> None:
    """Write a row for each image, with its results and labels. It holds accession numbers."""
    from node.cli.ledger_access import opened, user
    from node.labels.export import case_table

    with opened(config) as (_, ledger):
        if out.exists() and not out.is_file():
            raise SettingsError(f"--out: {out} is not a regular file")
        out = out.resolve()
        out.parent.mkdir(parents=True, exist_ok=True)
        # Beside its place, so that a failure leaves an earlier table whole.
        with tempfile.TemporaryDirectory(dir=out.parent) as folder:
            (unfinished := Path(folder, out.name)).touch(0o600)
            with unfinished.open("wb") as file:
                file.writelines(case_table(ledger, user(), first.timestamp() if first else 0))
            unfinished.replace(out)
    say(f"Wrote {out}. It holds accession numbers and dates.")
