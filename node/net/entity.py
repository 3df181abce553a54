"""Deliberate settings for every DICOM connection. pynetdicom's defaults suit no hospital."""

from pydicom.uid import UID
from pynetdicom import AE, sop_class

from pipeline.base import product

MAX_PDU_BYTES = 256 * 2**10  # pynetdicom holds several copies of a PDU, for each sender
VERIFICATION: UID = sop_class.Verification  # type: ignore[attr-defined]
STUDY_ROOT_FIND: UID = sop_class.StudyRootQueryRetrieveInformationModelFind  # type: ignore[attr-defined]
STUDY_ROOT_MOVE: UID = sop_class.StudyRootQueryRetrieveInformationModelMove  # type: ignore[attr-defined]
STUDY_ROOT_GET: UID = sop_class.StudyRootQueryRetrieveInformationModelGet  # type: ignore[attr-defined]


def application_entity(ae_title: str, timeout: float) -> AE:
    entity = AE(ae_title)
    entity.implementation_version_name = f"ATCXR_{product.VERSION}"
    entity.maximum_pdu_size = MAX_PDU_BYTES
    entity.connection_timeout = entity.acse_timeout = timeout
    entity.dimse_timeout = entity.network_timeout = timeout
    return entity
