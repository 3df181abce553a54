"""Our pipeline beside the method written plainly, on one thread. Needs `make oracles`."""

import logging
import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import torch
from pydicom import dcmread
from pydicom.pixels import apply_voi_lut
from threadpoolctl import threadpool_limits

from benchmarks import data
from benchmarks.served import as_dx
from pipeline.explain.devices import OpenCvFill
from pipeline.explain.ribs import RidgeRibs, fill_ribs
from pipeline.ingest.radiograph import Grey, resize
from pipeline.ingest.sources import read_radiograph
from pipeline.results.run import Run
from pipeline.routing.evidence import Action
from pipeline.signals.radiomics import radiomics_features
from pipeline.signals.radiomics.pyradiomics_engine import pyradiomics_features
from pipeline.training.networks import Dinov2, Segmenter, build_member
from pipeline.training.recipe import load_recipe
from pipeline.triage import Pipeline


class Plain:
    """The same architectures in eager torch, taking the steps that ours took. Weights change no time."""

    def __init__(self) -> None:
        recipe, untrained = load_recipe("shipped"), {"pretrained": False}
        poolings = [finding.pooling for finding in recipe.findings]
        self._members = [
            (spec.size, build_member(spec.model_copy(update=untrained), poolings).eval())
            for spec in recipe.members
        ]
        self._gate = (recipe.gate.size, Dinov2(recipe.gate.model_copy(update=untrained)).eval())
        self._lungs, self._devices = (
            (spec.size, Segmenter(spec.model_copy(update=untrained)).eval())
            for spec in (recipe.lungs, recipe.devices)
        )

    @torch.no_grad()
    def run(self, file: Path, ours: Run) -> None:
        image = dcmread(file)
        windowed = apply_voi_lut(image.pixel_array, image)
        film = resize((windowed / 4095 * 255).astype(np.uint8), 1024, 1024)
        pyradiomics_features(film)
        steps = {step.action for each in ours.assessments.values() for step in each.decision.steps}
        passes = self._members[:1] * (4 if Action.TTA in steps else 1)
        for size, member in passes + (self._members[1:] if Action.COMMITTEE in steps else []):
            member(_tensor(film, size).expand(-1, member.channels, -1, -1))
        masks = ours.explanation.whiteness.masks
        for size, network in (self._gate, self._lungs, *[self._devices] * ("devices" in masks)):
            network(_tensor(film, size))
        if "devices" in masks:
            cleared = OpenCvFill()(film, masks["devices"])
            fill_ribs(cleared, RidgeRibs()(cleared) & masks["lungs"], masks["lungs"])


def _tensor(film: Grey, size: int) -> torch.Tensor:
    return torch.from_numpy(resize(film, size, size) / np.float32(255))[None, None]


def seconds(work: Callable[..., object], *arguments: object) -> float:
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


if __name__ == "__main__":
    logging.getLogger("radiomics").setLevel(logging.ERROR)
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    threadpool_limits(1)
    films = [
        read_radiograph(path).pixels for path in sorted(data.folder("nih/full_size").iterdir())[::2]
    ]
    default, large, plain = Pipeline(), Pipeline(), Plain()
    at_1024 = large.calibration.reference.model_copy(update={"size": 1024})
    large.calibration = replace(large.calibration, reference=at_1024)
    large.exercise()
    default.exercise()
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for film in [films[0], *films]:
            as_dx(film, 2500).save_as(file := Path(scratch, "film.dcm"), enforce_file_format=True)
            features = [
                seconds(engine, film) for engine in (pyradiomics_features, radiomics_features)
            ]
            verdicts = [
                seconds(plain.run, file, large.run(file)),
                seconds(large.run, file),
                seconds(default.run, file),
            ]
            rows.append([*features, *verdicts])
    oracle, kernel, plainly, same, shipped = map(statistics.mean, zip(*rows[1:], strict=True))
    table = {
        "93 radiomics features at 1024 px": (kernel, oracle),
        "A 2,500 px film to a verdict, radiomics at 1024 px": (same, plainly),
        "The same, with the shipped settings": (shipped, plainly),
    }
    data.print_table(
        ("Work", "Ours", "Plainly", "Ratio"),
        (
            (name, f"{a * 1000:.0f} ms", f"{b * 1000:.0f} ms", f"{b / a:.1f}")
            for name, (a, b) in table.items()
        ),
    )
