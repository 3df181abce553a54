import numpy as np
import pytest

from tests.pipeline.ingest.odd import shown, worst, written
from tests.support.films import frontal, reread, twelve_bit

ROW, COLUMN = np.mgrid[1:489, 1:461]


def rectangle(top, bottom, left, right):
    return {
        "ShutterShape": "RECTANGULAR",
        "ShutterUpperHorizontalEdge": top,
        "ShutterLowerHorizontalEdge": bottom,
        "ShutterLeftVerticalEdge": left,
        "ShutterRightVerticalEdge": right,
    }


def circle(centre, radius):
    return {
        "ShutterShape": "CIRCULAR",
        "CenterOfCircularShutter": centre,
        "RadiusOfCircularShutter": radius,
    }


def polygon(*vertices):
    return {"ShutterShape": "POLYGONAL", "VerticesOfThePolygonalShutter": list(vertices)}


BOX, IN_BOX = rectangle(30, 400, 50, 420), (ROW >= 30) & (ROW <= 400) & (abs(COLUMN - 235) <= 185)
DISC, IN_DISC = circle([250, 200], 190), (ROW - 250) ** 2 + (COLUMN - 200) ** 2 <= 190**2
WEDGE, IN_WEDGE = polygon(1, 1, 1, 451, 451, 1), ROW + COLUMN <= 452
ALL = {**BOX, **DISC, **WEDGE, "ShutterShape": ["RECTANGULAR", "CIRCULAR", "POLYGONAL"]}


@pytest.mark.parametrize(
    ("attributes", "visible"),
    [
        (BOX, IN_BOX),
        (DISC, IN_DISC),
        (WEDGE, IN_WEDGE),
        (ALL, IN_BOX & IN_DISC & IN_WEDGE),
        (rectangle(400, 30, 420, 50), IN_BOX),
        (rectangle(-5, 2**31 - 1, 0, 300), COLUMN <= 300),
        (polygon(-900, -900, -900, 300, 9000, 300, 9000, -900), COLUMN <= 300),
    ],
)
def test_a_shutter_blacks_out_what_lies_outside_it(chest, attributes, visible):
    film = shown(reread(frontal(chest, **attributes)))
    assert (worst(film.pixels, chest * visible), film.notes) == (0, ())


@pytest.mark.parametrize(("value", "grey"), [(None, 0), (0, 0), (0x8080, 128), (0xFFFF, 255)])
def test_monochrome1_does_not_invert_the_presentation_value(chest, value, grey):
    image = frontal(
        255 - chest, PhotometricInterpretation="MONOCHROME1", ShutterPresentationValue=value, **BOX
    )
    assert worst(shown(image).pixels, np.where(IN_BOX, chest, grey)) == 0


@pytest.mark.parametrize("origin", [(1, 1), (-9, 21)])
def test_a_bitmap_shutter_hides_the_set_bits_of_its_overlay(chest, origin):
    image = frontal(chest, ShutterShape="BITMAP", ShutterOverlayGroup=0x6002)
    image.add_new(0x60020010, "US", 488)
    image.add_new(0x60020011, "US", 460)
    image.add_new(0x60020050, "SS", list(origin))
    image.add_new(0x60023000, "OW", np.packbits(~IN_DISC, bitorder="little").tobytes())
    row, column = ROW - origin[0] + 1, COLUMN - origin[1] + 1
    hidden = ((row - 250) ** 2 + (column - 200) ** 2 > 190**2) & (row <= 488) & (column >= 1)
    assert worst(shown(reread(image)).pixels, chest * ~hidden) == 0


def test_a_circle_is_round_when_the_pixels_are_not_square(chest):
    image = frontal(np.full((100, 200), 255, np.uint8), **circle([50, 100], 60))
    image.PixelAspectRatio = [2, 1]
    lit = shown(image).pixels > 127
    assert lit.any(0).sum() == pytest.approx(lit.any(1).sum(), abs=2)


def test_a_colour_capture_has_its_shutter_too(chest):
    image = frontal(chest, **BOX)
    image.set_pixel_data(np.dstack([chest] * 3), "RGB", 8)
    assert worst(shown(image).pixels, chest * IN_BOX) == 0


def test_what_a_shutter_hides_stays_out_of_min_max(chest):
    image = twelve_bit(chest, WindowCenter=None, WindowWidth=None, **BOX)
    image.set_pixel_data(np.where(IN_BOX, chest + np.uint16(900), 4095), "MONOCHROME2", 12)
    inside = chest[IN_BOX]
    expected = (inside - inside.min()) / np.ptp(inside) * 255
    assert worst(shown(image).pixels[IN_BOX], expected) <= 0.5


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        (rectangle(0, 0, 0, 0), "nearly all"),
        (rectangle(900, 1000, 900, 1000), "nearly all"),
        (rectangle(30, None, 50, 420), "missing"),
        (circle([250], 100), "two values"),
        (circle([250, 200], -100), "above zero"),
        (polygon(1, 1, 400, 400), "vertices"),
        (polygon(1, 1, 1, 400, 400, 400, 400), "vertices"),
        ({"ShutterShape": "BITMAP"}, "names no overlay"),
        ({"ShutterShape": "BITMAP", "ShutterOverlayGroup": 0x6000}, "missing or cut off"),
        ({"ShutterShape": "DOE JOHN"}, "unknown"),
    ],
)
def test_a_shutter_that_cannot_be_used_hides_nothing_and_is_noted(chest, attributes, cause):
    film = shown(frontal(chest, **attributes))
    [note] = film.notes
    assert worst(film.pixels, chest) == 0
    assert cause in note
    assert "doe" not in note.lower().split()


def test_a_bad_shape_does_not_cost_the_good_one(chest):
    image = written(
        frontal(chest, **{**BOX, **DISC}),
        ShutterShape=b"rectangular\\CIRCULAR",
        ShutterLeftVerticalEdge=b"50,0",
        RadiusOfCircularShutter=b"wide",
    )
    film = shown(image)
    assert worst(film.pixels, chest * IN_BOX) == 0
    assert [note.split(":")[0] for note in film.notes] == ["The circular shutter was not applied"]
