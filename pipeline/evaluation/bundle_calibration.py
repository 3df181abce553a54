"""Calibrating the very ONNX files that will be served."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pipeline.errors import DataError
from pipeline.evaluation.labels import Example
from pipeline.evaluation.operating_points import Film, fit_modes, fit_probabilities
from pipeline.evaluation.rates import with_rates
from pipeline.ingest.sources import read_radiograph
from pipeline.models.manifest import Member
from pipeline.models.tuning import Tuning
from pipeline.progress import Track
from pipeline.routing.evidence import Familiarity
from pipeline.signals.classifier import Classifier, Reading, Scores
from pipeline.signals.distance import Features, Reference
from pipeline.signals.radiomics import radiomics_features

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
            Familiarity.at(reference.distance(s.radiomics), reference.threshold),
            s.example.patient,
            s.example.positive,
        )
        for s in scored
    ]


def tune(films: Sequence[Film], *, paper_thresholds: bool = False) -> Tuning:
    tuning = fit_probabilities(films)
    return with_rates(films, tuning if paper_thresholds else fit_modes(films, tuning))
