"""Deliberate settings for every DICOM connection. pynetdicom's defaults suit no hospital."""

from pydicom.uid import UID
from pynetdicom import AE

from pipeline.base import product

MAX_PDU_BYTES = 256 * 2**10  # pynetdicom holds several copies of a PDU, for each sender
VERIFICATION = UID("1.2.840.10008.1.1")
STUDY_ROOT_FIND = UID("1.2.840.10008.5.1.4.1.2.2.1")
STUDY_ROOT_MOVE = UID("1.2.840.10008.5.1.4.1.2.2.2")
STUDY_ROOT_GET = UID("1.2.840.10008.5.1.4.1.2.2.3")


def application_entity(ae_title: str, timeout: float) -> AE:
    entity = AE(ae_title)
    entity.implementation_version_name = f"ATCXR_{product.VERSION}"
    entity.maximum_pdu_size = MAX_PDU_BYTES
    entity.connection_timeout = entity.acse_timeout = timeout
    entity.dimse_timeout = entity.network_timeout = timeout
    return entity
