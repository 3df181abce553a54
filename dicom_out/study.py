"""Filing a result under its source's patient and study.

highdicom refuses much of what modalities send. So each object is built against a clean stand-in,
and the source's own patient and study attributes are then copied over it, byte for byte: a PACS
splits or quarantines a study over any difference.
"""

import copy
import uuid
from contextlib import suppress

from pydicom import DataElement, Dataset, FileMetaDataset, config, uid
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import RawDataElement
from pydicom.tag import Tag

from pipeline.ingest.eligibility import RADIOGRAPH_CLASSES
from pipeline.ingest.header import header_text

# Type 2: written empty when the source lacks them.
ALWAYS_COPIED = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex"),
    *("StudyDate", "StudyTime", "StudyID", "AccessionNumber", "ReferringPhysicianName"),
)
COPIED_IF_PRESENT = (
    *("SpecificCharacterSet", "TimezoneOffsetFromUTC"),
    *("IssuerOfPatientID", "IssuerOfPatientIDQualifiersSequence", "TypeOfPatientID"),
    *("OtherPatientIDsSequence", "PatientBirthTime", "PatientAge", "PatientSize", "PatientWeight"),
    *("IssuerOfAccessionNumberSequence", "StudyDescription", "AdmissionID"),
)


def new_uid() -> str:
    return uid.generate_uid(prefix=None)


def derived_uid(*parts: str) -> str:
    """The same UID for the same parts (PS3.5 B.2)."""
    return f"2.25.{uuid.uuid5(uuid.NAMESPACE_OID, '|'.join(parts)).int}"


def stand_in(source: Dataset, uid_seed: str) -> Dataset:
    """An image header with the source's UIDs and nothing that highdicom can object to."""
    image = Dataset()
    image.file_meta = FileMetaDataset()
    image.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    for keyword in ALWAYS_COPIED:
        setattr(image, keyword, None)
    sop_class = header_text(source, "SOPClassUID")
    image.SOPClassUID = (
        sop_class if sop_class in RADIOGRAPH_CLASSES else uid.SecondaryCaptureImageStorage
    )
    for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID"):
        value = header_text(source, keyword) or derived_uid(uid_seed, keyword)
        image.add(DataElement(keyword, "UI", value, validation_mode=config.IGNORE))
    for keyword in ("Rows", "Columns"):
        text = header_text(source, keyword)
        setattr(image, keyword, int(text) if text.isdigit() else 0)
    return image


def identity(source: Dataset) -> list[str]:
    """Whose image it is, and which one."""
    uids = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID")
    # Reading decodes an element in place, and the bytes of the original are still to be copied.
    source = Dataset(dict(source.items()))
    return [header_text(source, keyword) for keyword in (*uids, *ALWAYS_COPIED, *COPIED_IF_PRESENT)]


def copy_patient_and_study(source: Dataset, result: Dataset) -> None:
    for keyword in (*ALWAYS_COPIED, *COPIED_IF_PRESENT):
        if keyword in source:
            with suppress(Exception):  # an element too broken to parse must not cost the report
                result.add(_exact_copy(source, keyword))


def _exact_copy(source: Dataset, keyword: str) -> DataElement:
    element, vr = source.get_item(keyword), dictionary_VR(keyword)
    if isinstance(element, RawDataElement) and vr in ("PN", "LO", "SH") and element.value:
        # Decoding would alter text that is not in the character set that its header names.
        return DataElement(Tag(keyword), vr, element.value, validation_mode=config.IGNORE)
    return copy.deepcopy(source[keyword])
