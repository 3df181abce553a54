"""Fitting the slope and intercept that turn a logit into a probability."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import minimize
from scipy.special import expit

from pipeline.models.tuning import Platt


def fit_platt(logits: ArrayLike, truth: NDArray[np.bool_]) -> Platt:
    """Platt's method. Its softened targets keep the slope finite when the classes separate."""
    values = np.asarray(logits, np.float64)
    centre, spread = values.mean(), values.std() or 1.0
    design = np.column_stack([(values - centre) / spread, np.ones(len(values))])
    positives, negatives = truth.sum(), (~truth).sum()
    targets = np.where(truth, (positives + 1) / (positives + 2), 1 / (negatives + 2))

    def loss(weights: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        fitted = design @ weights
        return (np.logaddexp(0, fitted) - targets * fitted).sum(), (
            expit(fitted) - targets
        ) @ design

    slope, intercept = minimize(loss, [1, 0], jac=True, bounds=[(1e-3, None), (None, None)]).x
    return Platt(slope=slope / spread, intercept=intercept - slope * centre / spread)
