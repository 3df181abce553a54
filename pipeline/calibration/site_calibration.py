"""Fitting a site profile."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

from pipeline.base.errors import DataError
from pipeline.calibration.operating_points import (
    RAISED_CONFIDENCE,
    Film,
    Ladder,
    fit_modes,
    fit_probabilities,
)
from pipeline.calibration.rates import fate, rates, with_rates
from pipeline.calibration.reference_fit import fit_site_reference, look_alike_groups
from pipeline.calibration.site_images import SiteImage
from pipeline.models.bundle import Bundle
from pipeline.models.site import SiteProfile, SiteRates, SiteTuning
from pipeline.models.tuning import Mode, Thresholds, Tuning
from pipeline.routing.evidence import Distribution
from pipeline.statistics.bounds import trials_needed, upper_bound

FEWEST_IMAGES, FEWEST_PATIENTS, ADVISED_IMAGES = 30, 10, 200
FEWEST_NEGATIVES = 30
MISS_CONFIDENCE = 0.95
_MOST_UNPICKED = 0.15


@dataclass(frozen=True)
class Goal:
    """What the default mode should promise at this site. With neither, it stays the bundle's."""

    max_raised: float | None = None
    miss_rate: float | None = None
    """Needs labels."""
    caveat: str = ""
    """What is wrong with them."""


def require_enough_positives(patients: int, miss_rate: float) -> None:
    if patients < (needed := trials_needed(miss_rate, MISS_CONFIDENCE)):
        supported = upper_bound(0, patients, MISS_CONFIDENCE)
        raise DataError(
            f"the labels cannot support a miss rate of {miss_rate:.1%}: that takes {needed} positive "
            f"patients, and there are {patients}, who could show {supported:.1%} at best. "
            "Label more, raise --miss-rate, or leave out the labels to fit the reference alone"
        )


def fit_site(
    images: Sequence[SiteImage], bundle: Bundle, goal: Goal, mode: Mode = Mode.DEFAULT
) -> SiteProfile:
    if len(images) < FEWEST_IMAGES:
        raise DataError(
            f"too few images: {len(images)} frontal chests are usable, and a profile needs at least "
            f"{FEWEST_IMAGES}; {ADVISED_IMAGES} or more are advised"
        )
    features = [image.radiomics for image in images]
    named = [image.patient for image in images]
    # An anonymiser may give every film one ID, which says no more than none does.
    known = all(named) and len(set(named)) > 1
    patients = named if known else look_alike_groups(features, bundle.reference)
    if known and len(set(patients)) < FEWEST_PATIENTS:
        raise DataError(
            f"too few patients: the images show {len(set(patients))}, and a profile needs at least "
            f"{FEWEST_PATIENTS}"
        )
    reference, distances = fit_site_reference(features, patients, bundle.reference)
    films = [
        Film(
            image.scores,
            Distribution.at(distance, reference.threshold),
            image.patient,
            image.positive,
        )
        for image, distance in zip(images, distances, strict=True)
        if image.scores
    ]
    tuned = None
    if goal.miss_rate:
        tuned = _for_miss_rate(films, bundle, goal.miss_rate)
    elif goal.max_raised:
        tuned = _for_share_raised(films, bundle, goal.max_raised)
    # Films that were picked for their finding say nothing of the rates to expect.
    picked = bool(goal.caveat) or sum(i.positive for i in images) > _MOST_UNPICKED * len(images)
    if tuned and picked:
        tuned = tuned.model_copy(update={"basis": f"{tuned.basis} {goal.caveat}".strip()})
    elif tuned:
        tuned = tuned.model_copy(update={"tuning": with_rates(films, tuned.tuning)})
        images = [
            replace(image, fate=fate(film, tuned.tuning, mode))
            for image, film in zip(images, films, strict=True)
        ]
    return SiteProfile(
        images=len(images),
        patients=len(set(patients)) if known else None,
        tuned=tuned,
        rates=None if picked else _site_rates(images, bundle, mode),
        reference=reference,
    )


def _site_rates(images: Sequence[SiteImage], bundle: Bundle, mode: Mode) -> SiteRates | None:
    by_device = defaultdict(list)
    for image in images:
        if image.fate:
            by_device[image.device].append(image.fate)
    if len(everything := list(chain(*by_device.values()))) < FEWEST_IMAGES:
        return None
    devices = {name: rates(own) for name, own in by_device.items() if len(own) >= FEWEST_IMAGES}
    return SiteRates(bundle=bundle.checksum, mode=mode, overall=rates(everything), devices=devices)


def _with_default(tuning: Tuning, thresholds: Thresholds) -> Tuning:
    return tuning.model_copy(update={"modes": {**tuning.modes, Mode.DEFAULT: thresholds}})


def _for_share_raised(films: Sequence[Film], bundle: Bundle, share: float) -> SiteTuning:
    tuning = bundle.manifest.tuning
    if not (thresholds := Ladder(films, tuning).raising_at_most(share)):
        raise DataError(
            f"too few images: {len(films)} cannot show that at most {share:.1%} are raised; "
            f"that takes at least {trials_needed(share, RAISED_CONFIDENCE)}"
        )
    basis = (
        f"With the rule router, the default mode raises at most {share:.1%} of films like these, with "
        f"{RAISED_CONFIDENCE:.0%} confidence. No labels were used, so this validates no miss rate: "
        "the more films at this site have the finding, the more of them are cleared."
    )
    return SiteTuning(bundle=bundle.checksum, basis=basis, tuning=_with_default(tuning, thresholds))


def _for_miss_rate(films: Sequence[Film], bundle: Bundle, rate: float) -> SiteTuning:
    patients = len({film.patient for film in films if film.positive})
    require_enough_positives(patients, rate)
    negatives = [film for film in films if not film.positive]
    if len(negatives) < FEWEST_NEGATIVES:
        raise DataError(
            f"too few negative images: {len(negatives)}, and thresholds need {FEWEST_NEGATIVES}"
        )

    def tolerable(missed: Sequence[Film]) -> bool:
        """Patients are independent and their films are not. One cleared film is a missed patient."""
        return (
            upper_bound(len({film.patient for film in missed}), patients, MISS_CONFIDENCE) <= rate
        )

    # The bundle's weights are kept, so that these labels change no film's rank.
    tuning = fit_modes(films, fit_probabilities(films, dict(bundle.manifest.tuning.weights)))
    ladder = Ladder(films, tuning)
    thresholds = ladder.missing_at_most(tolerable)
    basis = (
        f"With the rule router, the default mode accepts at most {rate:.1%} of positive patients "
        "as negative, with "
        f"{MISS_CONFIDENCE:.0%} confidence, from {patients} positive patients. It raised "
        f"{1 - sum(ladder.cleared(negatives, thresholds)) / len(negatives):.0%} of the negative films."
    )
    return SiteTuning(bundle=bundle.checksum, basis=basis, tuning=_with_default(tuning, thresholds))
