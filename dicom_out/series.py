"""What all our objects carry: their maker, their series, and the tags that a worklist can hook."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

import highdicom
from pydicom import Dataset

from dicom_out import codes
from dicom_out.options import Kind, ResultOptions
from dicom_out.priority import tag_priority
from dicom_out.study import copy_patient_and_study, derived_uid, new_uid
from pipeline.base import product
from pipeline.ingest.header import header_zone
from pipeline.results.captions import headline
from pipeline.results.run import Run


@dataclass(frozen=True)
class Subject:
    """What an object is about."""

    case: Run
    source: Dataset
    stand_in: Dataset
    options: ResultOptions
    predecessor: Dataset | None = None
    """The report that this case's report replaces."""

    @property
    def prefix(self) -> str:
        return self.options.prefix(self.case.lead.outcome) or headline(self.case)


def series_arguments(subject: Subject, kind: Kind) -> dict[str, Any]:
    return {
        "series_instance_uid": new_uid(),
        "series_number": subject.options.first_series_number + list(Kind).index(kind),
        "sop_instance_uid": new_uid(),
        "instance_number": 1,
        "manufacturer": product.NAME,
        "manufacturer_model_name": product.NAME,
        "software_versions": [product.VERSION, subject.case.setup.bundle[-64:]],
        "series_description": f"{subject.prefix} ({kind})",
    }


def observer() -> highdicom.sr.ObserverContext:
    device = highdicom.sr.DeviceObserverIdentifyingAttributes(
        derived_uid(product.NAME), product.NAME
    )
    return highdicom.sr.ObserverContext(
        highdicom.sr.CodedConcept("121007", "DCM", "Device"), device
    )


def finish(result: Dataset, subject: Subject) -> Dataset:
    copy_patient_and_study(subject.source, result)
    now = datetime.now(
        header_zone(subject.source)
    )  # its offset is copied, and governs our times too
    for stem in ("Series", "Content", "InstanceCreation"):
        setattr(result, f"{stem}Date", now.strftime("%Y%m%d"))
        setattr(result, f"{stem}Time", now.strftime("%H%M%S"))
    tag_priority(result, subject.case.lead.outcome)
    scheme = Dataset()
    scheme.CodingSchemeDesignator = codes.PRIVATE_SCHEME
    scheme.CodingSchemeName = product.NAME
    result.CodingSchemeIdentificationSequence = [scheme]
    return result
