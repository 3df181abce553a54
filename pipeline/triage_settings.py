"""What a user can choose about the pipeline."""

from importlib.util import find_spec
from typing import Literal, Self

from pydantic import Field, model_validator

from pipeline.errors import SettingsError
from pipeline.ingest.eligibility_rules import EligibilityRules
from pipeline.language.endpoints import LlmSettings, VlmSettings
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
    router: Literal["rules", "llm", "learned"] = "rules"
    """What chooses the tools: "rules", "llm" or "learned". None can pass the guardrail."""
    cost_weight: float = Field(default=0.1, ge=0, le=100)
    """What the learned router would give in balanced accuracy to save running everything. From 0.003 to 3."""
    max_distance_multiple: float = Field(default=3.0, ge=1)
    """With a site profile, no label is accepted beyond this multiple of its distance threshold."""
    radiomics_engine: Literal["numba", "pyradiomics"] = "numba"
    """Both give the same features. PyRadiomics is slower, and is installed separately."""
    provider: Literal["cpu", "cuda", "openvino"] = "cpu"
    """ONNX Runtime's provider: "cpu", "cuda" or "openvino". One that is missing stops the start."""
    threads: int = Field(default=1, ge=1, le=64)
    """Threads for each network pass."""
    explain: ExplainSettings = ExplainSettings()
    eligibility: EligibilityRules = EligibilityRules()
    llm: LlmSettings | None = None
    vlm: VlmSettings | None = None

    @model_validator(mode="after")
    def _has_its_model(self) -> Self:
        if self.router == "llm" and not self.llm:
            raise ValueError('the router "llm" needs a config with a [triage.llm] section')
        return self

    def for_past_studies(self) -> Self:
        return self.model_copy(update={"eligibility": self.eligibility.for_past_studies()})


def check_files(settings: TriageSettings) -> None:
    """Raise what building a pipeline would, as far as that shows without the networks."""
    bundle = open_bundle(settings.bundle)
    if settings.site:
        open_site(settings.site, bundle)
    if settings.provider != "cpu":
        from pipeline.models.runtime import Network, Runtime

        Network(bundle.folder / bundle.manifest.gate.file, Runtime(settings.provider))
    if settings.router == "learned":
        bundle.require_controllers()
    for endpoint in filter(None, (settings.llm, settings.vlm)):
        endpoint.key()
    for key, file in settings.explain:
        if file and not file.is_file():
            raise SettingsError(f"triage.explain.{key}: {file} is not a file")
    if settings.radiomics_engine == "pyradiomics" and not find_spec("radiomics"):
        raise SettingsError("triage.radiomics_engine: pyradiomics is not installed")
