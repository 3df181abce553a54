"""`atcxr status` and `atcxr audit`."""

import json
import time
from dataclasses import asdict
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Annotated, Any

import typer

from node.cli import options
from node.cli.terminal import fail, say, show_table
from pipeline.base.errors import BundleError, SettingsError

if TYPE_CHECKING:
    import sqlalchemy as sa

    from node.ledger.records import RunRecord
    from node.ledger.status import Status

Search = Annotated[
    str | None,
    typer.Argument(help="A case ID, accession number, patient ID, or study or instance UID."),
]


def status(
    search: Search = None,
    config: options.ConfigFile = options.DEFAULT_CONFIG,
    as_json: options.Json = False,
) -> None:
    """Show what waits, what is parked and why; or everything about some cases."""
    from node.cli.ledger_access import opened
    from node.ledger.reading_order import shown_role
    from node.ledger.status import node_status
    from node.operations.drift import Expected
    from node.operations.drift_watch import current_alerts
    from node.operations.running import running_state
    from node.storage.data_folder import is_in_use

    with opened(config) as (settings, ledger):
        if search is not None:
            _show_cases(ledger, search, as_json=as_json)
            return
        role = shown_role(settings.node.shadow)
        now = node_status(ledger, settings.destination_names, time.time(), role)
        state, stale = running_state(config, settings, ledger)
        try:
            alerts = current_alerts(
                ledger, Expected.of(settings.triage, settings.reports), time.time()
            )
        except (BundleError, SettingsError) as error:
            alerts = []
            fail(f"drift cannot be checked: {error}")
    running = is_in_use(settings.node.data_dir)
    if as_json:
        typer.echo(
            json.dumps(
                {"running": running, **asdict(now), "drift": list(map(asdict, alerts))}, indent=2
            )
        )
    else:
        say(f"{state} {stale}." if stale else state)
        _show_node(now)
        for alert in alerts:
            say(f'Drift at "{alert.device}": {alert.message} {alert.advice}')


def audit(
    search: Search = None,
    config: options.ConfigFile = options.DEFAULT_CONFIG,
    since: Annotated[datetime | None, typer.Option(help="Only from this local time on.")] = None,
) -> None:
    """Print the audit record, a line of JSON for each event."""
    from node.cli.ledger_access import opened, stamp
    from node.ledger.audit import read_events
    from node.ledger.search import find_cases

    with opened(config) as (_, ledger):
        for case_id in [None] if search is None else find_cases(ledger, search):
            for event in read_events(ledger, since.timestamp() if since else 0, case_id):
                typer.echo(json.dumps({**asdict(event), "at": stamp(event.at)}))


def _age(seconds: float | None) -> str:
    return "" if seconds is None else str(timedelta(seconds=round(seconds)))


def _show_node(now: "Status") -> None:
    from node.cli.ledger_access import stamp

    say(
        f"Cases waiting: {now.waiting}"
        + (f", the oldest for {_age(now.oldest_seconds)}" if now.waiting else "")
    )
    if now.faults.cases:
        say(f"Put back by a fault of the node: {now.faults.cases}. The latest: {now.faults.latest}")
    say(
        "In the last 24 hours: "
        + (", ".join(f"{n} {name}" for name, n in now.outcomes.items()) or "no cases")
    )
    to_remove = sum(queue.to_remove for queue in now.destinations)
    tables = {
        "Destinations": (
            ("Destination", "Waiting", "Oldest", "Parked", "Problem"),
            [
                (q.destination, q.pending, _age(q.oldest_seconds), q.parked, q.problem)
                for q in now.destinations
            ],
        ),
        "Parked last: fix the cause, then run atcxr retry": (
            ("Case", "Destination", "Item", "Cause"),
            [(d.case_id, d.destination, d.item, d.detail) for d in now.parked],
        ),
        "Alerts missed in the last 24 hours: tell the reading room": (
            ("Time", "Case", "Destination", "Cause"),
            [(stamp(e.at), e.case_id, e.party, e.detail) for e in now.missed],
        ),
        f"Replaced results to remove ({to_remove}): then run atcxr mark-removed": (
            ("Case", "Destination", "Remove", "Rejection note or correction"),
            [(r.case_id, r.destination, "; ".join(r.items), r.notice) for r in now.to_remove],
        ),
        "Superseded in the last 24 hours": (
            ("Time", "Case", "Details"),
            [(stamp(e.at), e.case_id, e.detail) for e in now.superseded],
        ),
        "Rejected in the last 24 hours": (
            ("Time", "Peer", "Reason"),
            [(stamp(e.at), e.party, e.detail) for e in now.rejected],
        ),
    }
    for title, (headings, rows) in tables.items():
        if rows:
            show_table(headings, rows, title)  # type: ignore[arg-type]


def _facts(run: "RunRecord") -> dict[str, Any]:
    from node.cli.ledger_access import stamp
    from node.ledger.tables import Role

    def said(verdict: object, *names: str) -> dict[str, Any]:
        return {name: getattr(verdict, name, None) for name in names}

    return {
        "case_id": run.id,
        "received": stamp(run.received_at),
        "state": run.state,
        "sender": run.sender,
        **said(run.first_verdict, "outcome", "cause", "reason", "probability"),
        "urgency": run.urgency,
        "findings": {
            key: said(verdict, "outcome", "label", "probability")
            for key, verdict in run.verdicts.items()
        },
        "role": run.role,
        "shadow": run.role is not Role.LIVE,
        "past": run.role is Role.BACKFILL,
        "predecessor_id": run.predecessor_id,
        "superseded_by": run.superseded_by,
        "fault": run.fault,
    }


def _show_cases(ledger: "sa.Engine", search: str, *, as_json: bool) -> None:
    from node.ledger.records import get_run
    from node.ledger.search import find_cases
    from node.ledger.status import deliveries_of

    for case_id in find_cases(ledger, search):
        facts, sent = _facts(get_run(ledger, case_id)), deliveries_of(ledger, case_id)
        if as_json:
            typer.echo(json.dumps({**facts, "deliveries": [asdict(delivery) for delivery in sent]}))
            continue
        say(
            "\n".join(
                f"{key}: {round(value, 3) if isinstance(value, float) else value}"
                for key, value in facts.items()
                if value and key != "findings"
            )
        )
        if len(facts["findings"]) > 1:
            rows = [(key, f["outcome"], f["probability"]) for key, f in facts["findings"].items()]
            show_table(("Finding", "Outcome", "Probability"), rows)
        if sent:
            show_table(
                ("Destination", "Item", "State", "Details"),
                [(d.destination, d.item, d.state, d.detail) for d in sent],
            )
        say("")
