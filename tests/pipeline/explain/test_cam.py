import numpy as np
import pytest

from node.demo.films import with_haze
from pipeline.explain.heat import grad_cam
from pipeline.ingest.radiograph import resize


@pytest.mark.parametrize("shape", [(600, 300), (300, 600)])
def test_a_hot_cell_lies_at_the_same_share_of_a_film_of_any_shape(shape):
    activation = np.zeros((10, 10), np.float32)
    activation[2, 7] = 1
    heat = grad_cam(activation, shape)
    assert (np.argwhere(heat > 0.5).mean(0) + 0.5) / shape == pytest.approx((0.25, 0.75), abs=0.005)


@pytest.mark.parametrize("side", [np.s_[:, :190], np.s_[:, 190:]])
def test_the_heat_lies_over_the_hazy_lung_of_a_tall_film(pipeline, chest, side):
    film = resize(chest, 380, 600)
    film[side] = with_haze(film)[side]
    heat = pipeline.run(film, explain=True).explanation.heat_maps.get("edema")
    assert heat[side].sum() > 0.6 * heat.sum()
