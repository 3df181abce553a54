"""Giving a run its patient's priors, and the site's rules for known findings."""

from dataclasses import replace

import sqlalchemy as sa

from node.config.priors import PriorSettings
from node.config.sections import Config
from node.ledger.priors import comparisons
from node.ledger.records import RunRecord
from node.workers.judging import as_screened
from pipeline.base.errors import SettingsError
from pipeline.base.settings import nearest
from pipeline.models.bundle import open_bundle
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


def check_lowering(config: Config) -> None:
    """Raise if a rule names a finding that the bundle lacks, since it would never apply."""
    if not (named := {finding for rule in config.priors.lower for finding in rule.findings}):
        return
    known = [finding.key for finding in open_bundle(config.triage.bundle).manifest.findings]
    for key in sorted(named.difference(known)):
        raise SettingsError(
            f'priors.lower: the bundle has no finding "{key}", only {", ".join(known)}; '
            f'the nearest is "{nearest(key, known)}"'
        )
