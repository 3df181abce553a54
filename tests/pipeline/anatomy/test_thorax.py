import cv2
import numpy as np
import pytest

from pipeline.anatomy.ctr import measure_ctr
from pipeline.anatomy.frame import Box, exposed_area
from pipeline.anatomy.masks import NetworkMasker
from pipeline.anatomy.thorax import find_thorax, network_planes
from pipeline.models.bundle import SHIPPED


@pytest.fixture(scope="module")
def segmenter():
    return NetworkMasker(SHIPPED / "lungs.onnx", "lung model")


def seen(film, segmenter):
    return network_planes(*find_thorax(film, segmenter).square(128))


def with_text(film):
    return cv2.putText(film, "PORTABLE 0830", (4, 20), 0, 0.6, (255,), 2)


FRAMES = {
    "black border": lambda film: np.pad(film, 60),
    "white border": lambda film: np.pad(film, 60, constant_values=255),
    "white in black": lambda film: np.pad(np.pad(film, 30, constant_values=255), 20),
    "landscape": lambda film: np.pad(film, ((0, 0), (160, 160))),
}


@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
def test_a_blank_frame_changes_nothing_that_a_network_sees(frame, chest, segmenter):
    assert np.array_equal(seen(frame(chest), segmenter), seen(chest, segmenter))


def test_a_chest_that_is_small_in_a_frame_with_writing_gets_the_same_crop(chest, segmenter):
    plain, framed = (find_thorax(f, segmenter) for f in (chest, with_text(np.pad(chest, 170))))
    assert framed.problem is None
    assert framed.ctr.value == pytest.approx(plain.ctr.value, abs=0.03)
    assert framed.box.width == pytest.approx(plain.box.width, rel=0.06)


@pytest.mark.parametrize("gamma", [0.7, 1.4])
def test_gamma_changes_almost_nothing_that_a_network_sees(gamma, chest, segmenter):
    crop, lungs = find_thorax(chest, segmenter).square(128)
    toned = np.rint(255 * (crop / 255) ** gamma).astype(np.uint8)
    assert abs(toned / 255 - crop / 255).mean() > 0.05
    assert abs(network_planes(toned, lungs) - network_planes(crop, lungs))[0].mean() < 0.005


def test_a_blank_image_keeps_its_whole_area():
    assert exposed_area(np.zeros((40, 50), np.uint8)) == Box(0, 40, 0, 50)


@pytest.mark.parametrize("lung", [np.s_[0:0], np.s_[80:400, 40:200]], ids=["none", "one"])
def test_an_implausible_mask_falls_back_to_the_whole_film(lung, chest):
    def segmenter(film):
        (mask := np.zeros(film.shape, bool))[lung] = True
        return mask

    thorax = find_thorax(chest, segmenter)
    assert (thorax.box, thorax.ctr) == (exposed_area(chest), None)
    assert "lung mask" in thorax.problem
    assert thorax.lungs[200, 320]  # so the other lung is still looked at


@pytest.mark.parametrize("heart", [130, 170, 210])
def test_the_ratio_is_the_hearts_width_over_the_lungs(heart):
    lungs = np.zeros((400, 400), np.uint8)
    lungs[40:340, 30:180] = lungs[40:340, 220:370] = 1
    cv2.ellipse(lungs, (215, 290), (heart // 2, 110), 0, 0, 360, (0,), cv2.FILLED)
    for dome in (105, 295):
        cv2.ellipse(lungs, (dome, 345), (75, 40), 0, 0, 360, (0,), cv2.FILLED)
    assert measure_ctr(lungs > 0).value == pytest.approx(heart / 340, abs=0.03)
