"""What a user can choose about the pipeline."""

from pydantic import Field

from pipeline.ingest.eligibility_rules import EligibilityRules
from pipeline.models.tuning import Mode
from pipeline.settings import LocalPath, Strict


class TriageSettings(Strict):
    bundle: LocalPath | None = None
    """A bundle's folder. The shipped bundle is the default."""
    site: LocalPath | None = None
    """A site profile from `atcxr calibrate`."""
    mode: Mode = Mode.DEFAULT
    """The operating point: "default", "sensitive" or "conservative"."""
    max_distance_multiple: float = Field(default=3.0, ge=1)
    """With a site profile, no label is accepted beyond this multiple of its distance threshold."""
    threads: int = Field(default=1, ge=1, le=64)
    """Threads for each network pass."""
    eligibility: EligibilityRules = EligibilityRules()
