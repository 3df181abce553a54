"""The committee: every member's vote, and their pooled probability."""

from dataclasses import replace

from pipeline.models.tuning import Thresholds, Tuning
from pipeline.routing.evidence import Evidence, Poll
from pipeline.signals.classifier import Scorer


def run(evidence: Evidence, scorer: Scorer, tuning: Tuning, thresholds: Thresholds) -> Evidence:
    logits = {name: scorer.logit(name) for name in tuning.members}
    probabilities = {name: curve(logits[name]) for name, curve in tuning.members.items()}
    votes = {name: p >= thresholds.vote_above[name] for name, p in probabilities.items()}
    pooled = tuning.committee(tuning.pooled_logit(logits))
    return replace(evidence, committee=Poll(probabilities, votes, pooled))
