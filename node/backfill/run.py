"""One backfill, from the questions to the last result."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial

from filelock import FileLock, Timeout

from node.backfill.fetching import Fetch, get, moving, retriever, sparing
from node.backfill.finding import Series, chest_studies
from node.backfill.pacing import Pacer
from node.backfill.wanted import Wanted
from node.config.destinations import DicomDestination
from node.config.sections import Config, NodeSettings
from node.intake.admission import Admission
from node.ledger.cases import Cases
from node.ledger.counts import arrival_counts
from node.ledger.database import open_ledger, refuse_to_migrate_under_a_node
from node.ledger.fetched import note_fetched, was_fetched
from node.ledger.tables import Role
from node.net.association import Scu
from node.storage.durable import make_folder
from node.storage.spool import Spool
from pipeline.base.errors import SettingsError
from pipeline.triage_settings import check_files

_HOPELESS = 10  # failures, with no study fetched now or before


@dataclass(frozen=True)
class Job:
    source: DicomDestination
    per_minute: float
    receiver: NodeSettings | None
    """For C-MOVE. Without it, C-GET is used."""
    user: str
    again: bool = False


@dataclass
class Summary:
    fetched: int = 0
    had: int = 0
    no_chest: int = 0
    """Those three count studies."""
    not_found: list[str] = field(default_factory=list)
    cut_short: dict[str, str] = field(default_factory=dict)
    """The days and numbers for which the PACS kept matches back, each with how it said so."""
    failures: Counter[str] = field(default_factory=Counter)
    outcomes: dict[str, int] = field(default_factory=dict)

    def count(self, problems: list[str | None]) -> None:
        """One study, by what went wrong with each of its series."""
        self.fetched += None in problems
        self.failures.update(list(filter(None, problems))[:1])
        if self.failures.total() >= _HOPELESS and not (self.fetched or self.had):
            raise SettingsError(f"the first {_HOPELESS} studies failed: {problems[0]}")


def backfill(
    config: Config,
    job: Job,
    wanted: Iterable[Wanted],
    summary: Summary,
    tell: Callable[[str], None],
) -> None:
    """`summary` grows as it goes, so that it also tells how far an interrupted run came."""
    check_files(config.triage)
    spool, started = Spool(config.node.data_dir, "backfill"), time.time()
    asker, pacs = Scu(job.source, config.node.ae_title), retriever(job.source, config.node)
    with ExitStack() as stack:
        _be_the_only_one(spool, stack)
        refuse_to_migrate_under_a_node(spool.root, config.cluster)
        ledger = open_ledger(spool.root, config.cluster)
        stack.callback(ledger.dispose)
        cases, arrived = Cases(ledger), threading.Event()
        cases.note("backfill", job.user, f'from "{job.source.name}"')
        admission = Admission(
            spool,
            cases,
            lambda: None,
            config.node.min_free_mb,
            role=Role.BACKFILL,
            on_admitted=arrived.set,
        )
        admission = sparing(admission)
        fetch: Fetch = partial(get, pacs, admission, config.node)
        if job.receiver:
            fetch = stack.enter_context(moving(pacs, admission, job.receiver))
        pacer = Pacer(config, cases, job.per_minute, stack, tell)
        for each in wanted:
            pacer.give_way()
            studies = chest_studies(asker, each, config.triage.eligibility.for_past_studies())
            if studies.cut_short:
                summary.cut_short[each.name] = studies.cut_short
            elif not studies.found and each.keyword == "AccessionNumber":
                summary.not_found.append(each.name)
            for study in (found.chests for found in studies.found):
                new = [s for s in study if job.again or not was_fetched(ledger, s.series_uid)]
                summary.had += bool(study) and not new
                summary.no_chest += not study
                if new:
                    pacer.wait_for_a_turn()
                    admission.require_room()
                    summary.count([_take(fetch, series, cases, arrived) for series in new])
        pacer.wait_for_results()
        summary.outcomes = arrival_counts(ledger, started, Role.BACKFILL)


def _take(fetch: Fetch, series: Series, cases: Cases, arrived: threading.Event) -> str | None:
    # Before its images arrive, so that the mark expires no later than they do.
    asked = cases.clock()
    arrived.clear()
    if problem := fetch(series):
        return problem
    if not arrived.is_set():
        return "the PACS reported success, and no image came; with --move-to, check where it sends them"
    note_fetched(cases.engine, series.series_uid, asked)
    return None


def _be_the_only_one(spool: Spool, stack: ExitStack) -> None:
    make_folder(spool.root)
    try:  # not a .lock, which would say that a node is running
        stack.enter_context(FileLock(spool.root / "backfill.busy", timeout=0, mode=0o600))
    except Timeout as error:
        raise SettingsError(f"another backfill is running on {spool.root}") from error
    spool.clear_incoming()
