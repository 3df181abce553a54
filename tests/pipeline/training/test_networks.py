import cv2
import numpy as np
import pytest

from tests.support import needs

needs.module("torch", "make oracles")

import torch
from pytorch_grad_cam import GradCAM
from pytorch_grad_cam.utils.model_targets import ClassifierOutputTarget

from node.demo.films import with_haze
from pipeline.base.progress import silent
from pipeline.datasets.labels import Example
from pipeline.explain.heat import grad_cam
from pipeline.models.runtime import Network
from pipeline.training import descent
from pipeline.training.augment import to_plane
from pipeline.training.cache import ImageCache
from pipeline.training.descent import Bench
from pipeline.training.export import export
from pipeline.training.fit import TrainingSet, fit
from pipeline.training.network_recipe import MemberRecipe
from pipeline.training.networks import build_network
from pipeline.training.recipe import load_recipe

TINY = {"pretrained": False, "size": 64, "batch": 4, "positives_per_batch": 2}


@pytest.fixture(scope="module")
def films(tmp_path_factory, chest):
    folder, examples = tmp_path_factory.mktemp("films"), []
    for number in range(6):
        cv2.imwrite(str(path := folder / f"{number}.png"), with_haze(chest, number / 5))
        examples.append(Example(path, str(number), number > 2))
    return TrainingSet(examples, ImageCache.build([e.path for e in examples], 64, folder, silent))


def same_weights(a, b):
    return all(torch.equal(x, y) for x, y in zip(a.parameters(), b.parameters(), strict=True))


@pytest.mark.parametrize(
    "member",
    [*load_recipe("paper").members, *load_recipe("shipped").members],
    ids=lambda member: member.name,
)
def test_every_architecture_trains_a_step_exports_and_matches_its_onnx(
    member, films, chest, tmp_path
):
    size = 56 if member.is_transformer else 64
    spec = member.model_copy(update={**TINY, "size": size, "steps": 1})
    network = fit(spec, films, 0, Bench(tmp_path))
    assert not same_weights(
        network, fit(spec.model_copy(update={"steps": 0}), films, 0, Bench(tmp_path))
    )
    export(network, size, tmp_path / "a.onnx", quantise=False)
    plane = to_plane(chest, size)[None]
    with torch.no_grad():
        expected = network(torch.from_numpy(plane)[None]).numpy()
    assert Network(tmp_path / "a.onnx")(plane)[0] == pytest.approx(expected, rel=1e-3, abs=1e-4)


def test_the_paper_recipe_is_the_papers():
    recipe = load_recipe("paper")
    assert (recipe.thresholds, recipe.radiomics_size) == ("paper", 1024)
    assert [m.backbone.split(".")[0] for m in recipe.members] == [
        "rexnet_150",
        "regnety_016",
        "resnet50",
        "tf_efficientnetv2_s",
    ]


def test_a_stopped_run_resumes_to_the_same_weights(films, tmp_path_factory, monkeypatch):
    monkeypatch.setattr(descent, "CHECKPOINT_EVERY", 2)
    spec, steps = MemberRecipe(name="a", backbone="resnet18", depth=2, steps=6, **TINY), []

    def stopping(items, _):
        for step in items:
            steps.append(step)
            if len(steps) == 4:
                raise KeyboardInterrupt
            yield step

    bench = Bench(tmp_path_factory.mktemp("stopped"), track=stopping)
    with pytest.raises(KeyboardInterrupt):
        fit(spec, films, 0, bench)
    resumed, straight = fit(spec, films, 0, bench), Bench(tmp_path_factory.mktemp("straight"))
    assert steps == [0, 1, 2, 3, 2, 3, 4, 5]
    assert same_weights(resumed, fit(spec, films, 0, straight))
    assert not same_weights(resumed, fit(spec, films, 1, straight))


@pytest.mark.parametrize("recipe", ["baseline", "shipped"])
def test_our_heat_map_is_pytorch_grad_cams(recipe, films, chest, tmp_path):
    """Ours comes from the 8-bit ONNX file, and theirs from gradients through the torch network."""
    spec = load_recipe(recipe).members[0].model_copy(update={**TINY, "size": 256, "steps": 2})
    network = fit(spec, films, 0, Bench(tmp_path)).requires_grad_()
    plane = to_plane(with_haze(chest), 256)[None]
    with torch.no_grad():  # so that half of the map is positive, as in a trained network
        maps, weight = (
            network.maps(torch.from_numpy(plane)[None]).mean((0, 2, 3)),
            network.head.weight,
        )
        weight[0] -= maps * (weight[0] @ maps) / (maps @ maps)
    export(network, 256, tmp_path / "a.onnx")
    ours = grad_cam(Network(tmp_path / "a.onnx")(plane)[1][0], (256, 256))
    with GradCAM(network, [network.last_maps]) as cam:
        [theirs] = cam(torch.from_numpy(plane)[None], [ClassifierOutputTarget(0)])
    assert np.corrcoef(ours.ravel(), theirs.ravel())[0, 1] >= 0.99


def test_an_unknown_backbone_is_named():
    with pytest.raises(Exception, match='the backbone "resnet19" cannot be loaded'):
        build_network(MemberRecipe(name="a", backbone="resnet19", pretrained=False), 1)
