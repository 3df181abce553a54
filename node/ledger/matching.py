"""Bringing reports and films together, whichever came first.

All that follows from an accession number's reports is worked out again whenever a report, a result
or a reader's label comes for it, in the same transaction.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import sqlalchemy as sa

from node.ledger import comparisons
from node.ledger.audit import Event, record
from node.ledger.copies import is_skipped
from node.ledger.database import reading, take_turns
from node.ledger.reading_order import current
from node.ledger.records import RECORDS, RunRecord, load
from node.ledger.reports import (
    Fit,
    KeptLabel,
    Report,
    Source,
    insert_report,
    match_key,
    reports_of,
    standing_labels,
)
from node.ledger.tables import LabelSource, Role, images, labels, reports, runs

AUTHOR = "machine-made"
_MOST_IMAGES = 200  # a number that more share is a placeholder, and names no study

Labelling = Callable[[Report, Mapping[str, KeptLabel]], Report]
"""Gives a report its labels, knowing those that its study had until then."""


@dataclass
class _Study:
    runs: list[RunRecord] = field(default_factory=list)
    reports: list[Report] = field(default_factory=list)
    """The oldest first."""


def add_reports(
    engine: sa.Engine, now: float, party: str, incoming: Sequence[tuple[Report, Labelling]]
) -> int:
    """How many were new. One that the ledger has already changes nothing."""
    numbers, new = [report.accession for report, _ in incoming], 0
    with engine.begin() as db:
        _lock(db, numbers)
        for report, labelling in incoming:
            known = reports_of(db, report.accession).values()
            if all(report.digest != each.digest for each in known):
                earlier = (r for r in known if r.at <= report.at and r.may_share_a_study(report))
                insert_report(db, labelling(report, standing_labels(earlier)))
                new += 1
        if new:
            record(db, Event(now, "reports received", None, party, str(new)))
            match(db, now, numbers)
    return new


def match_case(db: sa.Connection, now: float, case_id: str) -> None:
    """After its result or a reader's label. A correction also takes a film from another study."""
    replaced = sa.select(runs.c.predecessor_id).where(runs.c.id == case_id).correlate(None)
    numbers = sa.select(images.c.accession).join(runs)
    both = runs.c.id.in_([case_id, db.scalar(replaced) or case_id])
    match(db, now, db.scalars(numbers.where(both)).all())


def match(db: sa.Connection, now: float, accessions: Iterable[str]) -> None:
    numbers = {match_key(number): number for number in accessions if number}.values()
    _lock(db, numbers)
    changes: Counter[comparisons.Tally] = Counter()
    for number in numbers:
        if not (known := reports_of(db, number)):
            continue
        image_ids, studies, fits = _studies(db, known)
        for row, fit in fits.items():
            db.execute(reports.update().where(reports.c.id == row).values(fit=fit))
        theirs = labels.c.image_id.in_(image_ids) & (labels.c.source == LabelSource.REPORT)
        db.execute(labels.delete().where(theirs))
        changes.subtract(comparisons.remove(db, image_ids))
        for study in studies:
            said = {key: each.value for key, each in standing_labels(study.reports).items()}
            if said:
                _label(db, now, study, said)
                changes.update(comparisons.add(db, study.runs, said, _first_signed(study.reports)))
    comparisons.count(db, changes)


def report_labels(engine: sa.Engine, run: RunRecord) -> dict[str, KeptLabel]:
    """With their sentences, until retention has deleted the identifiers."""
    with reading(engine) as db:
        _, studies, _ = _studies(db, reports_of(db, run.accession) if run.accession else {})
    own = [study for study in studies if run.image_id in (each.image_id for each in study.runs)]
    return standing_labels(own[0].reports) if own else {}


def _lock(db: sa.Connection, accessions: Collection[str]) -> None:
    for key in sorted(set(map(match_key, accessions))):
        take_turns(db, f"accession {key}")


def _studies(
    db: sa.Connection, known: Mapping[int, Report]
) -> tuple[Sequence[str], list[_Study], dict[int, Fit]]:
    """Every image that these reports name, the studies of those that stand, and each report's fit."""
    spellings = {spelling for report in known.values() for spelling in report.spellings}
    named = sa.select(images.c.id).where(images.c.accession.in_(spellings))
    image_ids = db.scalars(named.limit(_MOST_IMAGES + 1)).all()
    if len(image_ids) > _MOST_IMAGES:
        return [], [], dict.fromkeys(known, Fit.OTHER_PATIENT)
    standing = RECORDS.where(
        runs.c.image_id.in_(image_ids),
        images.c.replaced_by.is_(None),
        current(Role.LIVE, Role.SHADOW, Role.BACKFILL),
    )
    studies: dict[tuple[str, str], _Study] = defaultdict(_Study)
    for run in load(db, standing.order_by(runs.c.queued_at)):
        if run.screening and not is_skipped(run):
            studies[_study_key(run)].runs.append(run)
    fits = {}
    for row, report in known.items():
        fits[row], found = report.study_among([study.runs[0] for study in studies.values()])
        if found:
            studies[_study_key(found)].reports.append(report)
    return image_ids, list(studies.values()), fits


def _study_key(run: RunRecord) -> tuple[str, str]:
    return run.accession.casefold(), run.person or run.study_key or run.image_id


def _label(db: sa.Connection, now: float, study: _Study, said: Mapping[str, bool | None]) -> None:
    made = {"source": LabelSource.REPORT, "at": now, "author": AUTHOR}
    rows = [
        {"image_id": image_id, "finding": finding, "label": label, **made}
        for image_id in {run.image_id for run in study.runs}
        for finding, label in said.items()
    ]
    db.execute(labels.insert(), rows)


def _first_signed(known: Sequence[Report]) -> float | None:
    """A message with no time was signed a moment ago. A table's row may be of any age."""
    timed = (each.at for each in known if each.signed_at or each.source is Source.HL7)
    return min(timed, default=None)
