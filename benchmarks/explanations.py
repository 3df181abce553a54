"""Lung masks, the whiteness index, and whether removing devices helps the router.

An argument names a folder for contact sheets.
"""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from benchmarks import data
from node.demo.films import with_haze
from pipeline.anatomy.masks import Mask
from pipeline.datasets.labels import Example
from pipeline.evaluation.report import shown
from pipeline.explain.lwi import Whiteness
from pipeline.ingest.radiograph import Grey, resize
from pipeline.ingest.sources import read_radiograph
from pipeline.statistics.bootstrap import Draws, bootstrap
from pipeline.statistics.metrics import Predictions, metrics
from pipeline.triage import Pipeline
from pipeline.triage_settings import TriageSettings


def dice(found: Mask, truth: Mask) -> float:
    return float(2 * (found & truth).sum() / (found.sum() + truth.sum()))


def unseen_masks() -> dict[str, list[Path]]:
    """Every fifth Montgomery film is held out. Every fourth from Shenzhen chose the recipe's margin."""
    masks = data.folder("lungs/masks")
    return {
        "Montgomery, held out": sorted(masks.glob("MCU*"))[4::5],
        "Shenzhen": [mask for place, mask in enumerate(sorted(masks.glob("CHN*"))) if place % 4],
    }


def lung_dice(pipeline: Pipeline, masks: Sequence[Path]) -> list[float]:
    films = {path.stem: path for path in data.folder("lungs/images").iterdir()}
    return [
        dice(
            pipeline.whiteness.lungs(read_radiograph(films[m.stem]).canvas),
            read_radiograph(m).canvas > 127,
        )
        for m in masks
    ]


def with_drawn_devices(film: Grey, seed: int) -> Grey:
    """A pacemaker with leads, a drain and ECG wires. Not the shapes or the blending of training."""
    rng, (rows, columns) = np.random.default_rng(seed), film.shape
    ink = np.zeros((1024, 1024), np.uint8)
    x, y = (int(n) for n in rng.normal((700, 330), 35))
    cv2.ellipse(ink, (x, y), (62, 50), 20, 0, 360, (170,), -1)
    for width, density in ((4, 130), (4, 130), (12, 70), (3, 90), (3, 90), (6, 100)):
        along = np.linspace(0, 1, 50)
        start, end, sway = (
            rng.uniform(150, 500, 2),
            rng.uniform(400, 900, 2),
            rng.uniform(-90, 90, 2),
        )
        path = (
            start
            + along[:, None] * (end - start)
            + np.sin(along * rng.uniform(3, 9))[:, None] * sway
        )
        cv2.polylines(ink, [path.astype(np.int32)], False, (density,), width)
    return np.asarray(cv2.add(film, resize(ink, columns, rows)), np.uint8)


def device_effect(pipeline: Pipeline, films: Sequence[Grey]) -> tuple[float, float]:
    """The mean change in the index from drawing devices: with suppression, and without."""
    changes = []
    for seed, film in enumerate(films):
        drawn = with_drawn_devices(film, seed)
        before, after = pipeline.whiteness(film), pipeline.whiteness(drawn)
        if before.lwi is not None and after.lwi is not None:
            bare = (drawn[after.masks["lungs"]].mean() - film[before.masks["lungs"]].mean()) / 255
            changes.append((abs(after.lwi - before.lwi), abs(bare)))
    suppressed, unsuppressed = np.mean(changes, 0)
    return suppressed, unsuppressed


def rises_with_haze(pipeline: Pipeline, film: Grey) -> bool:
    found = [pipeline.whiteness(with_haze(film, strength)).lwi for strength in (0, 0.25, 0.5, 0.75)]
    return None not in found and bool((np.diff(np.array(found, float)) > 0).all())


def _auroc(examples: Sequence[Example], scores: Sequence[float]) -> Draws:
    truth, values = np.array([e.truth["edema"] for e in examples]), np.array(scores)
    answers = Predictions(truth, values, truth, values)
    return bootstrap(lambda weights: metrics(answers, weights), [e.patient for e in examples])[
        "auroc"
    ]


def index_rows(pipeline: Pipeline) -> Iterator[tuple[str, str]]:
    examples = [e for e in data.nih().test if e.truth["edema"] or not e.findings]
    films = [read_radiograph(e.path).canvas for e in examples]
    suppressed, bare = device_effect(pipeline, films[::3])
    yield "Mean change from drawn devices, without suppression", f"{bare:.4f}"
    yield "The same, with suppression", f"{suppressed:.4f} ({suppressed / bare:.2f} times)"
    yield (
        "Rises at each of three steps of added haze",
        data.count(rises_with_haze(pipeline, f) for f in films[::5]),
    )
    measured = [
        (e, lwi)
        for e, f in zip(examples, films, strict=True)
        if (lwi := pipeline.whiteness(f).lwi) is not None
    ]
    plausible = {example.path for example, _ in measured}
    yield (
        "NIH edema films with a plausible mask",
        data.count(e.path in plausible for e in examples if e.truth["edema"]),
    )
    outside = (
        pipeline.whiteness(read_radiograph(path).canvas).lwi for path in data.second_site()[::2]
    )
    yield (
        "`second_site` films with a plausible mask, every second",
        data.count(lwi is not None for lwi in outside),
    )
    yield (
        "AUROC, edema against No Finding",
        shown(_auroc([e for e, _ in measured], [lwi for _, lwi in measured]).estimate(), 1, 2),
    )
    by_path = {example.path: film for example, film in zip(examples, films, strict=True)}
    ratios = [lwi / mediastinum(pipeline, by_path[e.path]) for e, lwi in measured]
    yield (
        "The same, as a share of the mediastinum's grey",
        shown(_auroc([e for e, _ in measured], ratios).estimate(), 1, 2),
    )


def mediastinum(pipeline: Pipeline, film: Grey) -> float:
    """The median grey between the lungs, from 0 to 1."""
    lungs = pipeline.whiteness.lungs(film)
    after, before = (np.maximum.accumulate(lungs[:, ::way], 1)[:, ::way] for way in (1, -1))
    return float(np.median(film[after & before & ~lungs])) / 255


def router_rows(pipeline: Pipeline) -> Iterator[tuple[str, str, str, str]]:
    """On calibration films, since the answer is a design choice; and AP ones, which have devices."""
    examples = [e for e in data.nih().calibration if e.view == "AP"]
    pairs = []
    for example in examples:
        film = read_radiograph(example.path).canvas
        both = (film, pipeline.whiteness.without_devices(film, Whiteness()))
        pairs.append([pipeline.examine(each).first_verdict.probability or 0 for each in both])
    plain, cleared = (_auroc(examples, scores) for scores in zip(*pairs, strict=True))
    first, second, third = (
        shown(draws.estimate(), 1, 3) for draws in (plain, cleared, cleared - plain)
    )
    yield f"{len(examples)} AP films", first, second, third


def contact_sheet(pipeline: Pipeline, paths: Sequence[Path], out: Path) -> None:
    tiles = []
    for path in paths[:24]:
        found = pipeline.whiteness(film := read_radiograph(path).square(512))
        tile = np.dstack([film] * 3)
        tile[found.masks.get("devices", film < 0), 2] = 255
        outlines, _ = cv2.findContours(
            found.masks["lungs"].astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE
        )
        cv2.drawContours(tile, outlines, -1, (0, 255, 255) if found.lwi else (255, 0, 255), 2)
        tiles.append(resize(tile, 320, 320))
    cv2.imwrite(str(out), np.vstack([np.hstack(tiles[row : row + 6]) for row in range(0, 24, 6)]))


if __name__ == "__main__":
    served = Pipeline(TriageSettings())
    if sys.argv[1:]:
        contact_sheet(
            served,
            [e.path for e in data.nih().calibration if e.truth["edema"]],
            Path(sys.argv[1], "edema.png"),
        )
        contact_sheet(served, data.second_site()[::7], Path(sys.argv[1], "second_site.png"))
    scores = {name: lung_dice(served, masks) for name, masks in unseen_masks().items()}
    data.print_table(
        ("Unseen patients", "Films", "Mean Dice", "Lowest"),
        (
            (name, len(each), f"{np.mean(each):.3f}", f"{min(each):.3f}")
            for name, each in scores.items()
        ),
    )
    data.print_table(("Whiteness index", "Result"), index_rows(served))
    data.print_table(
        ("Router's AUROC", "As they are", "Devices filled in", "Difference"), router_rows(served)
    )
