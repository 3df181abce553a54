"""Revision 0003's copy of the cases, results and reviews of revision 0002 into the new tables."""

import logging
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from node.ledger.arrivals import row_key
from node.ledger.database import insert_new
from node.ledger.migrations.old_files import Header, OldTraces, old_header
from node.ledger.tables import SCORE_BINS, SCORE_EDGES, UNKNOWN_ISSUER, WHOLE_IMAGE
from node.ledger.tallies import week_of
from node.storage.spool import Spool
from pipeline.base.errors import SettingsError

log = logging.getLogger(__name__)

Row = sa.Row[Any]

_BATCH = 2000
_REPORTS = 20  # lines of progress for each long step
# By outcome: the urgency, and the place in the reading order.
_RANKS = {
    "positive": ("urgent", 1),
    "abstain": ("review", 3),
    None: (None, 4),
    "not_assessed": ("routine", 5),
    "negative": ("routine", 8),
    "skipped": ("routine", 9),
}
_PIXEL_HASHES = ("fingerprint", "pixels_sha256")
_NEW_TABLES = ("patients", "studies", "images", "runs", "assessments")
_IMAGE_COLUMNS = (
    *("instance_uid", "accession", "device", "sender", "origin"),
    *("syntax", "fingerprint", "subject", "kept"),
)
_RUN_COLUMNS = (
    *("id", "received_at", "predecessor_id", "superseded_by", "state", "attempt", "worker"),
    *("lease_until", "crashes", "finished_at", "calibration", "out_of_distribution"),
    *("pixels_sha256", "measurements"),
)


def copy_cases(db: sa.Connection, spool: Spool) -> Callable[[str], None]:
    """Returns a function that reports further steps. It says nothing if there were no cases."""
    if not db.scalar(sa.text("SELECT EXISTS (SELECT 1 FROM cases)")):
        return lambda _step: None
    unmounted = db.dialect.name == "postgresql" and not (spool.root / "results").is_dir()
    if unmounted and db.scalar(sa.text("SELECT EXISTS (SELECT 1 FROM results)")):
        raise SettingsError(
            f"node.data_dir: {spool.root} holds no results, and the ledger's migration needs them; "
            "mount the shared folder there"
        )
    _Copier(db, spool).run()
    return _report


def _report(step: str) -> None:
    """As a warning, which every command prints."""
    log.warning("migrating the ledger: %s", step)


class _Copier:
    def __init__(self, db: sa.Connection, spool: Spool) -> None:
        self._db, self._spool, self._traces = db, spool, OldTraces(spool)
        (found := sa.MetaData()).reflect(db)
        self._tables = found.tables
        for name in ("findings", "measurements"):  # reflection does not know that
            self._tables["runs"].c[name].type = sa.JSON(none_as_null=True)
        self._cases, self._results = self._tables["cases"], self._tables["results"]
        self._old = sa.select(self._cases, self._results).select_from(
            self._cases.outerjoin(self._results)
        )
        self._headers: dict[str, Header] = {}
        self._issuers: dict[tuple[str, str], set[str]] = defaultdict(set)
        self._reprocessed_as: dict[str, str] = {}
        self._tallies: dict[tuple[int, str, str, str], Counter[str]] = defaultdict(Counter)

    def run(self) -> None:
        _report("this is done once. If it is stopped, nothing is lost, and it starts again")
        self._find_reprocessed()
        self._learn_findings()
        for batch in self._batches("headers read", self._cases.c.kept.concat("") == "everything"):
            self._read_headers(batch)
        # An image is filed under its last case, so those come before the runs that point at them.
        for batch in self._batches("cases copied", sa.true()):
            self._copy([case for case in batch if case.id not in self._reprocessed_as])
        earlier = sorted(self._reprocessed_as)
        for start in range(0, len(earlier), _BATCH):
            chosen = self._cases.c.id.in_(earlier[start : start + _BATCH])
            self._copy(self._db.execute(self._old.where(chosen)).all())
        self._copy_reviews()
        self._save_tallies()

    def _batches(self, step: str, which: sa.ColumnElement[bool]) -> Iterator[Sequence[Row]]:
        ids = self._cases.c.id
        total = (
            self._db.scalar(sa.select(sa.func.count()).select_from(self._cases).where(which)) or 0
        )
        query, last, done = self._old.where(which).order_by(ids).limit(_BATCH), "", 0
        while batch := self._db.execute(query.where(ids > last)).all():
            yield batch
            last, before, done = batch[-1].id, done, done + len(batch)
            if done * _REPORTS // total > before * _REPORTS // total:
                _report(f"{done:,} of {total:,} {step}")

    def _find_reprocessed(self) -> None:
        """A reprocess was a new case, with a link to the same file."""
        cases, events = self._cases, self._tables["events"]
        query = sa.select(cases.c.predecessor_id, cases.c.id).where(
            events.c.action == "reprocess", events.c.case_id == cases.c.id
        )
        self._reprocessed_as = {old: new for old, new in self._db.execute(query) if old}

    def _image_id(self, case_id: str) -> str:
        """That of the image's last case, whose file retention has kept the longest."""
        while case_id in self._reprocessed_as:
            case_id = self._reprocessed_as[case_id]
        return case_id

    def _learn_findings(self) -> None:
        results = self._results
        labelled = self._old.where(results.c.outcome.in_(("positive", "negative"))).limit(20)
        for calibration in self._db.scalars(sa.select(results.c.calibration).distinct()).all():
            for case in self._db.execute(
                labelled.where(results.c.calibration == calibration)
            ).all():
                self._traces.learn(case.id, case.attempt, calibration)

    def _read_headers(self, batch: Sequence[Row]) -> None:
        for case in batch:
            if header := old_header(self._spool, case.id, case.attempt):
                self._headers[case.id] = header
                self._issuers[case.patient_id, case.study_uid].add(header.issuer)

    def _issuer(self, case: Row) -> str:
        """An image whose files are gone, such as a skipped lateral, has its study's."""
        if case.id in self._headers:
            return self._headers[case.id].issuer
        of_study = (
            self._issuers.get((case.patient_id, case.study_uid), ()) if case.study_uid else ()
        )
        return next(iter(of_study)) if len(of_study) == 1 else UNKNOWN_ISSUER

    def _copy(self, batch: Sequence[Row]) -> None:
        rows: dict[str, list[dict[str, Any]]] = {name: [] for name in _NEW_TABLES}
        for case in batch:
            image = () if case.id in self._reprocessed_as else self._image_rows(case)
            for table, row in (*image, *self._run_rows(case)):
                rows[table].append(row)
        for table, new in rows.items():
            if table in ("patients", "studies"):
                insert_new(self._db, self._tables[table], new)
            elif new:
                self._db.execute(self._tables[table].insert(), new)

    def _image_rows(self, case: Row) -> Iterator[tuple[str, dict[str, Any]]]:
        patient = study = None
        if case.patient_id:
            patient = row_key(issuer := self._issuer(case), case.patient_id)
            yield "patients", {"id": patient, "issuer": issuer, "patient_id": case.patient_id}
        if patient or case.study_uid:
            study = row_key(patient, case.study_uid or case.id)
            yield "studies", {"id": study, "patient_key": patient, "study_uid": case.study_uid}
        header, old = self._headers.get(case.id), case._mapping
        image = {name: old[name] for name in _IMAGE_COLUMNS} | {
            "id": case.id,
            "study_key": study,
            "arrived_at": case.received_at,
            "taken_at": header.taken_at if header else None,
            "view": header.view if header else "",
            "header_hash": "",
            "replaced_by": case.superseded_by and self._image_id(case.superseded_by),
        }
        yield "images", image

    def _run_rows(self, case: Row) -> Iterator[tuple[str, dict[str, Any]]]:
        old, (urgency, priority) = case._mapping, _RANKS[case.outcome]
        role = "backfill" if case.past else "shadow" if case.shadow else "live"
        finding, bundle = self._finding(case) if case.outcome else (None, None)
        screening = "not_assessed" if case.cause == "view_mismatch" else case.outcome
        judged = screening in ("positive", "negative", "abstain")
        run = {name: old[name] for name in _RUN_COLUMNS} | {
            "image_id": self._image_id(case.id),
            "role": role,
            "queued_at": case.received_at,
            "priority": priority,
            "after_id": None if case.outcome else case.predecessor_id,
            "suspect": False,
            "given_up": False,
            "faults": 0,
            "fault": "",
            "not_before": 0,
            "bundle": bundle,
            "screening": "judged" if judged else screening,
            "cause": "accepted" if judged else case.cause,
            "reason": "" if judged else case.reason,
            "urgency": urgency,
            "findings": [finding] if finding else None,
            "first_finding": finding,
            "lead_finding": finding,
        }
        yield "runs", run
        if judged:
            verdict = {n: old[n] for n in ("outcome", "cause", "reason", "label", "probability")}
            yield "assessments", {"case_id": case.id, "finding": finding, **verdict}
        if finding and urgency and not case.past:
            self._tally(case, role, finding, urgency)

    def _finding(self, case: Row) -> tuple[str, str | None]:
        return self._traces.describe(case.id, case.attempt, case.calibration)

    def _tally(self, case: Row, role: str, finding: str, urgency: str) -> None:
        where = (week_of(case.received_at), case.device, role)
        names = [case.outcome, *["out_of_distribution"] * bool(case.out_of_distribution)]
        self._tallies[*where, WHOLE_IMAGE].update([*names, urgency])
        if case.probability is not None:
            names.append(SCORE_BINS[bisect_right(SCORE_EDGES, case.probability)])
        self._tallies[*where, finding].update(names)

    def _save_tallies(self) -> None:
        table = self._tables["tallies"]
        zeros = {column.name: 0 for column in table.c}
        rows = [
            zeros
            | dict(zip(("week", "device", "role", "finding"), key, strict=True))
            | dict(counts)
            for key, counts in self._tallies.items()
        ]
        insert_new(self._db, table, rows)

    def _copy_reviews(self) -> None:
        """Each goes to the last copy of the pixels that were reviewed. There, the latest holds."""
        reviews, latest = self._tables["reviews"], {}
        for review in self._db.execute(reviews.select().order_by(reviews.c.at)).all():
            last = case = self._case(review.case_id)
            while last.superseded_by and _same_pixels(
                last, later := self._case(last.superseded_by)
            ):
                last = later
            image_id, finding = self._image_id(last.id), self._finding(case)[0]
            latest[image_id, finding] = {
                "image_id": image_id,
                "finding": finding,
                "source": "reader",
                "label": review.label,
                "at": review.at,
                "author": review.reviewer,
                "case_id": case.id,
                "sample": review.sample,
            }
        insert_new(self._db, self._tables["labels"], list(latest.values()))

    def _case(self, case_id: str) -> Row:
        return self._db.execute(self._old.where(self._cases.c.id == case_id)).one()


def _same_pixels(a: Row, b: Row) -> bool:
    return any(getattr(a, key) and getattr(a, key) == getattr(b, key) for key in _PIXEL_HASHES)
