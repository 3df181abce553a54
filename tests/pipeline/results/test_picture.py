from dataclasses import replace

import numpy as np
import pytest
from PIL import ImageColor, ImageDraw

from pipeline.ingest.radiograph import Radiograph
from pipeline.results import lettering, picture
from pipeline.results.overlays import CTR_COLOUR
from pipeline.results.picture import result_picture
from tests.support.bundles import KEYS, marked


@pytest.fixture(scope="module")
def run(marked_pipeline, chest):
    outcomes = {"edema": "positive", "pneumothorax": "positive", "effusion": "abstain"}
    return marked_pipeline.run(marked(chest, **outcomes))


@pytest.fixture
def lettered(monkeypatch):
    """Every piece of text that is drawn, in order."""
    drawn, draw = [], ImageDraw.ImageDraw.text

    def spy(self, xy, text, *arguments, **options):
        drawn.append(text)
        draw(self, xy, text, *arguments, **options)

    for cached in (lettering.banner, lettering.text, picture._legend):
        cached.cache_clear()
    monkeypatch.setattr(ImageDraw.ImageDraw, "text", spy)
    return drawn


def heat_of(run, key):
    """Where the picture changes when one finding's heat is taken away."""
    maps = run.explanation.heat_maps
    cold = replace(run.explanation, heat_maps={**maps, key: np.zeros_like(maps[key])})
    return np.argwhere(
        (result_picture(run) != result_picture(replace(run, explanation=cold))).any(2)
    )


def test_the_picture_says_it_all_and_the_most_urgent_first(run, lettered):
    result_picture(run, ap=True)
    assert lettered[:2] == ["CRITICAL", "AI PNEUMOTHORAX SUSPECTED"]
    words = " ".join(lettered)
    for part in (
        "Pneumothorax SUSPECTED 97% 10% Pulmonary edema SUSPECTED 97% 10%",
        "Pleural effusion undetermined 51%",
        "Cardiomegaly not flagged 4%",
        "Lung consolidation not flagged 4%",
        "Heat map: Pneumothorax",
        "(patch evidence)",
        f"Cardiothoracic ratio {run.ctr:.2f}. This film is AP",
        "Research use only",
    ):
        assert part in words
    assert "Grad-CAM" not in words
    assert "REVIEW" not in words


def test_each_suspected_finding_has_heat_of_its_own_and_no_other_has_any(run):
    large, small = heat_of(run, "pneumothorax"), heat_of(run, "edema")
    assert large[:, 0].max() < small[:, 0].min()
    assert len(large) > 4 * len(small) > 0
    assert len(heat_of(run, "effusion")) == 0


def test_the_ratio_is_drawn_where_it_was_measured(run):
    canvas, ctr = run.radiograph.canvas, run.signals.thorax.ctr
    drawn = (result_picture(run) == ImageColor.getrgb(CTR_COLOUR)).all(2)
    dashed = np.flatnonzero(drawn[drawn.sum(1).argmax()])
    scale = lettering.WIDTH / canvas.shape[1]
    assert dashed[[0, -1]] == pytest.approx([x * scale for x, _ in ctr.thorax], abs=3)


@pytest.mark.parametrize("shape", [(40, 900), (900, 40)])
def test_five_positives_fit_on_a_film_of_any_shape(marked_pipeline, chest, shape):
    run = marked_pipeline.run(marked(chest, **dict.fromkeys(KEYS, "positive")))
    drawn = result_picture(replace(run, radiograph=Radiograph(np.zeros(shape, np.uint8))))
    assert drawn.shape[1:] == (1024, 3)
    assert drawn.shape[0] < 2400
