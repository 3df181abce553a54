"""From a split of labelled images to a bundle that can be served."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from pipeline.errors import SettingsError
from pipeline.evaluation.bundle_calibration import require_both_classes, score, tune
from pipeline.evaluation.labels import Example, tally
from pipeline.evaluation.reference_fit import fit_bundle_reference
from pipeline.evaluation.splits import Part, Split
from pipeline.ingest.sources import read_radiograph
from pipeline.models.bundle import Bundle, new_bundle_folder, open_bundle, seal_bundle
from pipeline.models.manifest import Gate, Manifest, Member, Provenance
from pipeline.progress import Track, silent
from pipeline.signals.radiomics import radiomics_features
from pipeline.training.cache import ImageCache
from pipeline.training.export import export
from pipeline.training.fit import TrainingSet, fit
from pipeline.training.gate import train_gate
from pipeline.training.network_recipe import MemberRecipe
from pipeline.training.networks import build_network
from pipeline.training.recipe import Recipe

GATE_FILE = "view-gate.onnx"
_REFERENCE_IMAGES = 5000
_BORROWED_GATE = "The view gate is the shipped bundle's; that bundle's model card credits its data."


@dataclass(frozen=True)
class TrainingJob:
    recipe: Recipe
    work: Path
    """Decoded images and checkpoints. A job that finds them there resumes."""
    views: Path | None = None
    """Examples for a new view gate. Without them the shipped gate is used."""
    credit: str = ""
    device: str = "cpu"
    track: Track = silent

    def train(self, split: Split, out: Path) -> Bundle:
        require_both_classes(split.train, "train split")
        require_both_classes(split.calibration, "calibration split")
        recipe = self.recipe
        with new_bundle_folder(out) as folder:
            for spec in recipe.members:
                build_network(spec, 1)  # a wrong name should fail now, not after hours
            self.work.mkdir(parents=True, exist_ok=True)
            largest = max(spec.size for spec in recipe.members)
            images = ImageCache.build([e.path for e in split.train], largest, self.work, self.track)
            gate = self._gate(split.train, folder)
            members = [
                self._member(s, TrainingSet(split.train, images), folder) for s in recipe.members
            ]

            size = recipe.radiomics_size
            scored = score(folder, members, size, split.calibration, self.track)
            some = np.random.default_rng(recipe.seed).permutation(len(split.train))[
                :_REFERENCE_IMAGES
            ]
            fitted = [
                radiomics_features(read_radiograph(split.train[index].path).square(size))
                for index in self.track(sorted(some), "Fitting the reference")
            ]
            reference = fit_bundle_reference(fitted, [s.radiomics for s in scored], size)
            manifest = Manifest(
                finding=recipe.finding,
                members=tuple(members),
                gate=gate,
                tuning=tune(scored, reference, paper_thresholds=recipe.thresholds == "paper"),
                provenance=self._provenance(split),
            )
            seal_bundle(folder, manifest, reference)
        return open_bundle(out)

    def _member(self, spec: MemberRecipe, data: TrainingSet, folder: Path) -> Member:
        network = fit(spec, data, self.recipe.seed, self.work, self.device, self.track)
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
        gate = train_gate(spec, chests, self.views, self.recipe.seed, self.work, self.track)
        export(gate, spec.size, folder / GATE_FILE)
        return Gate(file=GATE_FILE, size=spec.size)

    def _provenance(self, split: Split) -> Provenance:
        return Provenance(
            recipe=self.recipe.name,
            seed=self.recipe.seed,
            credit=self.credit if self.views else f"{self.credit}\n\n{_BORROWED_GATE}".strip(),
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
