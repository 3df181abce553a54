"""The committee: its members' votes, and their pooled probability."""

from collections.abc import Sequence

from pipeline.models.tuning import Thresholds, Tuning
from pipeline.routing.evidence import Poll
from pipeline.signals.classifier import Scorer


def poll(members: Sequence[str], scorer: Scorer, tuning: Tuning, thresholds: Thresholds) -> Poll:
    logits = {name: scorer.logit(name) for name in members}
    probabilities = {name: tuning.members[name](value) for name, value in logits.items()}
    votes = {name: p >= thresholds.vote_above[name] for name, p in probabilities.items()}
    return Poll(
        probabilities, votes, tuning.committee(tuning.pooled_logit(logits)), len(tuning.members)
    )
