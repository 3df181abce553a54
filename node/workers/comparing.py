"""Giving a run its patient's priors, and the site's rules for known findings."""

from dataclasses import replace

import sqlalchemy as sa

from node.config.priors import PriorSettings
from node.ledger.priors import comparisons
from node.ledger.records import RunRecord
from node.workers.judging import as_screened
from pipeline.results.captions import suspected
from pipeline.results.run import Run
from pipeline.urgency import Lowering


def with_priors(ledger: sa.Engine, settings: PriorSettings, record: RunRecord, run: Run) -> Run:
    found = comparisons(ledger, as_screened(record, run), suspected(run), settings.window_seconds)
    rules = [rule for rule in settings.lower if rule.covers(record.device, record.sender)]
    lowering = Lowering(
        named=frozenset(finding for rule in rules for finding in rule.findings),
        all_but_critical=any(not rule.findings for rule in rules),
    )
    return replace(run, comparisons=found, lowering=lowering)
