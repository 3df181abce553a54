"""Radiologists' reports as the ledger keeps them, and which study each is about.

A report and each addendum is a row of its own that never changes, so they may come in any order.
"""

import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import sqlalchemy as sa

from node.ledger.database import reading
from node.ledger.records import RunRecord
from node.ledger.tables import images, reports

_LONGEST_ACCESSION = 16  # DICOM's SH


class Source(StrEnum):
    HL7 = "hl7"
    TABLE = "table"


class Fit(StrEnum):
    WAITING = "waiting"
    """The node has no finished film with its accession number."""
    MATCHED = "matched"
    OTHER_PATIENT = "other_patient"
    """The films with its accession number are another patient's, or several patients'."""


@dataclass(frozen=True, repr=False)
class PatientId:
    id: str
    issuers: Sequence[str] = ()
    """The names of one issuer."""

    def is_of(self, run: RunRecord) -> bool:
        issuer = (run.known_issuer or "").casefold()
        same_issuer = not (issuer and self.issuers) or issuer in map(str.casefold, self.issuers)
        return same_issuer and match_key(self.id) == match_key(run.patient_id)


@dataclass(frozen=True)
class KeptLabel:
    value: bool | None
    basis: str
    sentence: str = field(repr=False)
    replaces: bool
    """It is what the report says. What a report leaves unsaid only fills a gap."""


@dataclass(frozen=True, repr=False)
class Report:
    """The fields are the columns that `tables` describes."""

    digest: str
    accession: str
    patients: Sequence[PatientId]
    source: Source
    received_at: float
    signed_at: float | None
    whole: bool = False
    labels: Mapping[str, KeptLabel] = field(default_factory=dict)

    @property
    def at(self) -> float:
        return self.signed_at or self.received_at

    @property
    def spellings(self) -> set[str]:
        """What its images may have as their accession number. A spreadsheet drops leading zeros."""
        number = self.accession
        shortened = self.source is Source.TABLE and number.isdigit() and number[0] != "0"
        padded = map(number.zfill, range(_LONGEST_ACCESSION + 1)) if shortened else ()
        return {number, number.upper(), number.lower(), *padded}

    def may_share_a_study(self, other: "Report") -> bool:
        ours, theirs = ({match_key(p.id) for p in each.patients} for each in (self, other))
        same_patient = bool(ours & theirs) or not (ours and theirs)
        return same_patient and not self.spellings.isdisjoint(other.spellings)

    def study_among(self, studies: Sequence[RunRecord]) -> tuple[Fit, RunRecord | None]:
        """`studies` has one run for each accession number and patient."""
        exact = [run for run in studies if run.accession.casefold() == self.accession.casefold()]
        if not (found := exact or [run for run in studies if run.accession in self.spellings]):
            return Fit.WAITING, None
        if self.patients:
            found = [run for run in found if any(each.is_of(run) for each in self.patients)]
        return (Fit.MATCHED, found[0]) if len(found) == 1 else (Fit.OTHER_PATIENT, None)


def match_key(identifier: str) -> str:
    """Without letter case, and a number without its leading zeros."""
    text = unicodedata.normalize("NFKC", identifier).casefold()
    return text.lstrip("0") or "0" if text.isdigit() else text


def standing_labels(oldest_first: Iterable[Report]) -> dict[str, KeptLabel]:
    standing: dict[str, KeptLabel] = {}
    for report in oldest_first:
        earlier = {} if report.whole else standing
        said = {key: label for key, label in report.labels.items() if label.replaces}
        standing = {**report.labels, **earlier, **said}
    return standing


def reports_of(db: sa.Connection, accession: str) -> dict[int, Report]:
    """By row, the oldest first. They may be of several patients."""
    rows = db.execute(reports.select().where(reports.c.accession_key == match_key(accession)))
    found = {row.id: _report(row) for row in rows}
    return dict(sorted(found.items(), key=lambda item: (item[1].at, item[0])))


def insert_report(db: sa.Connection, report: Report) -> int:
    row = vars(report) | {
        "accession_key": match_key(report.accession),
        "patients": [vars(patient) for patient in report.patients],
        "labels": {key: vars(label) for key, label in report.labels.items()},
        "fit": Fit.WAITING,
    }
    number: int = db.execute(reports.insert().returning(reports.c.id), row).scalar_one()
    return number


def fits(engine: sa.Engine, digests: Mapping[str, str]) -> list[Fit]:
    """Of the reports with these digests. Each comes with its accession number."""
    query = sa.select(reports.c.fit).where(
        reports.c.accession_key.in_(set(map(match_key, digests.values()))),
        reports.c.digest.in_(digests),
    )
    with reading(engine) as db:
        return list(map(Fit, db.scalars(query)))


def count_fits(engine: sa.Engine, since: float) -> dict[Fit, int]:
    counted = sa.select(sa.func.count()).where(reports.c.received_at >= since)
    with reading(engine) as db:
        return {fit: db.scalar(counted.where(reports.c.fit == fit)) or 0 for fit in Fit}


def forget_reports_of(db: sa.Connection, image_ids: Collection[str]) -> None:
    """Before these images lose their identifiers. Their labels stay."""
    numbers = db.scalars(sa.select(images.c.accession).where(images.c.id.in_(image_ids)))
    db.execute(reports.delete().where(reports.c.accession_key.in_(set(map(match_key, numbers)))))


def forget_reports(engine: sa.Engine, which: Collection[Fit], before: float, most: int) -> int:
    due = sa.select(reports.c.id).where(reports.c.fit.in_(which), reports.c.received_at <= before)
    with engine.begin() as db:
        count = db.execute(reports.delete().where(reports.c.id.in_(due.limit(most)))).rowcount
    if count and engine.name == "sqlite":  # its write-ahead log still has the old pages
        with engine.connect() as db:
            db.connection.cursor().execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return count


def _report(row: sa.Row[Any]) -> Report:
    return Report(
        digest=row.digest,
        accession=row.accession,
        patients=[PatientId(**patient) for patient in row.patients],
        source=Source(row.source),
        received_at=row.received_at,
        signed_at=row.signed_at,
        whole=row.whole,
        labels={key: KeptLabel(**label) for key, label in row.labels.items()},
    )
