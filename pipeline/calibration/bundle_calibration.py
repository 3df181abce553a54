"""Calibrating the very ONNX files that will be served."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pipeline.base.errors import DataError
from pipeline.base.progress import Track
from pipeline.calibration.operating_points import Film, fit_modes, fit_probabilities
from pipeline.calibration.rates import with_rates
from pipeline.datasets.labels import Example
from pipeline.ingest.sources import read_radiograph
from pipeline.models.manifest import Backbone as Member
from pipeline.models.reference import Features, Reference
from pipeline.models.tuning import Tuning
from pipeline.routing.evidence import Distribution
from pipeline.signals.classifier import Classifier
from pipeline.signals.radiomics import radiomics_features
from pipeline.signals.reading import Reading
from pipeline.signals.scores import Scores

FEWEST_OF_EACH = 2


@dataclass(frozen=True)
class Scored:
    example: Example
    scores: Scores
    radiomics: Features
    auxiliary: Mapping[str, float]


def require_both_classes(examples: Sequence[Example], what: str) -> None:
    positives = sum(example.positive for example in examples)
    if min(positives, len(examples) - positives) < FEWEST_OF_EACH:
        raise DataError(
            f"the {what} has {positives} positive and {len(examples) - positives} negative "
            f"images, and needs at least {FEWEST_OF_EACH} of each"
        )


def score(
    folder: Path, members: Sequence[Member], size: int, examples: Sequence[Example], track: Track
) -> list[Scored]:
    classifiers = [Classifier(folder, member) for member in members]
    scored = []
    for example in track(examples, "Calibrating"):
        radiograph = read_radiograph(example.path)
        features = radiomics_features(radiograph.square(size))
        reading = Reading(classifiers, radiograph)
        scored.append(Scored(example, reading.scores(), features, reading.auxiliary()))
    return scored


def as_films(scored: Sequence[Scored], reference: Reference) -> list[Film]:
    return [
        Film(
            s.scores,
            Distribution.at(reference.distance(s.radiomics), reference.threshold),
            s.example.patient,
            s.example.positive,
        )
        for s in scored
    ]


def tune(films: Sequence[Film], *, paper_thresholds: bool = False) -> Tuning:
    tuning = fit_probabilities(films)
    return with_rates(films, tuning if paper_thresholds else fit_modes(films, tuning))
