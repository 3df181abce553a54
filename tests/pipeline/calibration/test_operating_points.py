from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from pipeline.base.errors import DataError
from pipeline.calibration.operating_points import Ladder, fit_modes, fit_probabilities
from pipeline.calibration.site_calibration import Goal, fit_site
from pipeline.calibration.site_images import SiteImage
from pipeline.models.tuning import Mode
from pipeline.routing.loop import Situation, route
from pipeline.routing.wording import outcome_of
from tests.support.scores import simulated_films


def rates(films, tuning, mode, positive):
    chosen = [f for f in films if f.positive == positive]
    counts = Counter(
        outcome_of(route(Situation(f.scores, f.distribution, tuning, tuning.modes[mode])))
        for f in chosen
    )
    return {
        outcome: counts[outcome] / len(chosen) for outcome in ("negative", "positive", "abstain")
    }


@pytest.fixture(scope="module")
def tuning():
    films = simulated_films(1500, 300, seed=1)
    return fit_modes(films, fit_probabilities(films))


@pytest.fixture(scope="module")
def unseen():
    return simulated_films(4000, 1500, seed=2)


def test_default_raises_at_most_a_fifth_of_unseen_negatives(tuning, unseen):
    assert 0.80 <= rates(unseen, tuning, Mode.DEFAULT, False)["negative"] < 0.85


def test_sensitive_clears_about_one_unseen_positive_in_twenty(tuning, unseen):
    assert 0.02 < rates(unseen, tuning, Mode.SENSITIVE, True)["negative"] < 0.07


def test_conservative_is_seldom_wrong_either_way(tuning, unseen):
    assert rates(unseen, tuning, Mode.CONSERVATIVE, True)["negative"] < 0.015
    assert 0 < rates(unseen, tuning, Mode.CONSERVATIVE, False)["positive"] < 0.03


def test_a_higher_level_clears_every_film_that_a_lower_one_does(tuning, unseen):
    ladder = Ladder(unseen[::8], tuning)
    cleared = np.array(
        [
            ladder.cleared(unseen[1::8], ladder.thresholds(level))
            for level in np.linspace(0, 0.8, 17)
        ]
    )
    assert not cleared[0].any()
    assert (cleared[1:] >= cleared[:-1]).all()


def site_films(bundle, negatives, positives, seed):
    return simulated_films(
        negatives, positives, seed, [member.name for member in bundle.manifest.backbones]
    )


def site_images(bundle, films, labelled=True):
    rng, reference = np.random.default_rng(0), bundle.reference
    values = rng.multivariate_normal(
        np.zeros(len(reference.names)), reference.covariance, len(films)
    )
    return [
        SiteImage(
            dict(zip(reference.names, row * reference.scale + reference.mean, strict=True)),
            f.patient,
            f.scores,
            f.positive and labelled,
        )
        for f, row in zip(films, values, strict=True)
    ]


def test_a_sites_miss_rate_holds_on_unseen_patients(pipeline):
    bundle = pipeline.bundle
    unseen = site_films(bundle, 0, 1000, seed=99)
    missed = []
    for seed in range(12):
        site = fit_site(
            site_images(bundle, site_films(bundle, 120, 80, seed)), bundle, Goal(miss_rate=0.1)
        )
        missed.append(rates(unseen, site.tuned.tuning, Mode.DEFAULT, True)["negative"])
    assert sum(rate > 0.1 for rate in missed) <= 1
    assert np.mean(missed) > 0.02  # clearing nothing would keep the promise too


def test_many_films_of_few_patients_support_no_miss_rate(pipeline):
    films = site_films(pipeline.bundle, 100, 100, 0)
    films = [replace(f, patient=f"sick{n % 20}") if f.positive else f for n, f in enumerate(films)]
    with pytest.raises(
        DataError, match=r"cannot support a miss rate of 10\.0%: that takes 29 .* there are 20"
    ):
        fit_site(site_images(pipeline.bundle, films), pipeline.bundle, Goal(miss_rate=0.1))


def test_without_labels_the_share_raised_is_capped_and_no_miss_rate_is_claimed(pipeline):
    bundle = pipeline.bundle
    images = site_images(bundle, site_films(bundle, 900, 100, 0), labelled=False)
    tuned = fit_site(images, bundle, Goal(max_raised=0.1)).tuned
    unseen = [replace(f, positive=False) for f in site_films(bundle, 2700, 300, 1)]
    assert 0.89 < rates(unseen, tuned.tuning, Mode.DEFAULT, False)["negative"] < 0.94
    assert "validates no miss rate" in tuned.basis
