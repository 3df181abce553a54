"""Everything that one run of the pipeline produced."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime

import numpy as np
from numpy.typing import NDArray

from pipeline.explain.lwi import Whiteness
from pipeline.ingest.radiograph import Radiograph
from pipeline.models.manifest import Finding
from pipeline.models.tuning import Mode, Thresholds
from pipeline.routing.evidence import Familiarity, Opinion
from pipeline.routing.loop import Decision
from pipeline.signals.classifier import Reading
from pipeline.verdict import Verdict


@dataclass(frozen=True)
class Setup:
    """What stays the same from case to case."""

    finding: Finding
    bundle: str
    networks: Mapping[str, str]
    """The checksum of each network's file."""
    prevalence: float
    site_calibrated: bool
    mode: Mode
    thresholds: Thresholds
    distance_threshold: float
    distance_cap: float | None
    router: str = "rules"
    cost_weight: float | None = None
    language_models: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Screened:
    stopped: Verdict | None
    """None if the image is to be judged."""
    radiograph: Radiograph | None = None
    view_score: float | None = None


@dataclass(frozen=True)
class Signals:
    radiomics: Mapping[str, float]
    distance: float
    familiarity: Familiarity
    reading: Reading
    vlm: Callable[[], Opinion] | None = None
    """Asks once, however often it is called."""


@dataclass(frozen=True, eq=False)
class Explanation:
    heat_map: NDArray[np.float32] | None = None
    """Grad-CAM in [0, 1], with the shape of the radiograph's canvas."""
    whiteness: Whiteness = field(default_factory=Whiteness)
    missing: tuple[str, ...] = ()
    """What should be here and is not, and why."""
    in_full: bool = False

    @property
    def lwi(self) -> float | None:
        return self.whiteness.lwi


@dataclass(frozen=True)
class Findings:
    """The stages' outputs, as far as the image got."""

    verdict: Verdict
    radiograph: Radiograph | None = None
    view_score: float | None = None
    signals: Signals | None = None
    decision: Decision | None = None
    answer_entropy: float | None = None
    explanation: Explanation = field(default_factory=Explanation)


@dataclass(frozen=True)
class Case:
    id: str
    setup: Setup
    findings: Findings
    started: datetime
    seconds: float

    @property
    def verdict(self) -> Verdict:
        return self.findings.verdict

    @property
    def out_of_distribution(self) -> bool | None:
        signals = self.findings.signals
        return signals.familiarity is not Familiarity.IN_DISTRIBUTION if signals else None
