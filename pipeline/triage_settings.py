"""What a user can choose about the pipeline."""

from importlib.util import find_spec
from typing import Literal

from pydantic import Field

from pipeline.errors import SettingsError
from pipeline.ingest.eligibility_rules import EligibilityRules
from pipeline.models.bundle import open_bundle
from pipeline.models.site import open_site
from pipeline.models.tuning import Mode
from pipeline.settings import LocalPath, Strict


class ExplainSettings(Strict):
    lungs_model: LocalPath | None = None
    """An ONNX lung segmenter to use instead of the bundle's."""
    devices_model: LocalPath | None = None
    """An ONNX device segmenter to use instead of the bundle's."""
    ribs_model: LocalPath | None = None
    """An ONNX rib segmenter to use instead of the ridge filter."""
    lama_model: LocalPath | None = None
    """LaMa as ONNX, to fill in devices instead of OpenCV's inpainting."""


class TriageSettings(Strict):
    bundle: LocalPath | None = None
    """A bundle's folder. The shipped bundle is the default."""
    site: LocalPath | None = None
    """A site profile from `atcxr calibrate`."""
    mode: Mode = Mode.DEFAULT
    """The operating point: "default", "sensitive" or "conservative"."""
    max_distance_multiple: float = Field(default=3.0, ge=1)
    """With a site profile, no label is accepted beyond this multiple of its distance threshold."""
    radiomics_engine: Literal["numba", "pyradiomics"] = "numba"
    """Both give the same features. PyRadiomics is slower, and is installed separately."""
    threads: int = Field(default=1, ge=1, le=64)
    """Threads for each network pass."""
    explain: ExplainSettings = ExplainSettings()
    eligibility: EligibilityRules = EligibilityRules()


def check_files(settings: TriageSettings) -> None:
    """Raise what building a pipeline would, as far as that shows without loading a network."""
    bundle = open_bundle(settings.bundle)
    if settings.site:
        open_site(settings.site, bundle)
    for key, file in settings.explain:
        if file and not file.is_file():
            raise SettingsError(f"triage.explain.{key}: {file} is not a file")
    if settings.radiomics_engine == "pyradiomics" and not find_spec("radiomics"):
        raise SettingsError("triage.radiomics_engine: pyradiomics is not installed")
