"""From a split of labelled images to a bundle that can be served."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from pipeline.base.errors import SettingsError
from pipeline.calibration.bundle_calibration import as_films, require_both_classes, score, tune
from pipeline.calibration.reference_fit import fit_bundle_reference
from pipeline.calibration.skills import measure_skills
from pipeline.datasets.labels import Example, tally
from pipeline.datasets.splits import Part, Split
from pipeline.ingest.sources import read_radiograph
from pipeline.models.bundle import SHIPPED, Bundle, new_bundle_folder, open_bundle, seal_bundle
from pipeline.models.controllers import Controllers
from pipeline.models.manifest import Gate, Manifest, Member, Provenance
from pipeline.models.stored import write_stored
from pipeline.signals.radiomics import radiomics_features
from pipeline.training.cache import ImageCache
from pipeline.training.descent import Bench
from pipeline.training.export import export
from pipeline.training.fit import TrainingSet, fit
from pipeline.training.gate import train_gate
from pipeline.training.network_recipe import MemberRecipe
from pipeline.training.networks import build_network
from pipeline.training.question_controller import train_questions
from pipeline.training.recipe import Recipe
from pipeline.training.router_controller import measure_costs, train_router
from pipeline.training.segmenters import train_devices, train_lungs

GATE_FILE, LUNGS_FILE, DEVICES_FILE = "view-gate.onnx", "lungs.onnx", "devices.onnx"
CONTROLLERS_FILE = "controllers.json"
_REFERENCE_IMAGES = 5000


@dataclass(frozen=True)
class TrainingJob:
    recipe: Recipe
    bench: Bench
    views: Path | None = None
    """Examples for a new view gate. Without them the shipped gate is used."""
    lungs: Path | None = None
    """Films and lung masks for new segmenters. Without them the shipped ones are used."""
    credit: str = ""

    def train(self, split: Split, out: Path) -> Bundle:
        require_both_classes(split.train, "train split")
        require_both_classes(split.calibration, "calibration split")
        recipe, work, track = self.recipe, self.bench.work, self.bench.track
        with new_bundle_folder(out) as folder:
            for spec in recipe.members:
                build_network(spec, 1)  # a wrong name should fail now, not after hours
            work.mkdir(parents=True, exist_ok=True)
            largest = max(spec.size for spec in recipe.members)
            images = ImageCache.build([e.path for e in split.train], largest, work, track)
            data = TrainingSet(split.train, images)
            gate = self._gate(split.train, folder)
            self._segmenters(data, folder)
            members = [self._member(spec, data, folder) for spec in recipe.members]

            size = recipe.radiomics_size
            scored = score(folder, members, size, split.calibration, track)
            some = np.random.default_rng(recipe.seed).permutation(len(split.train))[
                :_REFERENCE_IMAGES
            ]
            fitted = [
                radiomics_features(read_radiograph(split.train[index].path).square(size))
                for index in track(sorted(some), "Fitting the reference")
            ]
            reference = fit_bundle_reference(fitted, [s.radiomics for s in scored], size)
            films = as_films(scored, reference)
            tuning = tune(films, paper_thresholds=recipe.thresholds == "paper")
            costs = measure_costs(folder, members, read_radiograph(split.train[0].path))
            controllers = Controllers(
                router=train_router(
                    films, tuning, costs, recipe.seed, recipe.controller_steps, track
                ),
                questions=train_questions(recipe.finding, recipe.seed, recipe.controller_steps),
                skills=measure_skills(scored),
            )
            write_stored(folder / CONTROLLERS_FILE, controllers, indent=None)
            manifest = Manifest(
                finding=recipe.finding,
                members=tuple(members),
                gate=gate,
                lungs=LUNGS_FILE,
                devices=DEVICES_FILE,
                controllers=CONTROLLERS_FILE,
                tuning=tuning,
                provenance=self._provenance(split),
            )
            seal_bundle(folder, manifest, reference)
        return open_bundle(out)

    def _member(self, spec: MemberRecipe, data: TrainingSet, folder: Path) -> Member:
        network = fit(spec, data, self.recipe.seed, self.bench)
        export(network, spec.size, folder / (file := f"member-{spec.name}.onnx"))
        cut = (
            f", first {spec.depth} {'blocks' if spec.is_transformer else 'stages'}"
            if spec.depth
            else ""
        )
        return Member(
            name=spec.name,
            file=file,
            architecture=spec.backbone + cut,
            size=spec.size,
            auxiliary=spec.auxiliary,
        )

    def _gate(self, chests: list[Example], folder: Path) -> Gate:
        if not self.views:
            shipped = open_bundle()
            shutil.copyfile(shipped.folder / shipped.manifest.gate.file, folder / GATE_FILE)
            return Gate(file=GATE_FILE, size=shipped.manifest.gate.size)
        spec = self.recipe.gate
        gate = train_gate(
            spec, chests, self.views, self.recipe.seed, self.bench.work, self.bench.track
        )
        export(gate, spec.size, folder / GATE_FILE)
        return Gate(file=GATE_FILE, size=spec.size)

    def _segmenters(self, data: TrainingSet, folder: Path) -> None:
        recipe = self.recipe
        if not self.lungs:
            for name in (LUNGS_FILE, DEVICES_FILE):
                shutil.copyfile(SHIPPED / name, folder / name)
            return
        lungs = train_lungs(recipe.lungs, self.lungs, data, recipe.seed, self.bench)
        export(lungs, recipe.lungs.size, folder / LUNGS_FILE)
        devices = train_devices(recipe.devices, data, recipe.seed, self.bench)
        export(devices, recipe.devices.size, folder / DEVICES_FILE)

    def _provenance(self, split: Split) -> Provenance:
        sources = {"view gate": self.views, "segmenters": self.lungs}
        borrowed = " and the ".join(name for name, source in sources.items() if not source)
        note = f"The {borrowed} came from the shipped bundle, whose model card credits their data."
        return Provenance(
            recipe=self.recipe.name,
            seed=self.recipe.seed,
            credit=f"{self.credit}\n\n{note}".strip() if borrowed else self.credit,
            counts={part: tally(split.part(part)) for part in Part},
        )


def choose_device(wanted: str | None) -> str:
    device = wanted or ("cuda" if torch.cuda.is_available() else "cpu")
    try:
        torch.zeros(1, device=device)
    except (RuntimeError, AssertionError) as error:
        raise SettingsError(
            f"the device {device!r} cannot be used: {str(error).splitlines()[0]}"
        ) from error
    return device
