"""LUTs, windows, rescaling and polarity, as vendors write them."""

import numpy as np
import pytest
from pydicom import Dataset, dcmwrite, uid

from tests.pipeline.ingest.odd import shown, worst, written
from tests.support.films import frontal, saved, twelve_bit

CURVE = np.linspace(0, 1, 4096) ** 0.5


def table(descriptor, entries, cell="<u2"):
    item = Dataset()
    item.add_new("LUTDescriptor", "US", [value % 2**16 for value in descriptor])
    data = np.rint(entries).astype(cell).tobytes()
    item.add_new("LUTData", "OW", data + bytes(len(data) % 2))
    return item


def deep(chest, offset=0, signed=False, **attributes):
    """Through CURVE it shows the chest. Without it, it is far too dark."""
    stored = np.rint((chest / 255) ** 2 * 4095) + offset
    image = frontal(chest, WindowCenter=None, WindowWidth=None, **attributes)
    image.set_pixel_data(stored.astype("i2" if signed else "u2"), "MONOCHROME2", 16)
    return image


@pytest.mark.parametrize(
    ("item", "note"),
    [
        *((table([4096, 0, b], CURVE * (2**b - 1)), None) for b in (8, 9, 10, 12, 15, 16)),
        (table([4096, 0, 8], CURVE * 255, "u1"), None),
        (table([4095, 0, 8], CURVE[:-1] * 255, "u1"), None),
        (table([4096, 0, 8], np.rint(CURVE * 255) * 257), None),
        (table([4096, 0, 12], np.rint(CURVE * 4095) + 0xF000), None),
        (table([4096, 0, 12], CURVE * 4096), None),
        (table([4096, 0, 12], np.r_[CURVE * 4095, 0, 0]), None),
        (table([65536, 0, 16], np.r_[CURVE, np.ones(61440)] * 65535), None),
        *((table([4096, 0, 16], CURVE * (2**b - 1)), "depth") for b in (8, 10, 12, 14, 15)),
        *((table([4096, 0, b], CURVE * 65535), "depth") for b in (0, 8, 12, 32)),
        (table([4096, 0, 8], CURVE * 4095), "depth"),
        (table([4096, 0, 8], np.rint(CURVE * 255) * 256), "depth"),
        (table([4096, 0, 16], CURVE * 255, "u1"), "depth"),
        *((table([n, 0, 12], CURVE * 4095), "length") for n in (256, 4095, 4097, 8192, 0)),
    ],
)
def test_a_voi_lut_is_read_by_its_data(chest, item, note):
    film = shown(deep(chest, VOILUTSequence=[item]))
    assert worst(film.pixels, chest) <= 2
    assert [note in each for each in film.notes] == ([True] if note else [])


@pytest.mark.parametrize(
    "syntax", [uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian, uid.ExplicitVRBigEndian]
)
@pytest.mark.parametrize(("first", "signed"), [(-2048, True), (40000, False)])
def test_a_luts_first_input_has_the_sign_of_the_pixels(chest, tmp_path, syntax, first, signed):
    order = "<" if syntax.is_little_endian else ">"
    item = table([4096, first, 16], CURVE * 65535, f"{order}u2")
    image = deep(chest, first, signed, VOILUTSequence=[item])
    image.PixelData = np.frombuffer(image.PixelData, "<u2").astype(f"{order}u2").tobytes()
    image.file_meta.TransferSyntaxUID = syntax
    dcmwrite(tmp_path / "a", image, enforce_file_format=True)
    assert worst(shown(tmp_path / "a").pixels, chest) <= 2


def test_a_lut_that_stops_short_of_white_stays_dim(chest):
    film = shown(deep(chest, VOILUTSequence=[table([4096, 0, 12], CURVE * 1800)]))
    assert worst(film.pixels, chest * (1800 / 4095)) <= 2


@pytest.mark.parametrize(("bits", "cell"), [(8, "u1"), (8, "<u2"), (12, "<u2"), (16, "<u2")])
def test_a_modality_lut_of_any_depth_comes_before_the_window(chest, tmp_path, bits, cell):
    image = deep(chest, ModalityLUTSequence=[table([4096, 0, bits], CURVE * (2**bits - 1), cell)])
    image.WindowCenter, image.WindowWidth = 2 ** (bits - 1), 2**bits
    film = shown(saved(image, tmp_path / "a"))
    assert (worst(film.pixels, chest) <= 2, film.notes) == (True, ())


@pytest.mark.parametrize("sequence", ["VOILUTSequence", "ModalityLUTSequence"])
@pytest.mark.parametrize(
    "item",
    [
        Dataset(),
        table([4096, 0], CURVE * 4095),
        table([4096, 0, 12], CURVE * 0),
        table([4096, 20000, 12], CURVE * 4095),
    ],
)
def test_a_lut_that_cannot_be_used_is_noted_and_the_window_applies(chest, sequence, item):
    film = shown(twelve_bit(chest, **{sequence: [item]}))
    [note] = film.notes
    assert (worst(film.pixels, chest), "LUT" in note, "was not applied" in note) == (0, True, True)


@pytest.mark.parametrize(
    ("values", "notes"),
    [
        ({"WindowCenter": b"2030,5", "WindowWidth": b"3061,0"}, 0),
        ({"WindowCenter": b"2030,5\\100,5", "WindowWidth": b"3,061E3\\50"}, 0),
        ({"RescaleSlope": b"", "RescaleIntercept": b""}, 0),
        ({"RescaleSlope": b"  ", "RescaleIntercept": b"0"}, 0),
        ({"RescaleSlope": b"0,5", "WindowCenter": b"1015,5", "WindowWidth": b"1531"}, 0),
        ({"NumberOfFrames": b"1,0"}, 0),
        ({"NumberOfFrames": b"", "SamplesPerPixel": b"", "BitsStored": b"", "HighBit": b""}, 0),
        ({"RescaleSlope": b"0", "RescaleIntercept": b"n/a"}, 2),
        ({"RescaleSlope": b"1e308"}, 1),
        ({"WindowCenter": b"\\2030.5", "WindowWidth": b"\\3061"}, 1),
        ({"VOILUTFunction": b"CURVED"}, 1),
    ],
)
def test_empty_and_comma_written_numbers_are_read(chest, values, notes):
    film = shown(written(twelve_bit(chest), **values))
    assert (worst(film.pixels, chest), len(film.notes)) == (0, notes)


@pytest.mark.parametrize(
    ("centre", "width", "cause"),
    [
        (b"Doe", b"100", "not a number"),
        (b"100", b"", "missing"),
        (b"100", b"0", "zero or less"),
        (b"-600", b"1600", "black or white"),
        (b"0", b"9000000", "one grey"),
    ],
)
def test_a_window_that_cannot_be_used_is_noted(chest, centre, width, cause):
    film = shown(written(twelve_bit(chest), WindowCenter=centre, WindowWidth=width))
    assert worst(film.pixels, (chest - chest.min()) / np.ptp(chest) * 255) <= 0.5
    assert cause in film.notes[0]
    assert "lowest value to its highest" in film.notes[1]
    assert "Doe" not in "".join(film.notes)


@pytest.mark.parametrize(
    ("interpretation", "shape", "inverted", "notes"),
    [
        (b"MONOCHROME2", b"IDENTITY", False, 0),
        (b"MONOCHROME2", b"INVERSE", True, 0),
        (b"MONOCHROME2", b"inverse", True, 0),
        (b"monochrome1", b"", True, 0),
        (b"MONOCHROME1", b"IDENTITY", True, 1),
        (b"MONOCHROME2", b"LIN OD", False, 1),
    ],
)
def test_polarity(chest, interpretation, shape, inverted, notes):
    image = frontal(255 - chest if inverted else chest)
    film = shown(
        written(image, PhotometricInterpretation=interpretation, PresentationLUTShape=shape)
    )
    assert (worst(film.pixels, chest), len(film.notes)) == (0, notes)


def test_a_signed_padding_value_may_be_written_unsigned(chest):
    image = frontal(chest, WindowCenter=None, WindowWidth=None)
    image.set_pixel_data(np.pad(chest.astype("i2"), 9, constant_values=-2000), "MONOCHROME2", 16)
    image.add_new("PixelPaddingValue", "US", 2**16 - 2000)
    assert shown(image).pixels[9:-9, 9:-9].min() == 0
