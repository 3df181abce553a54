"""`atcxr reconcile`."""

import json
import logging
import threading
from dataclasses import asdict
from typing import Annotated

import typer

from node.cli import options
from node.cli.terminal import fail, say, show_table
from node.logs import configure_logging


def reconcile(
    days: Annotated[
        int | None, typer.Option(help="Check today and this many days before. [default: 2]")
    ] = None,
    fetch: Annotated[
        bool, typer.Option("--fetch", help="Fetch the films that have no outcome here.")
    ] = False,
    resend: Annotated[
        bool, typer.Option("--resend", help="Send again the results that the PACS has lost.")
    ] = False,
    move: Annotated[
        bool, typer.Option("--move", help="Fetch by C-MOVE to the running node. [default: C-GET]")
    ] = False,
    source: Annotated[
        str | None, typer.Option(help="The DICOM destination to ask, if there are several.")
    ] = None,
    listed: Annotated[
        bool, typer.Option("--list", help="Name each gap, with its accession number.")
    ] = False,
    as_json: options.Json = False,
    config: options.ConfigFile = options.DEFAULT_CONFIG,
) -> None:
    """Ask the PACS for recent chests with no outcome here, or no result there. Exits 1 if any remain."""
    from filelock import FileLock, Timeout

    from node.cli.ledger_access import opened, user
    from node.config.reconcile import ReconcileSettings
    from node.intake.admission import Admission
    from node.ledger.cases import Cases
    from node.net.protocol_log import protocol_log
    from node.operations.reconciliation import Reconciler
    from node.storage.spool import Spool
    from pipeline.base.errors import SettingsError
    from pipeline.base.settings import from_arguments

    with opened(config, writes_files=True) as (settings, ledger):
        daily = settings.reconcile or ReconcileSettings()
        asked = from_arguments(
            ReconcileSettings,
            source=source or daily.source,
            days=daily.days if days is None else days,
            fetch=fetch,
            resend=resend,
            move=move or daily.move,
        )
        spool, room = Spool(settings.node.data_dir, "reconcile"), settings.node.min_free_mb
        admission = Admission(spool, Cases(ledger), lambda: None, room, settings.is_shadowed)
        reconciler = Reconciler(settings, asked, admission)
        if peer := settings.node.log_protocol_of:
            configure_logging(logging.WARNING)
        try:  # not a .lock, which would say that a node is running
            with FileLock(spool.root / "reconcile.busy", timeout=0, mode=0o600), protocol_log(peer):
                spool.clear_incoming()
                done = reconciler.reconcile(user(), threading.Event())
        except Timeout as error:
            raise SettingsError(f"another reconcile is running on {spool.root}") from error
    if as_json:
        gaps = [asdict(gap) | ({} if listed else {"accession": None}) for gap in done.gaps]
        problems = list(done.problems)
        typer.echo(json.dumps({"studies": done.studies, "gaps": gaps, "problems": problems}))
    else:
        if listed and done.gaps:
            show_table(
                ("Gap", "Study date", "Accession", "Case", "Fixed"),
                [(g.kind, g.date, g.accession, g.case_id, "yes" * g.fixed) for g in done.gaps],
            )
        say(done.summary.replace(". ", ".\n"))
        if any(gap.fixed for gap in done.gaps):
            say("The node triages and sends these, now or when it next runs.")
        if not all(gap.fixed for gap in done.gaps):
            say("--list names the gaps. --fetch, --resend and atcxr retry close them.")
        for problem in done.problems:
            fail(problem)
    raise typer.Exit(not done.is_clean)
