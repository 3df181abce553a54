import subprocess

import numpy as np
import pytest
from PIL import Image
from pydicom import dcmread, uid

from node.demo.films import sample_path
from pipeline.base.errors import ImageError
from pipeline.ingest.radiograph import resize
from pipeline.ingest.rendering import render
from pipeline.ingest.sources import open_source
from tests.pipeline.ingest.odd import worst
from tests.support import needs
from tests.support.films import frontal, saved, twelve_bit


def test_rg1_renders_as_dcmtk_does(tmp_path):
    command = [
        needs.program("dcmj2pnm", "dcmtk"),
        "+on",
        "+Wi",
        "1",
        sample_path("RG1_UNCR.dcm"),
        tmp_path / "a.png",
    ]
    subprocess.run(command, check=True)
    assert (
        worst(
            render(dcmread(sample_path("RG1_UNCR.dcm"))), np.asarray(Image.open(tmp_path / "a.png"))
        )
        <= 1
    )


def test_every_vendor_file_matches_its_reference(data):
    errors = {}
    for reference in (data / "dicom/reference").glob("*.png"):
        if reference.with_suffix(".minmax.png").exists():
            continue  # its window is useless, and we are to match the min-max picture
        expected = np.asarray(Image.open(reference).convert("L"))
        pixels = open_source(data / "dicom" / f"{reference.name.split('.')[0]}.dcm").render().pixels
        small, large = sorted((pixels, expected), key=np.size)
        errors[reference.name] = abs(resize(large, *small.shape[::-1]).astype(int) - small).mean()
    assert len(errors) == 18
    assert {name: error for name, error in errors.items() if error > 2} == {}


def test_a_window_is_scaled_by_its_nominal_range(chest):
    dim = chest // 2
    assert worst(render(twelve_bit(dim)), dim) == 0


def test_monochrome1_is_inverted_once_even_with_an_inverse_shape(chest):
    image = frontal(
        255 - chest, PhotometricInterpretation="MONOCHROME1", PresentationLUTShape="INVERSE"
    )
    assert worst(render(image), chest) == 0


def test_rescale_comes_before_the_window(chest):
    image = frontal(
        chest, RescaleSlope=2, RescaleIntercept=-1000, WindowCenter=-744.5, WindowWidth=511
    )
    assert worst(render(image), chest) == 0


@pytest.mark.parametrize("window", [(None, None), (100, 0), (-600, 1600), (30000, 100)])
def test_a_missing_or_useless_window_gives_min_max(chest, window):
    image = twelve_bit(chest, WindowCenter=window[0], WindowWidth=window[1])
    assert worst(render(image), (chest - chest.min()) / np.ptp(chest) * 255) <= 0.5


def test_padding_is_black_and_stays_out_of_min_max(chest):
    stored = np.pad(chest.astype(np.uint16) + 100, 20, constant_values=4095)
    image = twelve_bit(chest, WindowCenter=None)
    image.set_pixel_data(stored, "MONOCHROME2", 12)
    image.add_new("PixelPaddingValue", "US", 4095)
    pixels = render(image)
    assert (pixels[0, 0], pixels[20:-20, 20:-20].max()) == (0, 255)


def test_a_colour_capture_becomes_grey(chest):
    image = frontal(chest)
    image.set_pixel_data(np.dstack([chest] * 3), "RGB", 8)
    assert worst(render(image), chest) == 0


@pytest.mark.parametrize(
    ("program", "option", "syntax", "tolerance"),
    [
        ("dcmconv", "+ti", uid.ImplicitVRLittleEndian, 0),
        ("dcmconv", "+tb", uid.ExplicitVRBigEndian, 0),
        ("dcmconv", "+td", uid.DeflatedExplicitVRLittleEndian, 0),
        ("dcmcrle", "-q", uid.RLELossless, 0),
        ("dcmcjpls", "+el", uid.JPEGLSLossless, 0),
        ("dcmcjpls", "+en", uid.JPEGLSNearLossless, 0.5),
        ("dcmcjpeg", "+e1", uid.JPEGLosslessSV1, 0),
        ("dcmcjpeg", "+el", uid.JPEGLossless, 0),
        ("dcmcjpeg", "+ee", uid.JPEGExtended12Bit, 1),
        ("dcmcjpeg", "+eb", uid.JPEGBaseline8Bit, 2),
    ],
)
def test_what_dcmtk_encodes_is_decoded(chest, tmp_path, program, option, syntax, tolerance):
    plain = saved(twelve_bit(chest), tmp_path / "plain")
    subprocess.run([needs.program(program, "dcmtk"), option, plain, tmp_path / "coded"], check=True)
    source = open_source(tmp_path / "coded")
    assert source.header.file_meta.TransferSyntaxUID == syntax
    assert abs(source.render().pixels.astype(int) - chest).mean() <= tolerance


@pytest.mark.parametrize(
    ("syntax", "options"), [(uid.JPEG2000Lossless, {}), (uid.JPEG2000, {"j2k_cr": [4]})]
)
def test_jpeg_2000_is_decoded(chest, syntax, options):
    image = twelve_bit(chest)
    image.compress(syntax, **options)
    assert abs(render(image).astype(int) - chest).mean() <= (0.5 if options else 0)


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        ({"PixelData": b""}, "no pixel data"),
        ({"PixelData": b"\0" * 100}, "cut off"),
        ({"Rows": None}, "no Rows"),
        ({"NumberOfFrames": 3}, "3 frames"),
        ({"Rows": 60000, "Columns": 60000}, "the limit is"),
    ],
)
def test_an_unreadable_image_names_its_cause(chest, attributes, cause):
    with pytest.raises(ImageError, match=cause):
        render(frontal(chest, **attributes))


def test_a_file_with_no_preamble_and_no_extension_is_read(chest, tmp_path):
    image = frontal(chest)
    del image.file_meta
    image.save_as(tmp_path / "IM0001", implicit_vr=True, little_endian=True)
    assert worst(open_source(tmp_path / "IM0001").render().pixels, chest) == 0
