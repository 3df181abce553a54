"""What the containers have returned. It has one slot for each, so it cannot grow."""

from collections.abc import Mapping
from dataclasses import dataclass, fields

from pipeline.base.verdict import Verdict


@dataclass(frozen=True)
class Lungs:
    """Sides are the patient's, with the film hung the usual way."""

    problem: str | None = None
    lwi: float | None = None
    """None if the site has switched the index off."""
    share: float = 0
    larger: str = ""
    whiter: str = ""


@dataclass(frozen=True)
class Place:
    side: str | None
    """None if the heat map lies outside the lungs."""
    zone: str = ""


@dataclass(frozen=True)
class OtherFinding:
    """One that the networks learned alongside the bundle's findings, with no thresholds of its own."""

    suggested: bool
    auroc: float


@dataclass(frozen=True)
class VlmAnswer:
    words: str = ""
    fault: str | None = None


@dataclass(frozen=True)
class Memory:
    classification: Verdict | None = None
    other_findings: Mapping[str, Verdict | OtherFinding] | None = None
    """By label: the bundle's further findings, and what else the networks are useful at."""
    segmentation: Lungs | None = None
    grounding: Place | None = None
    vqa: VlmAnswer | None = None
    report: str | None = None

    def has(self, container: str) -> bool:
        return getattr(self, container) is not None


CONTAINERS = tuple(field.name for field in fields(Memory))
