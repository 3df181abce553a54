"""A whole evaluation, as `evaluation.json` holds it. It names no patient."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from pipeline.base.errors import DataError
from pipeline.datasets.labels import caveat
from pipeline.evaluation.analysis import Analysis, ProtocolFigures, analyse, protocol_figures
from pipeline.evaluation.criteria import (
    URGENCY,
    CheckedCriterion,
    Criterion,
    Result,
    check,
    overall,
)
from pipeline.evaluation.observe import ROUTERS, Observation, Observations
from pipeline.evaluation.studies import one_for_each_study
from pipeline.evaluation.validation import (
    FindingValidation,
    UrgencyValidation,
    validate_finding,
    validate_urgency,
)
from pipeline.models.tuning import Mode


@dataclass(frozen=True)
class Occasion:
    """What the person who runs an evaluation states, and what is known only to the command."""

    site: str = ""
    profile: str = ""
    criteria: Sequence[Criterion] = ()
    warnings: Sequence[str] = ()
    identifiers: bool = False
    """List the misses and false alarms with their films."""


@dataclass(frozen=True)
class FindingFigures(FindingValidation):
    protocols: Mapping[str, ProtocolFigures]


@dataclass(frozen=True)
class Evaluation(Analysis):
    """The fields of `Analysis` are about the bundle's first finding, and empty without it."""

    subject: str
    date: str
    site: str
    profile: str
    bundle: str
    mode: Mode
    router: str
    """The one that is served, which all figures are of unless they name another."""
    images: int
    patients: int
    unit: str
    """What `findings` and `urgency` count: "films", or "studies" if the labels are the studies'."""
    findings: Mapping[str, FindingFigures]
    urgency: UrgencyValidation | None
    criteria: Sequence[CheckedCriterion]
    criteria_result: Result | None
    warnings: Sequence[str]
    left_out: Mapping[str, int]
    model_faults: Mapping[str, int]
    caveat: str
    format: int = 1


def units(observations: Observations, key: str) -> list[Observation]:
    films = observations.of(key)
    return one_for_each_study(films) if _by_study(observations) else films


def summarise(observations: Observations, subject: str, occasion: Occasion) -> Evaluation:
    if not (films := observations.judged):
        raise DataError(f"no image could be judged. {' '.join(observations.left_out)}")
    setup, by_study = films[0].setup, _by_study(observations)
    first, router = analyse(observations.of(setup.first.key)), ROUTERS[setup.router]
    wanted, findings = "by_study" if by_study else "all_comers", {}
    for key, chosen in setup.findings.items():
        if own := observations.of(key):
            protocols = (
                first.protocols if key == setup.first.key else protocol_figures(own, [wanted])
            )
            validation = validate_finding(
                units(observations, key),
                chosen.finding.code.meaning,
                chosen.urgency,
                setup.mode,
                protocols[wanted].systems[router]["auroc"],
            )
            findings[key] = FindingFigures(**vars(validation), protocols=protocols)
    urgency = validate_urgency(films, by_study=by_study)
    criteria = [check(each, {**findings, URGENCY: urgency}) for each in occasion.criteria]
    unscored = ", ".join(key for key in setup.findings if key not in findings)
    return Evaluation(
        **vars(first),
        subject=subject,
        date=datetime.now().astimezone().date().isoformat(),
        site=occasion.site,
        profile=occasion.profile,
        bundle=", ".join(dict.fromkeys(film.setup.bundle for film in films)),
        mode=setup.mode,
        router=router,
        images=len(films),
        patients=len({film.example.patient for film in films}),
        unit="studies" if by_study else "films",
        findings=findings,
        urgency=urgency,
        criteria=criteria,
        criteria_result=overall(criteria),
        warnings=[
            *occasion.warnings,
            *([f"Served, but not scored for lack of labels: {unscored}."] if unscored else []),
        ],
        left_out=dict(observations.left_out),
        model_faults=dict(
            Counter(fault for film in films for o in film.findings.values() for fault in o.faults)
        ),
        caveat=caveat(film.example for film in films),
    )


def _by_study(observations: Observations) -> bool:
    return all(film.example.study for film in observations.judged)
