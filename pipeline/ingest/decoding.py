"""DICOM pixel data to stored values."""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from pydicom import Dataset, FileMetaDataset, dcmwrite, uid
from pydicom.encaps import encapsulate, generate_frames, parse_basic_offsets
from pydicom.pixels import pixel_array

from pipeline.base.errors import ImageError
from pipeline.ingest.codestreams import Shape, check_codestream, check_rle
from pipeline.ingest.faults import damage_reported_as
from pipeline.ingest.header import header_integer, header_text
from pipeline.ingest.radiograph import check_frame_count, check_pixel_count
from pipeline.ingest.stored_bits import at_low_bits, without_unused_bits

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

_END_OF_IMAGE = b"\xff\xd9"
_GDCM_SECONDS = 30
_GDCM_SYNTAXES = (uid.JPEGLossless, uid.JPEGLosslessSV1, uid.JPEGExtended12Bit)
_PLUGINS = {
    **dict.fromkeys(uid.JPEG2000TransferSyntaxes, "pylibjpeg"),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "pyjpegls"),
    uid.JPEGBaseline8Bit: "pillow",
}
_OWN_DEPTH_SYNTAXES = (*uid.JPEG2000TransferSyntaxes, *uid.JPEGLSTransferSyntaxes)


def photometric_interpretation(dataset: Dataset) -> str:
    return header_text(dataset, "PhotometricInterpretation").upper()


def stored_values(dataset: Dataset, notes: list[str]) -> NDArray[Any]:
    """The single frame: rows x columns, with RGB last for a colour image."""
    if not dataset.get("PixelData"):
        raise ImageError("the file has no pixel data; it may be cut off")
    image = _pixel_description(dataset)
    shape = Shape(image.Rows, image.Columns, image.SamplesPerPixel, image.BitsAllocated)
    check_pixel_count(shape.rows, shape.columns, shape.bytes_per_pixel)
    check_frame_count(header_integer(dataset, "NumberOfFrames") or 1)
    syntax, bits_stored = image.file_meta.TransferSyntaxUID, image.BitsStored
    if syntax not in DECODABLE_SYNTAXES:
        raise ImageError("the pixel data is in a transfer syntax that is not supported")
    with damage_reported_as(
        f"the pixel data ({syntax.name}) is cut off, damaged or at odds with the header"
    ):
        if syntax.is_encapsulated:
            _add_checked_frame(image, dataset.PixelData, shape)
        else:
            image.add(dataset["PixelData"])
        if syntax in _GDCM_SYNTAXES:
            _decode_with_gdcm(image)
        plugin = _PLUGINS.get(syntax, "")
        if shape.components > 1:
            return pixel_array(image, index=0, decoding_plugin=plugin)
        cells = pixel_array(image, index=0, decoding_plugin=plugin, correct_unused_bits=False)
    cells = at_low_bits(cells, bits_stored, header_integer(dataset, "HighBit") or 0, notes)
    return without_unused_bits(cells, bits_stored, may_be_deeper=syntax in _OWN_DEPTH_SYNTAXES)


def _pixel_description(dataset: Dataset) -> Dataset:
    """All that a decoder is told. An empty element that has one sensible value gets that value."""
    image = Dataset()
    for keyword in ("Rows", "Columns", "BitsAllocated"):
        if (value := header_integer(dataset, keyword) or 0) not in range(1, 2**16):
            raise ImageError(f"the header has no {keyword}")
        setattr(image, keyword, value)
    if not (interpretation := photometric_interpretation(dataset)):
        raise ImageError("the header has no PhotometricInterpretation")
    image.PhotometricInterpretation = interpretation
    is_colour = interpretation.startswith(("RGB", "YBR"))
    samples = header_integer(dataset, "SamplesPerPixel") or (3 if is_colour else 1)
    if samples not in (1, 3):
        raise ImageError(f"the image has {samples} samples per pixel, and a film has 1 or 3")
    image.SamplesPerPixel = samples
    if samples > 1:
        image.PlanarConfiguration = header_integer(dataset, "PlanarConfiguration") or 0
    stored = header_integer(dataset, "BitsStored") or 0
    image.BitsStored = stored if 0 < stored < image.BitsAllocated else image.BitsAllocated
    image.PixelRepresentation = header_integer(dataset, "PixelRepresentation") or 0
    image.file_meta = FileMetaDataset()
    image.file_meta.TransferSyntaxUID = dataset.file_meta.TransferSyntaxUID
    return image


def _add_checked_frame(image: Dataset, encapsulated: bytes, shape: Shape) -> None:
    """A decoder allocates what its stream declares, so it gets only the bytes that were checked."""
    check_frame_count(len(parse_basic_offsets(encapsulated)))
    frame = next(generate_frames(encapsulated, number_of_frames=1))
    syntax = image.file_meta.TransferSyntaxUID
    if syntax == uid.RLELossless:
        check_rle(frame, shape)
    else:
        precision = check_codestream(frame, shape)
        if syntax in _GDCM_SYNTAXES:  # it would clear the bits above Bits Stored
            image.BitsStored = min(max(precision, image.BitsStored), image.BitsAllocated)
    if syntax in uid.JPEGLSTransferSyntaxes:
        frame += _END_OF_IMAGE  # without one, CharLS takes seconds to give up on a cut stream
    image.add_new("PixelData", "OB", encapsulate([frame]))


def _decode_with_gdcm(image: Dataset) -> None:
    """GDCM is the one permissively licensed decoder of lossless and 12-bit JPEG.

    A damaged stream can make it abort the process, so it gets a process of its own.
    """
    image.HighBit = image.BitsStored - 1
    image.SOPClassUID = uid.SecondaryCaptureImageStorage
    image.SOPInstanceUID = uid.generate_uid()
    with tempfile.NamedTemporaryFile(suffix=".dcm") as file:
        dcmwrite(file.name, image, enforce_file_format=True)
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
    image.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    image.add_new("PixelData", "OW", decoded.stdout)
