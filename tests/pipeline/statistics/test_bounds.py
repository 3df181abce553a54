import numpy as np
import pytest
from scipy.stats import binomtest, norm

from pipeline.statistics.bounds import clustered_interval, clustered_upper_bound, effective_size

FIVE_EACH = [str(n // 5) for n in range(300)]


@pytest.mark.parametrize("events", [0, 7, 40])
def test_with_one_film_a_patient_the_interval_is_the_exact_one(events):
    found = clustered_interval(np.arange(40) < events, list(map(str, range(40))))
    assert found == pytest.approx(tuple(binomtest(events, 40).proportion_ci()))


@pytest.mark.parametrize("events", [0, 60])
def test_films_that_always_agree_count_as_one(events):
    assert effective_size(np.arange(300) < events, FIVE_EACH, 0.9) == pytest.approx(60, rel=0.03)


@pytest.mark.parametrize("alike", [0, 0.9])
def test_the_upper_bound_covers_the_rate_nine_times_in_ten_and_not_always(alike):
    rng, covered = np.random.default_rng(0), []
    for _ in range(600):
        values = alike**0.5 * rng.normal(size=(60, 1)) + (1 - alike) ** 0.5 * rng.normal(
            size=(60, 5)
        )
        covered.append(clustered_upper_bound(values.ravel() < norm.ppf(0.2), FIVE_EACH, 0.9) >= 0.2)
    assert 0.9 <= np.mean(covered) < 0.97
