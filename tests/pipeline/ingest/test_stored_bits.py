import subprocess

import numpy as np
import pytest
from pydicom import dcmread, uid

from tests.pipeline.ingest.odd import shown, worst
from tests.support import needs
from tests.support.films import saved, twelve_bit

SYNTAXES = [
    *(uid.ExplicitVRLittleEndian, uid.RLELossless),
    *(uid.JPEGLSLossless, uid.JPEG2000Lossless, uid.JPEGLosslessSV1),
]


@pytest.fixture(scope="module")
def small(chest):
    return chest[::4, ::4]


def in_16_bits(small, cells, syntax, folder, **attributes):
    """All 16 bits of `cells` are encoded, and then the header says that 12 are stored."""
    image = twelve_bit(small)
    image.set_pixel_data((cells % 2**16).astype(np.uint16), "MONOCHROME2", 16)
    if syntax == uid.JPEGLosslessSV1:
        paths = saved(image, folder / "plain"), folder / "coded"
        subprocess.run([needs.program("dcmcjpeg", "dcmtk"), "+e1", *paths], check=True)
        image = dcmread(paths[1])
    elif syntax.is_compressed:
        image.compress(syntax)
    image.update({"BitsStored": 12, "HighBit": 11, **attributes})
    return image


@pytest.mark.parametrize("syntax", SYNTAXES)
@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize("high_bit", [11, 13, 15])
def test_only_the_stored_bits_count(small, tmp_path, syntax, signed, high_bit):
    values = (small.astype(int) * 12 + 500 - 2048 * signed) % 4096 << (high_bit - 11)
    noise = np.random.default_rng(0).integers(2**16, size=small.shape) & ~(0xFFF << (high_bit - 11))
    image = in_16_bits(small, values | noise, syntax, tmp_path, HighBit=high_bit)
    image.PixelRepresentation, image.WindowCenter = int(signed), 2030.5 - 2048 * signed
    assert worst(shown(image).pixels, small) == 0


@pytest.mark.parametrize("syntax", SYNTAXES[:4])
def test_negative_values_need_not_fill_the_unused_bits(small, tmp_path, syntax):
    cells = (small.astype(int) * 12 + 500 - 2048) % 4096
    image = in_16_bits(small, cells, syntax, tmp_path, PixelRepresentation=1, WindowCenter=-17.5)
    assert worst(shown(image).pixels, small) == 0


@pytest.mark.parametrize("syntax", [uid.JPEGLSLossless, uid.JPEG2000Lossless])
def test_a_stream_that_is_deeper_than_bits_stored_keeps_its_depth(small, tmp_path, syntax):
    window = {"WindowCenter": 32768, "WindowWidth": 65536}
    image = in_16_bits(small, small.astype(int) * 257, syntax, tmp_path, **window)
    assert worst(shown(image).pixels, small) == 0


def test_a_high_bit_that_the_data_contradicts_is_noted(chest):
    film = shown(twelve_bit(chest, HighBit=15))
    assert (worst(film.pixels, chest), "High Bit" in film.notes[0]) == (0, True)
