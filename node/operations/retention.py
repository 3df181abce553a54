"""Deleting pixels and identifiers when their time is up, and files that no case owns."""

import itertools
import logging
import shutil
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import sqlalchemy as sa

from node.config.sections import RetentionSettings
from node.ledger.audit import Event, record
from node.ledger.database import reading, sole
from node.ledger.tables import UNDELIVERED, CaseState, Kept, cases, deliveries, fetched_series
from node.storage.spool import TRACE, Spool
from pipeline.base.errors import describe

log = logging.getLogger(__name__)

_DAY, _HOUR = 86400, 3600
_EVERY_SECONDS = 600
_BATCH = 200
_IDENTIFYING = ("instance_uid", "study_uid", "patient_id", "accession", "subject", "fingerprint")


@dataclass(frozen=True)
class Retention:
    settings: RetentionSettings
    spool: Spool
    engine: sa.Engine
    clock: Callable[[], float] = time.time

    def run(self, stop: threading.Event) -> None:
        for turn in itertools.count():
            try:
                with sole(self.engine, "retention") as ours:
                    while ours and self.sweep() and not stop.is_set():
                        pass
                    if ours and turn % (_DAY // _EVERY_SECONDS) == 0:
                        self.remove_orphans(stop)
            except Exception as error:
                log.error("retention failed, and will try again: %s", describe(error))
            if stop.wait(_EVERY_SECONDS):
                return

    def sweep(self) -> int:
        """One batch. Files go before their row says so, so a crash leaves nothing behind for good."""
        identifiers_days = self.settings.identifiers_days
        files_days = self.settings.files_days
        old = self._expired(Kept.EVERYTHING, files_days)
        for case in old:
            self._delete_files(case.id, case.attempt)
        self._mark(old, "pixels deleted", kept=Kept.IDENTIFIERS)
        older = self._expired(Kept.IDENTIFIERS, identifiers_days)
        origin = sa.case((cases.c.sender == "", ""), else_=cases.c.origin)  # a path, not an address
        self._mark(
            older,
            "identifiers deleted",
            kept=Kept.VERDICT,
            origin=origin,
            **dict.fromkeys(_IDENTIFYING, ""),
        )
        with self.engine.begin() as db:  # so that a backfill fetches them again
            db.execute(
                fetched_series.delete().where(
                    fetched_series.c.at <= self.clock() - files_days * _DAY
                )
            )
        if older and self.engine.name == "sqlite":  # its write-ahead log still has the old pages
            with self.engine.connect() as db:
                db.connection.cursor().execute("PRAGMA wal_checkpoint(TRUNCATE)")
        return len(old) + len(older)

    def remove_orphans(self, stop: threading.Event) -> None:
        """A crash between an image's file and its row leaves a file that was never acknowledged."""
        for file in self.spool.all_incoming():  # of a receiver that never came back
            with suppress(FileNotFoundError):
                if self.clock() - file.stat().st_mtime > _DAY:
                    file.unlink()
        images = self.spool.images()
        while not stop.is_set() and (
            batch := {i.name: i for i in itertools.islice(images, _BATCH)}
        ):
            with reading(self.engine) as db:
                owned = set(db.scalars(sa.select(cases.c.id).where(cases.c.id.in_(batch))))
            for name in batch.keys() - owned:
                if batch[name].exists() and self.clock() - batch[name].stat().st_ctime > _HOUR:
                    batch[name].unlink()

    def _expired(self, kept: Kept, days: float) -> Sequence[sa.Row[str, int]]:
        undelivered = sa.exists().where(
            deliveries.c.case_id == cases.c.id, deliveries.c.state.in_(UNDELIVERED)
        )
        query = sa.select(cases.c.id, cases.c.attempt).where(
            cases.c.kept == kept,
            cases.c.received_at <= self.clock() - days * _DAY,
            cases.c.state.concat("") == CaseState.DONE,  # as an expression, so not the index to use
            ~undelivered,
        )
        with reading(self.engine) as db:
            return db.execute(query.limit(_BATCH)).all()

    def _delete_files(self, case_id: str, attempt: int) -> None:
        self.spool.image(case_id).unlink(missing_ok=True)
        for folder in self.spool.all_results(case_id):
            if folder != self.spool.results(case_id, attempt):
                shutil.rmtree(folder)
                continue
            for file in folder.iterdir():
                if file.name != TRACE:
                    file.unlink()

    def _mark(self, chosen: Sequence[sa.Row[str, int]], action: str, **values: object) -> None:
        if not chosen:
            return
        with self.engine.begin() as db:
            db.execute(
                cases.update().where(cases.c.id.in_([case.id for case in chosen])).values(**values)
            )
            for case in chosen:
                record(db, Event(self.clock(), action, case.id))
        log.info("retention: %s of %d cases", action, len(chosen))
