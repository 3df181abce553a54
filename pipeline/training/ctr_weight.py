"""How much the cardiothoracic ratio should add to a finding's score."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from sklearn.linear_model import LogisticRegression

from pipeline.anatomy.ctr import USUAL_LIMIT
from pipeline.calibration.bundle_calibration import Scored
from pipeline.models.manifest import Backbone
from pipeline.signals.scores import Scores

_RATIO_STEP = 0.05  # as a unit, it puts the ratio on about the scale of a logit
_LEAST_SLOPE = 0.1


def with_ctr(
    finding: str, backbones: Sequence[Backbone], scored: Sequence[Scored]
) -> tuple[list[Backbone], list[Scored]]:
    """The backbones with their weights, and the scores that they then give."""
    weights = {backbone.name: _weight(finding, backbone.name, scored) for backbone in backbones}
    return (
        [
            b.model_copy(update={"ctr_weights": {**b.ctr_weights, finding: weights[b.name]}})
            for b in backbones
        ],
        [
            replace(
                s, scores={**s.scores, finding: _shifted(s.scores[finding], weights, _above(s))}
            )
            for s in scored
        ],
    )


def _above(film: Scored) -> float:
    return 0 if film.ctr is None else film.ctr - USUAL_LIMIT


def _weight(finding: str, member: str, scored: Sequence[Scored]) -> float:
    known = [film for film in scored if finding in film.example.truth]
    rows = [(film.scores[finding].logits[member], _above(film) / _RATIO_STEP) for film in known]
    model = LogisticRegression().fit(
        np.array(rows), [film.example.truth[finding] for film in known]
    )
    of_logit, of_ratio = model.coef_[0]
    return round(float(max(of_ratio, 0) / _RATIO_STEP / max(of_logit, _LEAST_SLOPE)), 3)


def _shifted(scores: Scores, weights: Mapping[str, float], above: float) -> Scores:
    return Scores(
        scores.base,
        {name: logit + weights[name] * above for name, logit in scores.logits.items()},
        [logit + weights[scores.base] * above for logit in scores.augmented_logits],
    )
