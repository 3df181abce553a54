"""A sender that stands in for an X-ray room."""

from pydicom import Dataset, FileMetaDataset, uid
from pynetdicom import build_context, evt

from dicom_out.study import ALWAYS_COPIED, new_uid
from node.net.entity import application_entity
from node.net.hardening import harden
from pipeline.base.errors import ImageError
from pipeline.ingest.radiograph import Grey


def wrap_as_dx(pixels: Grey, **attributes: object) -> Dataset:
    """Pixels as a Digital X-Ray image of a new study. The header claims no body part or view."""
    image = Dataset()
    image.file_meta = FileMetaDataset()
    image.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    image.SOPClassUID = uid.DigitalXRayImageStorageForPresentation
    image.StudyInstanceUID, image.SeriesInstanceUID = new_uid(), new_uid()
    for keyword in ALWAYS_COPIED:
        setattr(image, keyword, None)
    image.PatientName, image.PatientID = "DEMO^PICTURE", "DEMO"
    image.Modality, image.PresentationIntentType = "DX", "FOR PRESENTATION"
    image.set_pixel_data(pixels, "MONOCHROME2", 8)
    image.WindowCenter, image.WindowWidth = 128, 256
    image.update(attributes)  # type: ignore[arg-type]
    return image


def push(image: Dataset, port: int, called: str = "ATCXR", calling: str = "MODALITY") -> int | None:
    """C-STORE to loopback, in the image's own transfer syntax. None means no answer."""
    if not (image.get("SOPClassUID") and image.get("SOPInstanceUID")):
        raise ImageError("the file has no SOP Class UID or SOP Instance UID, so it cannot be sent")
    context = build_context(image.SOPClassUID, image.file_meta.TransferSyntaxUID)
    association = application_entity(calling, 60).associate(
        "127.0.0.1", port, [context], called, evt_handlers=[(evt.EVT_CONN_OPEN, harden)]
    )
    if not association.is_established:
        return None
    try:
        status: int | None = association.send_c_store(image).get("Status")
    except ValueError as error:
        raise ImageError("the file cannot be encoded, so it cannot be sent") from error
    finally:
        association.release()
    return status
