"""The ledger's everyday queries with a thousand cases, and with a million."""

import statistics
import tempfile
import time
import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path

import sqlalchemy as sa
from fastapi.testclient import TestClient

from benchmarks import data
from node.config.console import ConsoleSettings
from node.config.sections import Config, NodeSettings
from node.console.app import console_app
from node.ledger.arrivals import Arrival
from node.ledger.cases import Cases, Completion, Planned
from node.ledger.database import open_ledger
from node.ledger.deliveries import Deliveries
from node.ledger.search import find_cases
from node.ledger.status import node_status
from node.ledger.tables import DeliveryState
from node.operations.drift import Expected
from pipeline.base.verdict import Cause, Outcome, Verdict

_APART_SECONDS = 86.4  # a thousand films a day, so both ledgers have the same last day
_PAST = """
INSERT INTO cases (id, received_at, sender, origin, device, fingerprint, subject, syntax, instance_uid,
    study_uid, patient_id, accession, shadow, may_repeat, kept, state, attempt, crashes, priority)
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < :count)
SELECT lower(hex(randomblob(16))), :now - (:count - i) * :apart, 'ROOM', '', 'ROOM ' || (i % 3),
    hex(randomblob(32)), '', '', '2.25.' || random(), '2.25.' || random(), 'P' || i, 'A' || i, 0, 0,
    iif((:count - i) * :apart < 30 * 86400, 'everything', 'identifiers'), 'done', 1, 0, min(i % 10, 1)
    + 3 * (i % 10 > 1)
FROM n;
INSERT INTO results (case_id, finished_at, outcome, cause, reason, probability, out_of_distribution,
    calibration)
SELECT id, received_at, CASE priority WHEN 0 THEN 'positive' WHEN 1 THEN 'abstain' ELSE 'negative' END,
    'accepted', '', 0.05, 0, :calibration FROM cases;
INSERT INTO deliveries (case_id, destination, item, state, failures, refusals, waiting_since, due_at, detail)
SELECT id, 'pacs', 'report', 'stored', 0, 0, received_at, received_at, '' FROM cases;
INSERT INTO events (at, action, case_id, party, detail)
SELECT received_at, 'received', id, '', '' FROM cases;
INSERT INTO tallies (week, device, negative)
SELECT floor((received_at - 345600) / 604800), device, count(*) FROM cases GROUP BY 1, 2
"""


def queries(folder: Path, count: int) -> dict[str, Callable[[], object]]:
    folder.mkdir()
    ledger = open_ledger(folder)
    config = Config(node=NodeSettings(data_dir=folder, port=0), console=ConsoleSettings())
    values = {"count": count, "now": time.time(), "apart": _APART_SECONDS}
    with ledger.begin() as db:
        db.exec_driver_sql("PRAGMA cache_size=-1000000")
        for statement in _PAST.split(";"):
            db.execute(
                sa.text(statement), values | {"calibration": Expected.of(config.triage).calibration}
            )
    ledger.dispose()
    cases, deliveries = Cases(ledger), Deliveries(ledger)
    done = Completion(
        Verdict(Outcome.NEGATIVE, Cause.ACCEPTED, ""), outbox=[Planned("pacs", "report")]
    )

    def work() -> None:
        lease = cases.claim("worker", 60)
        assert lease
        cases.finish(lease, done)

    browser = TestClient(console_app(config, ledger), "http://127.0.0.1")
    pages = {
        "Cases": "/",
        "Cases, filtered": "/?days=0&outcome=abstain&device=ROOM+1&reviewed=false",
        "One case": f"/cases/{find_cases(ledger, f'A{count - 5}')[0]}",
        "Search": "/?search=A500",
        "Review": "/review",
        "Operations": "/operations",
        "Drift": "/drift",
        "Metrics": "/metrics",
    }
    return {
        "Intake": lambda: cases.add(
            new := uuid.uuid4().hex, Arrival("ROOM", "", new, new, new, new, new)
        ),
        "Claim and finish": work,
        "Deliver": lambda: deliveries.settle(
            deliveries.due("pacs", 24)[0], DeliveryState.STORED, ""
        ),
        "Status": lambda: node_status(ledger, ["pacs"], time.time()),
        **{
            f"Console: {name}": partial(lambda url: browser.get(url).raise_for_status(), path)
            for name, path in pages.items()
        },
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        ledgers = [queries(Path(scratch, str(count)), count) for count in (1000, 1_000_000)]
        times: dict[str, tuple[list[float], ...]] = {name: ([], []) for name in ledgers[0]}
        for _ in range(100):
            for name, both in times.items():
                for ledger_queries, taken in zip(ledgers, both, strict=True):
                    started = time.perf_counter()
                    ledger_queries[name]()
                    taken.append(1000 * (time.perf_counter() - started))
    medians = {name: [statistics.median(taken) for taken in both] for name, both in times.items()}
    data.print_table(
        ("Query", "1,000 cases", "1,000,000", "Ratio"),
        (
            (name, f"{few:.2f} ms", f"{many:.2f} ms", f"{many / few:.2f}")
            for name, (few, many) in medians.items()
        ),
    )
