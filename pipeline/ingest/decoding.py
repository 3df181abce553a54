"""DICOM pixel data to stored values."""

import tempfile
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, dcmwrite, uid
from pydicom.pixels import pixel_array

from pipeline.errors import ImageError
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

# GDCM is pydicom's first choice, but it writes to stderr and can abort on a damaged stream.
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
        if syntax == uid.JPEGExtended12Bit and dataset.BitsAllocated == 16:
            return _decode_12_bit_jpeg(dataset)
        return pixel_array(dataset, index=0, decoding_plugin=_PLUGINS.get(syntax, ""))
    except Exception as error:  # each decoder has its own exceptions
        raise ImageError(
            f"the pixel data ({syntax.name}) is cut off, damaged or at odds with the header"
        ) from error


def _decode_12_bit_jpeg(dataset: Dataset) -> NDArray[Any]:
    """pydicom's permissively licensed plug-ins refuse this, and GDCM's file reader does not."""
    import gdcm

    pixels_only = dataset.group_dataset(0x0028)
    pixels_only["PixelData"] = dataset["PixelData"]
    pixels_only.SOPClassUID = uid.SecondaryCaptureImageStorage
    pixels_only.SOPInstanceUID = uid.generate_uid()
    pixels_only.ensure_file_meta()
    pixels_only.file_meta.TransferSyntaxUID = uid.JPEGExtended12Bit
    with tempfile.NamedTemporaryFile(suffix=".dcm") as file:
        dcmwrite(file.name, pixels_only, enforce_file_format=True)
        reader = gdcm.ImageReader()
        reader.SetFileName(file.name)
        if not reader.Read():
            raise ValueError("GDCM cannot read the image")
        buffer = reader.GetImage().GetBuffer().encode("utf-8", "surrogateescape")
    kind = "<i2" if dataset.get("PixelRepresentation") else "<u2"
    return np.frombuffer(buffer, kind).reshape(dataset.Rows, dataset.Columns)
