"""DICOM pixel data to stored values."""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from openjpeg.utils import get_parameters
from pydicom import Dataset, dcmwrite, uid
from pydicom.encaps import generate_frames
from pydicom.pixels import pixel_array
from pydicom.pixels.utils import _get_jpg_parameters
from pydicom.tag import Tag

from pipeline.base.errors import ImageError
from pipeline.ingest.radiograph import check_pixel_count

# Best first: this is also the order of preference when an association is negotiated.
DECODABLE_SYNTAXES = (
    uid.ExplicitVRLittleEndian,
    uid.ImplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
    uid.JPEGLSLossless,
    uid.JPEGLosslessSV1,
    uid.JPEGLossless,
    uid.RLELossless,
    uid.DeflatedExplicitVRLittleEndian,
    uid.JPEG2000Lossless,
    uid.HTJ2KLossless,
    uid.HTJ2KLosslessRPCL,
    uid.JPEGLSNearLossless,
    uid.JPEG2000,
    uid.HTJ2K,
    uid.JPEGExtended12Bit,
    uid.JPEGBaseline8Bit,
)

_GDCM_SECONDS = 30
_GDCM_SYNTAXES = (uid.JPEGLossless, uid.JPEGLosslessSV1, uid.JPEGExtended12Bit)
_PLUGINS = {
    **dict.fromkeys(uid.JPEG2000TransferSyntaxes, "pylibjpeg"),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "pyjpegls"),
    uid.JPEGBaseline8Bit: "pillow",
}


def stored_values(dataset: Dataset) -> NDArray[Any]:
    """The single frame: rows x columns, with RGB last for a colour image."""
    if not dataset.get("PixelData"):
        raise ImageError("the file has no pixel data; it may be cut off")
    for keyword in ("Rows", "Columns", "BitsAllocated", "PhotometricInterpretation"):
        if not dataset.get(keyword):
            raise ImageError(f"the header has no {keyword}")
    check_pixel_count(dataset.Rows, dataset.Columns)
    if (frames := int(dataset.get("NumberOfFrames") or 1)) > 1:
        raise ImageError(f"the image has {frames} frames, and a radiograph has one")
    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax not in DECODABLE_SYNTAXES:
        raise ImageError("the pixel data is in a transfer syntax that is not supported")
    try:
        check_pixel_count(*_coded_shape(dataset))
        if syntax in _GDCM_SYNTAXES:
            return pixel_array(_decoded_by_gdcm(dataset), index=0)
        return pixel_array(dataset, index=0, decoding_plugin=_PLUGINS.get(syntax, ""))
    except ImageError:
        raise
    except Exception as error:  # each decoder has its own exceptions
        raise ImageError(
            f"the pixel data ({syntax.name}) is cut off, damaged or at odds with the header"
        ) from error


def _coded_shape(dataset: Dataset) -> tuple[int, int]:
    """A decoder allocates what its stream declares, whatever the header says."""
    syntax = dataset.file_meta.TransferSyntaxUID
    if not syntax.is_encapsulated or syntax == uid.RLELossless:
        return dataset.Rows, dataset.Columns
    frame = next(generate_frames(dataset.PixelData, number_of_frames=1))
    if syntax in uid.JPEG2000TransferSyntaxes:
        stated = get_parameters(frame)
        return int(stated["rows"]), int(stated["columns"])
    coded = _get_jpg_parameters(frame)
    return coded.get("height") or dataset.Rows, coded.get("width") or dataset.Columns


def _decoded_by_gdcm(dataset: Dataset) -> Dataset:
    """GDCM is the one permissively licensed decoder of lossless and 12-bit JPEG.

    A damaged stream can make it abort the process, so it gets a process of its own.
    """
    pixels_only = Dataset()
    for element in dataset.group_dataset(0x0028):
        if element.tag <= Tag("PixelRepresentation"):
            pixels_only.add(element)
    pixels_only.add_new("PixelData", "OB", dataset.PixelData)
    pixels_only.SOPClassUID = uid.SecondaryCaptureImageStorage
    pixels_only.SOPInstanceUID = uid.generate_uid()
    pixels_only.ensure_file_meta()
    pixels_only.file_meta.TransferSyntaxUID = dataset.file_meta.TransferSyntaxUID
    with tempfile.NamedTemporaryFile(suffix=".dcm") as file:
        dcmwrite(file.name, pixels_only, enforce_file_format=True)
        command = [
            sys.executable,
            "-P",
            str(Path(__file__).with_name("gdcm_process.py")),
            file.name,
        ]
        decoded = subprocess.run(command, capture_output=True, check=True, timeout=_GDCM_SECONDS)
    # It pads a stream that ends early with grey, and only warns.
    if b"Corrupt JPEG data: premature end" in decoded.stderr or b"Premature end" in decoded.stderr:
        raise EOFError
    pixels_only.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    pixels_only.add_new("PixelData", "OW", decoded.stdout)
    return pixels_only
