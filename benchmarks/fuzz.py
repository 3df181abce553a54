"""Coverage-guided fuzzing of our parsers, under a cap on memory and time.

    pip install atheris
    python -m benchmarks.fuzz file --seconds 60

An input that breaks a target's rule, or passes a cap, is saved in `--folder`. Give it to
`--replay` to see the failure again, and keep it as a test.
"""

import argparse
import io
import logging
import resource
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from datetime import UTC
from pathlib import Path

import numpy as np
from PIL import Image
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import RawDataElement
from pydicom.encaps import encapsulate, generate_frames
from pydicom.tag import Tag

from pipeline.base.errors import ImageError
from pipeline.ingest.eligibility import check_header
from pipeline.ingest.eligibility_rules import EligibilityRules
from pipeline.ingest.faults import MachineFaultError
from pipeline.ingest.header import age_in_years, device_name, taken_at
from pipeline.ingest.rendering import render
from pipeline.ingest.sources import open_source

MEMORY_MB = 800  # a worker's allowance
SECONDS_PER_INPUT = 5

_RAMP = np.add.outer(np.arange(32), np.arange(32)).astype(np.uint8) * np.uint8(4)
_RULES = EligibilityRules(max_film_age_days=7)
_CODECS = (uid.JPEG2000Lossless, uid.JPEGLSLossless, uid.RLELossless, uid.JPEGBaseline8Bit)
_SEPARATOR = b"|"
_TABLE = {"LUTDescriptor": b"\x04\0\0\0\x08\0", "LUTData": b"\0\0\x50\0\xa0\0\xff\0"}
# Each target's input is these elements' values, in turn.
_DISPLAY: dict[str | int, bytes] = {
    "WindowCenter": b"128\\100,5",
    "WindowWidth": b"256\\200",
    "VOILUTFunction": b"SIGMOID",
    "RescaleSlope": b"1.0",
    "RescaleIntercept": b"0",
    "PresentationLUTShape": b"INVERSE",
    "PixelPaddingValue": b"\0\0",
    "PixelPaddingRangeLimit": b"\4\0",
    "HighBit": b"\7\0",
    "PixelSpacing": b"0.2\\0.1",
    "PixelAspectRatio": b"2\\1",
    "ShutterShape": b"RECTANGULAR\\CIRCULAR\\POLYGONAL\\BITMAP",
    "ShutterLeftVerticalEdge": b"2",
    "ShutterRightVerticalEdge": b"30",
    "ShutterUpperHorizontalEdge": b"2",
    "ShutterLowerHorizontalEdge": b"30",
    "CenterOfCircularShutter": b"16\\16",
    "RadiusOfCircularShutter": b"15",
    "VerticesOfThePolygonalShutter": b"1\\1\\1\\32\\32\\16",
    "ShutterPresentationValue": b"\0\0",
    "ShutterOverlayGroup": b"\0\x60",
    0x60000010: b"\4\0",
    0x60000011: b"\4\0",
    0x60000050: b"\1\0\1\0",
    0x60003000: b"\x0f\xf0",
}
_TEXT: dict[str | int, bytes] = {
    "SpecificCharacterSet": b"ISO_IR 144",
    "BodyPartExamined": b"ABDOMEN",
    "ViewPosition": "БОКОВАЯ".encode("iso8859_5"),
    "SeriesDescription": b"Chest p.a. & LAT",
    "StudyDescription": b"XR CHEST",
    "PatientOrientation": b"L\\F",
    "ImageType": b"ORIGINAL\\PRIMARY",
    "StationName": b"ROOM",
    "PatientAge": b"062Y",
    "PatientBirthDate": b"19600229",
    "AcquisitionDateTime": b"20260301081530.25+0900",
    "StudyDate": b"00010101",
    "StudyTime": b"08:15",
    "TimezoneOffsetFromUTC": b"-0500",
}


def _film(syntax: uid.UID = uid.ExplicitVRLittleEndian) -> Dataset:
    film = Dataset()
    film.file_meta = FileMetaDataset()
    film.SOPClassUID, film.SOPInstanceUID = uid.ComputedRadiographyImageStorage, "1.2"
    film.set_pixel_data(_RAMP, "MONOCHROME2", 8, generate_instance_uid=False)
    film.file_meta.TransferSyntaxUID = syntax
    return film


def _fill(dataset: Dataset, keys: Iterator[str | int], values: Iterator[bytes]) -> Dataset:
    """As if read from a file, so that pydicom checks nothing until an element is used."""
    for key, value in zip(keys, values, strict=False):
        tag = Tag(key)
        vr = dictionary_VR(tag).split(" or ")[0]
        dataset[tag] = RawDataElement(tag, vr, len(value), value, 0, False, True)
    return dataset


@contextmanager
def _may_refuse() -> Iterator[None]:
    try:
        yield
    except MachineFaultError:  # a file must never be able to pass for a failing machine
        raise
    except ImageError:
        pass


def fuzz_file(content: bytes) -> None:
    """Any file is rendered or refused."""
    with tempfile.NamedTemporaryFile() as file, _may_refuse():
        Path(file.name).write_bytes(content)
        check_header(open_source(file.name, header_only=True).header, _RULES)
        open_source(file.name).render()


def fuzz_codestream(content: bytes) -> None:
    """Any frame is decoded or refused. The first byte picks the transfer syntax."""
    film = _film(_CODECS[sum(content[:1]) % len(_CODECS)])
    film.PixelData = encapsulate([content[1:].ljust(2, b"\0")])
    with _may_refuse():
        render(film)


def fuzz_display(content: bytes) -> None:
    """No window, LUT, shutter or spacing costs a film its picture."""
    values = iter(content.split(_SEPARATOR))
    film = _fill(_film(), iter(_DISPLAY), values)
    film.VOILUTSequence = [_fill(Dataset(), iter(_TABLE), values)]
    film.ModalityLUTSequence = [_fill(Dataset(), iter(_TABLE), values)]
    with np.errstate(invalid="raise", divide="raise", over="raise"):
        render(film)


def fuzz_text(content: bytes) -> None:
    """Any header is judged, and gives a time that can be used and text that can be stored."""
    header = _fill(Dataset(), iter(_TEXT), iter(content.split(_SEPARATOR)))
    check_header(header, _RULES)
    age_in_years(header)
    device_name(header).encode()
    if taken := taken_at(header):
        taken.astimezone(UTC).timestamp()


def _file_seeds() -> Iterator[bytes]:
    for syntax in (
        *(uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian),
        *(uid.ExplicitVRBigEndian, uid.DeflatedExplicitVRLittleEndian),
    ):
        film, item = _film(syntax), Dataset()
        film.Rows, film.Columns, film.PixelData = 4, 4, _RAMP[:4, :4].tobytes()
        item.CodeMeaning = "Chest"
        film.AnatomicRegionSequence, film.ViewCodeSequence = [item], [deepcopy(item)]
        film["ViewCodeSequence"].is_undefined_length = True
        film.save_as(file := io.BytesIO(), enforce_file_format=True)
        yield file.getvalue()
        yield file.getvalue().replace(b"LO", b"--")
    for kind in ("PNG", "JPEG"):
        Image.fromarray(_RAMP).save(file := io.BytesIO(), kind, progressive=True)
        yield file.getvalue()


def _codestream_seeds() -> Iterator[bytes]:
    for number, syntax in enumerate(_CODECS[:3]):
        (film := _film()).compress(syntax)
        yield bytes([number]) + next(generate_frames(film.PixelData))
    Image.fromarray(_RAMP).save(file := io.BytesIO(), "JPEG")
    yield b"\3" + file.getvalue()
    Image.fromarray(_RAMP).save(
        file := io.BytesIO(), "JPEG2000", tile_size=(16, 16), precinct_size=(32, 32)
    )
    yield b"\0" + file.getvalue()


TARGETS: dict[str, tuple[Callable[[bytes], None], Callable[[], Iterator[bytes]]]] = {
    "file": (fuzz_file, _file_seeds),
    "codestream": (fuzz_codestream, _codestream_seeds),
    "display": (
        fuzz_display,
        lambda: iter([_SEPARATOR.join([*_DISPLAY.values(), *_TABLE.values(), *_TABLE.values()])]),
    ),
    "text": (fuzz_text, lambda: iter([_SEPARATOR.join(_TEXT.values())])),
}


def _instrument_ingest() -> None:
    import atheris

    for name, module in list(sys.modules.items()):
        if name.startswith("pipeline.ingest."):
            own = [v for v in vars(module).values() if getattr(v, "__module__", None) == name]
            members = [m for each in own if isinstance(each, type) for m in vars(each).values()]
            for function in (*own, *members):
                if hasattr(function, "__code__") and not hasattr(function, "__wrapped__"):
                    atheris.instrument_func(function)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--folder", type=Path, default=Path(tempfile.gettempdir(), "atcxr-fuzz"))
    parser.add_argument("--replay", type=Path)
    arguments = parser.parse_args()
    target, seeds = TARGETS[arguments.target]
    warnings.simplefilter("ignore")
    logging.disable()
    if arguments.replay:
        return target(arguments.replay.read_bytes())

    import atheris

    corpus = arguments.folder / arguments.target
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds()):
        (corpus / f"seed-{number}").write_bytes(seed)
    _instrument_ingest()
    # libFuzzer looks at resident memory once a second. This stops what grows faster than that.
    resource.setrlimit(resource.RLIMIT_DATA, (2 * MEMORY_MB << 20,) * 2)
    options = {
        "max_total_time": arguments.seconds,
        "timeout": SECONDS_PER_INPUT,
        "rss_limit_mb": MEMORY_MB,
        "max_len": 2048,
        "len_control": 0,
        "artifact_prefix": f"{corpus}-",
        "print_final_stats": 1,
    }
    atheris.Setup([sys.argv[0], str(corpus), *(f"-{k}={v}" for k, v in options.items())], target)
    return atheris.Fuzz()  # type: ignore[no-any-return]


if __name__ == "__main__":
    main()
