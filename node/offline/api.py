"""Triage from Python. `atcxr` exports what is here."""

import os
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset

from pipeline.base.settings import from_arguments
from pipeline.base.verdict import Outcome
from pipeline.ingest.sources import ImageLike
from pipeline.results.run import Run
from pipeline.results.trace import trace
from pipeline.triage import Pipeline
from pipeline.triage_settings import TriageSettings


@dataclass(frozen=True, eq=False)
class Result:
    """What triage made of one image."""

    outcome: Outcome
    """Compares equal to its name in lower case, such as "positive"."""
    label: bool | None
    """For an abstain, this is only a suggestion."""
    probability: float | None
    out_of_distribution: bool | None
    lwi: float | None
    reason: str
    heat_map: NDArray[np.float32] | None = field(repr=False)
    """Grad-CAM in [0, 1], with the image's shape."""
    trace: dict[str, Any] = field(repr=False)


def triage(
    image: ImageLike,
    *,
    bundle: str | os.PathLike[str] | None = None,
    site: str | os.PathLike[str] | None = None,
    mode: str = "default",
    router: str = "rules",
    explain: bool = False,
) -> Result:
    """Triage a DICOM, PNG or JPEG file, a pydicom dataset, or an array with bone bright.

    An image that cannot be read is not assessed, and the reason says why. A wrong bundle, site
    profile or mode raises `AtcxrError`. The models load on the first call and then stay loaded.
    `explain` asks for explanations whatever the outcome. `router` is "rules" or "learned".
    """
    if not isinstance(image, str | os.PathLike | Dataset | np.ndarray):
        raise TypeError(
            f"expected a path, a pydicom Dataset or an array, not {type(image).__name__}"
        )
    settings = from_arguments(
        TriageSettings, bundle=bundle, site=site, mode=mode, router=router, all_findings=True
    )
    # A profile or bundle that was rewritten under the same name must not be served from memory.
    changed = [
        path.stat().st_mtime_ns
        for path in (settings.bundle, settings.site)
        if path and path.exists()
    ]
    case = _pipeline(settings.model_dump_json(), tuple(changed)).run_or_report(
        image, explain=explain
    )
    verdict, findings = case.first_verdict, case
    return Result(
        outcome=verdict.outcome,
        label=verdict.label,
        probability=verdict.probability,
        out_of_distribution=case.out_of_distribution,
        lwi=findings.explanation.lwi,
        reason=verdict.reason,
        heat_map=_at_full_size(findings),
        trace=trace(case),
    )


def _at_full_size(findings: Run) -> NDArray[np.float32] | None:
    heat = findings.explanation.heat_maps.get("edema")
    if heat is None or not findings.radiograph:
        return None
    return np.asarray(cv2.resize(heat, findings.radiograph.pixels.shape[::-1]), np.float32)


@lru_cache(maxsize=2)
def _pipeline(settings: str, _changed: tuple[int, ...]) -> Pipeline:
    return Pipeline(TriageSettings.model_validate_json(settings))
