"""Gathering a site's images for calibration, from files or from a node's ledger."""

from collections.abc import Sequence
from pathlib import Path

from node.config.sections import Config
from node.ledger.database import existing_ledger
from node.ledger.seen_images import seen_images
from node.storage.spool import Spool
from pipeline.base.progress import Track
from pipeline.calibration.site_calibration import require_enough_positives
from pipeline.calibration.site_images import Known, SiteImages, measure_site, read_patients
from pipeline.datasets.labels import Example, positive_patients
from pipeline.datasets.splits import stated_split
from pipeline.ingest.sources import find_files
from pipeline.triage import Pipeline


def unlabelled_files(paths: Sequence[Path], patients: Path | None) -> dict[Path, Known]:
    files = list(find_files(paths))
    return dict.fromkeys(files, Known()) | (read_patients(patients, files) if patients else {})


def labelled_files(examples: Sequence[Example], miss_rate: float) -> dict[Path, Known]:
    examples = split.calibration if (split := stated_split(examples)) else examples
    require_enough_positives(positive_patients(examples), miss_rate)
    return {e.path: Known(e.patient, e.truth, e.device) for e in examples}


def from_ledger(
    pipeline: Pipeline, config: Config, track: Track, since: float, *, with_scores: bool
) -> SiteImages:
    """A reference needs no pixels. Thresholds need every network's score, and so the images."""
    ledger = existing_ledger(data_dir := config.node.data_dir, config.cluster)
    seen = seen_images(
        ledger, pipeline.calibration.reference.size, pipeline.calibration.name, since
    )
    ledger.dispose()
    if not with_scores:
        return SiteImages(list(seen.values()))
    files = {
        Spool(data_dir).image(case): Known(image.patient, device=image.device)
        for case, image in seen.items()
    }
    return measure_site(pipeline, files, track, with_scores=True)
