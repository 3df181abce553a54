"""`atcxr backfill`."""

import logging
import os
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from node.cli import options
from node.cli.terminal import fail, say, track
from node.logs import configure_logging
from pipeline.base.errors import SettingsError

if TYPE_CHECKING:
    from node.config.sections import NodeSettings

_DATES = ["%Y-%m-%d", "%Y%m%d"]
_NAMED = 10


def backfill(
    numbers: Annotated[list[str] | None, typer.Argument(help="Accession numbers.")] = None,
    accessions: Annotated[
        Path | None,
        typer.Option(help="A file of them: one to a line, or a table with an accession column."),
    ] = None,
    first: Annotated[
        datetime | None,
        typer.Option(
            "--from", formats=_DATES, metavar="DATE", help="The first study date, as 2026-01-31."
        ),
    ] = None,
    last: Annotated[
        datetime | None,
        typer.Option("--to", formats=_DATES, metavar="DATE", help="The last. [default: today]"),
    ] = None,
    source: Annotated[
        str | None, typer.Option(help="The DICOM destination to ask, if there are several.")
    ] = None,
    per_minute: Annotated[
        float, typer.Option(min=0.01, help="The most studies to fetch a minute.")
    ] = 60,
    move_to: Annotated[
        str | None,
        typer.Option(help="Use C-MOVE to this AE title, which is not the node's. [default: C-GET]"),
    ] = None,
    move_port: Annotated[
        int, typer.Option(min=1, max=65535, help="The port that the PACS knows for that title.")
    ] = 11113,
    again: Annotated[
        bool, typer.Option("--again", help="Also fetch what was fetched before.")
    ] = False,
    config: options.ConfigFile = options.DEFAULT_CONFIG,
) -> None:
    """Fetch and triage past chest studies. Nothing is sent back. Run it again to resume."""
    from node.backfill import run, wanted
    from node.cli.ledger_access import require_own_folder, user
    from node.config.file import load_config
    from node.net.protocol_log import protocol_log

    if bool(first) == bool(numbers or accessions) or (last and not first):
        raise SettingsError("give either --from and --to, or accession numbers")
    if any("." in text and Path(text[:200]).is_file() for text in numbers or ()):
        raise SettingsError("an argument is a file; pass it as --accessions FILE")
    if first:
        questions = wanted.days(first.date(), last.date() if last else date.today())
    else:
        typed = [(f"argument {place}", text) for place, text in enumerate(numbers or (), 1)]
        questions = wanted.accessions([*typed, *(wanted.listed(accessions) if accessions else ())])
    settings = load_config(config, os.environ)
    require_own_folder(settings.node.data_dir)
    receiver = _receiver(settings.node, move_to, move_port) if move_to else None
    job = run.Job(settings.pacs(source, "--source"), per_minute, receiver, user(), again)
    configure_logging(logging.WARNING)
    done, asked = run.Summary(), track(questions, "Days" if first else "Accession numbers")
    try:
        with protocol_log(settings.node.log_protocol_of):
            run.backfill(settings, job, asked, done, lambda text: say(text, stderr=True))
    except BaseException:
        say(f"Stopped after fetching {done.fetched}. The same command resumes.", stderr=True)
        raise
    say(
        f"Studies: {done.fetched} fetched, {done.had} fetched before, {done.no_chest} with no chest film."
    )
    say(f"New images: {', '.join(f'{n} {name}' for name, n in done.outcomes.items()) or 'none'}.")
    say(f"Nothing was sent. Images are kept for {settings.retention.files_days:g} days.")
    if done.not_found:
        fail(
            f"accession numbers that the PACS does not know, {len(done.not_found)}: "
            f"{'; '.join(done.not_found[:_NAMED])}. Check for dropped leading zeros"
        )
    if done.cut_short:
        fail(
            f"studies may be missing for {'; '.join(list(done.cut_short)[:_NAMED])}: "
            f"{next(iter(done.cut_short.values()))}"
        )
    for problem, count in done.failures.items():
        fail(f"failed studies, {count}: {problem}. The same command tries them again")
    raise typer.Exit(bool(done.not_found or done.failures or done.cut_short))


def _receiver(node: "NodeSettings", title: str, port: int) -> "NodeSettings":
    from pipeline.base.settings import from_arguments

    if title.strip().upper() == node.ae_title.upper() or port == node.port:
        raise SettingsError(
            "--move-to and --move-port must not be the node's own, which would answer old films as "
            "live ones. Add a second AE title and port to the PACS"
        )
    own = {"ae_title": title, "port": port, "check_called_title": True}
    return from_arguments(type(node), **dict(node) | own)
