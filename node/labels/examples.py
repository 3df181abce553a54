"""A node's own cases as labelled examples: by accession number, or as readers reviewed them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import sqlalchemy as sa
from pydicom import Dataset

from node.ledger.kept_images import KeptImage, kept_images
from node.ledger.reviews import reviewed_cases
from node.storage.spool import Spool
from pipeline.base.errors import DataError
from pipeline.base.verdict import Outcome
from pipeline.datasets.labels import Example, patient_key, read_study_labels
from pipeline.datasets.tables import Row
from pipeline.ingest.header import age_in_years, header_text
from pipeline.ingest.sources import source_header
from pipeline.models.manifest import Finding


@dataclass
class CaseExamples:
    examples: list[Example] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)


def by_accession(
    ledger: sa.Engine, spool: Spool, table: Path, findings: Sequence[Finding], *, skip_missing: bool
) -> CaseExamples:
    alike = defaultdict(list)
    for image in kept_images(ledger):
        alike[patient_key(image.accession)].append(image)
    found, missing, labels = CaseExamples(), [], read_study_labels(table, findings)
    said: dict[str, Example] = {}
    for row, label in labels:
        if not (images := _study(row, alike[patient_key(row.cells["accession"])])):
            missing.append(row)
        elif (study := images[0].case_id) in said:
            if (said[study].truth, said[study].split) != (label.truth, label.split):
                raise DataError(f"{row.where}: an earlier row says otherwise of the same study")
        else:
            said[study] = label
            judged = [image for image in images if image.outcome != Outcome.SKIPPED]
            found.left_out["studies whose images were all skipped"] += not judged
            found.examples += [
                _described(replace(label, study=judged[0].case_id), spool, image)
                for image in judged
            ]
    if missing and not (skip_missing and found.examples):
        raise DataError(
            f"{missing[0].where}: the node holds no finished image of this accession number "
            f"({len(missing)} of {len(labels)} rows have none). Run atcxr backfill --accessions "
            "with this table, or pass --skip-missing to use only the studies that are there"
        )
    found.left_out["rows with no image"] = len(missing)
    return _ordered(found, "no study of the table has an image to judge")


def _study(row: Row, alike: list[KeptImage]) -> list[KeptImage]:
    """A spreadsheet drops leading zeros, and never adds any."""
    number, patient = row.cells["accession"], patient_key(row.cells.get("patient", ""))
    exact = [image for image in alike if image.accession.casefold() == number.casefold()]
    found = exact if exact or number.startswith("0") else alike
    images = [
        i for i in found if not (patient and i.patient_id) or patient_key(i.patient_id) == patient
    ]
    if found and not images:
        raise DataError(
            f"{row.where}: the study with this accession number is another patient's; "
            "give the PACS's patient ID, or remove that column"
        )
    if len({(image.accession, image.patient_id) for image in images}) > 1:
        raise DataError(
            f"{row.where}: the accession number fits more than one patient or study; "
            "give it in full, and add a patient column"
        )
    return images


def from_reviews(ledger: sa.Engine, spool: Spool, findings: Sequence[Finding]) -> CaseExamples:
    found = CaseExamples()
    for case in reviewed_cases(ledger):
        if case.usable:
            label = Example(Path(), "", {findings[0].key: bool(case.review.label)}, reviewed=True)
            image = KeptImage(
                case.case_id, case.accession, case.patient_id, case.device, case.outcome
            )
            found.examples.append(_described(label, spool, image))
        else:
            found.left_out[
                "reviews with no label, or whose image is replaced, deleted or not assessed"
            ] += 1
    return _ordered(found, "no usable review was made on the console's Review page")


def _described(label: Example, spool: Spool, image: KeptImage) -> Example:
    path = spool.image(image.case_id)
    header = source_header(path) or Dataset()
    age = age_in_years(header)
    return replace(
        label,
        path=path,
        patient=image.patient_id or label.patient or label.study or image.case_id,
        device=image.device,
        assessed=image.outcome != Outcome.NOT_ASSESSED,
        view=label.view or header_text(header, "ViewPosition").upper()[:16],
        sex=label.sex or header_text(header, "PatientSex")[:1].upper(),
        age=label.age or (None if age is None else int(age)),
    )


def _ordered(found: CaseExamples, complaint: str) -> CaseExamples:
    if not found.examples:
        reasons = "".join(f"; left out {n} {why}" for why, n in (+found.left_out).items())
        raise DataError(f"{complaint}{reasons}")
    return CaseExamples(sorted(found.examples, key=lambda example: example.path), +found.left_out)
