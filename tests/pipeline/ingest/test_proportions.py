import pytest

from pipeline.ingest import proportions
from pipeline.ingest.radiograph import resize
from tests.pipeline.ingest.odd import shown, written
from tests.support.films import frontal


@pytest.mark.parametrize(
    ("size", "values"),
    [
        ((230, 488), {"PixelAspectRatio": b"1\\2"}),
        ((460, 244), {"PixelAspectRatio": b"200\\100"}),
        ((230, 488), {"PixelSpacing": b"0,1\\0,2"}),
        ((230, 488), {"ImagerPixelSpacing": b"0.1\\0.2", "PixelSpacing": b"0\\0"}),
        ((460, 244), {"NominalScannedPixelSpacing": b"0.2\\0.1"}),
    ],
)
def test_a_film_comes_out_in_true_proportions(chest, size, values):
    film = shown(written(frontal(resize(chest, *size)), **values))
    assert (film.pixels.shape, film.notes) == (chest.shape, ())
    assert abs(film.pixels.astype(int) - chest).mean() < 2


@pytest.mark.parametrize(
    ("values", "notes"),
    [
        ({"PixelSpacing": b"0.1390\\0.1391"}, 0),
        ({"PixelAspectRatio": b"01"}, 0),
        ({"PixelAspectRatio": b"1\\0"}, 1),
        ({"PixelAspectRatio": b"1\\1000"}, 1),
        ({"PixelSpacing": b"a\\b"}, 1),
        ({"PixelSpacing": b"0.2\\0.2", "ImagerPixelSpacing": b"0.1\\0.2"}, 1),
    ],
)
def test_square_or_implausible_pixels_are_left_alone(chest, values, notes):
    film = shown(written(frontal(chest), **values))
    assert ((film.pixels == chest).all(), len(film.notes)) == (True, notes)


def test_stretching_keeps_to_the_limit_on_pixels(chest, monkeypatch):
    monkeypatch.setattr(proportions, "MAX_PIXELS", chest.size)
    assert shown(frontal(chest, PixelAspectRatio=[1, 4])).pixels.shape == (244, 920)
