import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn import metrics as sk
from sklearn.linear_model import LogisticRegression

from pipeline.calibration.platt import fit_platt
from pipeline.statistics import bounds
from pipeline.statistics.bootstrap import bootstrap
from pipeline.statistics.metrics import Predictions, balanced, metrics


def made(truth, probability):
    probability = np.array(probability)
    return Predictions(
        np.array(truth, bool), probability, probability >= 0.5, abs(probability - 0.5)
    )


def test_a_hand_worked_case():
    # From most to least confident: right, right, wrong, right, wrong.
    figures = metrics(made([1, 0, 0, 1, 1], [0.99, 0.1, 0.8, 0.7, 0.45]), np.ones(5))
    assert figures == pytest.approx(
        {
            "auroc": 4 / 6,
            "balanced_accuracy": (2 / 3 + 1 / 2) / 2,
            "accuracy": 3 / 5,
            "precision": 2 / 3,
            "recall": 2 / 3,
            "aurc": (0 + 0 + 1 / 3 + 1 / 4 + 2 / 5) / 5,
            "risk_at_80_coverage": 1 / 4,
            "coverage_at_5_risk": 2 / 5,
        }
    )


@pytest.mark.parametrize("truth", [[1, 1, 1, 0], [0, 1, 1, 1]])
def test_equally_confident_images_are_kept_together_whatever_their_order(truth):
    figures = metrics(made(truth, [0.9] * 4), np.ones(4))
    assert (figures["aurc"], figures["coverage_at_5_risk"]) == (0.25, 0)


@given(st.integers(0, 10**6))
def test_weighted_metrics_match_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    p = made([1, 0, *rng.integers(0, 2, 28)], [0.9, *rng.random(29).round(1)])
    weights = rng.integers(1, 4, 30).astype(float)
    figures = metrics(p, weights)
    assert figures["auroc"] == pytest.approx(
        sk.roc_auc_score(p.truth, p.probability, sample_weight=weights)
    )
    for name in ("accuracy", "balanced_accuracy", "precision", "recall"):
        assert figures[name] == pytest.approx(
            getattr(sk, f"{name}_score")(p.truth, p.label, sample_weight=weights)
        )
    assert metrics(p, balanced(p.truth, weights))["accuracy"] == pytest.approx(
        figures["balanced_accuracy"]
    )


def test_copies_of_a_patient_do_not_narrow_an_interval():
    values = np.random.default_rng(0).random(40)

    def interval(copies):
        repeated, patients = values.repeat(copies), np.arange(40).repeat(copies).astype(str)
        found = bootstrap(lambda w: {"mean": w @ repeated / w.sum(-1)}, list(patients))[
            "mean"
        ].estimate()
        return found.low, found.high

    low, high = interval(1)
    assert interval(10) == pytest.approx((low, high))
    assert high - low == pytest.approx(2 * 1.96 * values.std() / 40**0.5, rel=0.12)


@pytest.mark.parametrize(("events", "trials"), [(0, 10), (3, 31), (31, 31)])
def test_exact_intervals_match_scipy(events, trials):
    assert bounds.interval(events, trials) == pytest.approx(
        binomtest(events, trials).proportion_ci()
    )


def test_a_five_percent_miss_rate_needs_59_positives():
    assert bounds.trials_needed(0.05, 0.95) == 59
    assert bounds.upper_bound(0, 59, 0.95) < 0.05 < bounds.upper_bound(0, 58, 0.95)


def test_the_probability_curve_is_logistic_regression():
    rng = np.random.default_rng(0)
    truth = rng.random(4000) < 0.2
    logits = 3 * rng.normal(truth * 1.5) + 2
    curve, model = fit_platt(logits, truth), LogisticRegression(C=1e6).fit(logits[:, None], truth)
    assert (curve.slope, curve.intercept) == pytest.approx(
        (model.coef_[0, 0], model.intercept_[0]), rel=0.02
    )
