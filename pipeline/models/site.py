"""A site profile: one hospital's reference and, if it tuned them, its thresholds."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

from pipeline.errors import BundleError
from pipeline.models.bundle import Bundle
from pipeline.models.stored import read_stored
from pipeline.models.tuning import Mode, Rates, Tuning
from pipeline.settings import Strict
from pipeline.signals.distance import Reference


class SiteTuning(Strict):
    bundle: str
    """The checksum of the bundle whose networks these numbers fit."""
    basis: str
    """What the numbers promise, in words."""
    tuning: Tuning


class SiteRates(Strict):
    bundle: str
    mode: Mode
    overall: Rates
    devices: Mapping[str, Rates]
    """A ward's portable sees more of the finding than a clinic's room does."""


class SiteProfile(Strict):
    format: int = 1
    images: int
    patients: int | None
    tuned: SiteTuning | None = None
    rates: SiteRates | None = None
    reference: Reference


def read_site(path: Path) -> SiteProfile:
    return read_stored(path, SiteProfile, "a site profile")


def open_site(path: Path, bundle: Bundle) -> SiteProfile:
    site = read_site(path)
    if site.tuned and site.tuned.bundle != bundle.checksum:
        raise BundleError(
            f"{path}: its thresholds are for the bundle {site.tuned.bundle[:12]}, not "
            f"{bundle.checksum[:12]}. Run atcxr calibrate again, or keep only its reference "
            "with atcxr calibrate --reference-of"
        )
    return site


def calibration_name(bundle: Bundle, site: SiteProfile | None, mode: Mode) -> str:
    """Names the thresholds, and after them the reference if it is a site's."""
    tuned = site.tuned.tuning.model_dump_json() if site and site.tuned else ""
    parts = [f"{bundle.checksum} {mode} {tuned}", *([repr(site.reference.mean)] if site else [])]
    return "".join(hashlib.sha256(part.encode()).hexdigest()[:8] for part in parts)
