"""A site's images, reduced to what calibration needs of them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pydicom import Dataset

from pipeline.base.progress import Track
from pipeline.calibration.rates import Fate
from pipeline.datasets.labels import IMAGE_HEADINGS, PATIENT_HEADINGS, ImageFolder, patient_key
from pipeline.datasets.tables import read_table
from pipeline.ingest.header import device_name, header_text
from pipeline.ingest.sources import source_header
from pipeline.models.reference import Features
from pipeline.signals.scores import Scores
from pipeline.triage import Pipeline


@dataclass(frozen=True)
class SiteImage:
    radiomics: Features
    patient: str = ""
    """Empty if it is not known."""
    scores: Scores | None = None
    positive: bool = False
    device: str = ""
    fate: Fate | None = None
    """With the bundle's own thresholds."""


@dataclass
class SiteImages:
    usable: list[SiteImage] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)


@dataclass(frozen=True)
class Known:
    patient: str = ""
    positive: bool = False
    device: str = ""


def read_patients(table: Path, files: Sequence[Path]) -> dict[Path, Known]:
    """Rows for images that are not among `files` are ignored."""
    folder = ImageFolder(files)
    rows = read_table(
        table, {"image": IMAGE_HEADINGS, "patient": PATIENT_HEADINGS}, ("image", "patient")
    )
    return {
        path: Known(patient_key(row.cells["patient"])) for row in rows if (path := folder.find(row))
    }


def measure_site(
    pipeline: Pipeline, files: Mapping[Path, Known], track: Track, *, with_scores: bool
) -> SiteImages:
    """Only the films that triage would judge, each once: nothing else belongs in a reference."""
    images, seen = SiteImages(), set()
    for file in track(list(files), "Measuring"):
        findings = pipeline.examine(file)
        if not (findings.signals and findings.radiograph):
            images.left_out[findings.first_verdict.reason] += 1
        elif findings.radiograph.digest in seen:
            images.left_out["It is a copy of another image."] += 1
        else:
            seen.add(findings.radiograph.digest)
            scores = findings.signals.reading.scores() if with_scores else None
            known, header = files[file], source_header(file) or Dataset()
            images.usable.append(
                SiteImage(
                    findings.signals.radiomics,
                    known.patient or header_text(header, "PatientID"),
                    scores,
                    known.positive,
                    known.device or device_name(header),
                    (findings.first_verdict.outcome, findings.first_verdict.probability or 0),
                )
            )
    return images
