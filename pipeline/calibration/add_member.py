"""A new bundle that has a user's own ONNX classifier on its committee."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from pipeline.base.errors import BundleError
from pipeline.base.progress import Track
from pipeline.base.settings import from_arguments
from pipeline.calibration.bundle_calibration import as_films, require_both_classes, score, tune
from pipeline.calibration.films import ScoredFilm, labelled
from pipeline.datasets.labels import Example, tally
from pipeline.datasets.splits import Part
from pipeline.models.bundle import Bundle, new_bundle_folder, open_bundle, seal_bundle
from pipeline.models.manifest import Backbone, Provenance
from pipeline.models.runtime import Network


def describe_model(
    file: Path, size: int | None, mean: Sequence[float], std: Sequence[float], **stated: object
) -> Backbone:
    """What the file does not say about itself, the user must. Only its first output is used."""
    shape = Network(file).input_shape
    if len(shape) != 4 or shape[1] not in (1, 3) or shape[2] != shape[3]:
        raise BundleError(f"{file}: its input is {shape}; it must be N x 1 or 3 channels x S x S")
    channels = shape[1] or 1
    if not (size := size or shape[2]):
        raise BundleError(f"{file}: takes any size, so give the one it was trained at with --size")
    if {len(mean), len(std)} - {1, channels}:
        raise BundleError(
            f"{file}: has {channels} channels; give --mean and --std once, or once for each"
        )
    mean, std = (tuple(values) * (channels // len(values)) for values in (mean, std))
    return from_arguments(
        Backbone,
        file=f"member-{stated['name']}.onnx",
        architecture="supplied as ONNX",
        size=size,
        mean=mean,
        std=std,
        **stated,
    )


def add_member(
    bundle: Bundle,
    model: Path,
    member: Backbone,
    examples: Sequence[Example],
    out: Path,
    track: Track,
) -> Bundle:
    """A member of the same name is replaced. Each finding whose committee changes is calibrated."""
    manifest = bundle.manifest
    backbones = tuple(({b.name: b for b in manifest.backbones} | {member.name: member}).values())
    replaced = [b for b in manifest.backbones if b.name == member.name]
    changed = [
        f.key for f in manifest.findings if any(f.key in b.heads for b in (member, *replaced))
    ]
    if lost := [key for key in changed if not any(key in b.heads for b in backbones)]:
        raise BundleError(f'only "{member.name}" assesses {lost[0]}; give yours another --name')
    require_both_classes(examples, changed, "calibration set")
    examples = [example for example in examples if not example.truth.keys().isdisjoint(changed)]
    with new_bundle_folder(out) as folder:
        for name in manifest.files.keys() - {manifest.controllers, *(b.file for b in replaced)}:
            shutil.copyfile(bundle.folder / name, folder / name)
        shutil.copyfile(model, folder / member.file)
        size = bundle.reference.size
        scored = score(folder, backbones, size, examples, track, lungs=manifest.lungs)
        films = as_films(scored, bundle.reference)
        _require_right_way_round(model, member, films)
        policy = {finding.key: finding.urgency for finding in manifest.findings}
        changes = {
            "backbones": backbones,
            "tunings": {**manifest.tunings, **tune(films, policy, only=changed)},
            "lone_tunings": {
                key: tune(films, {key: policy[key]})[key] if key in changed else tuning
                for key, tuning in manifest.lone_tunings.items()
            },
            "controllers": None,  # they were trained for the other committee
            "provenance": _provenance(bundle, member, examples, changed),
        }
        seal_bundle(folder, manifest.model_copy(update=changes), bundle.reference)
    return open_bundle(out)


def _require_right_way_round(model: Path, member: Backbone, films: Sequence[ScoredFilm]) -> None:
    for key in member.heads:
        with_it, without = (
            fmean(f.scores.logits[member.name] for f in labelled(films, key) if f.positive == truth)
            for truth in (True, False)
        )
        if with_it <= without:
            raise BundleError(
                f"{model}: scores positives no higher than negatives; check --index, --mean and --std"
            )


def _provenance(
    bundle: Bundle, member: Backbone, examples: Sequence[Example], changed: Sequence[str]
) -> Provenance:
    """The other bundle's splits say nothing of this one, so they are left out."""
    source, (images, patients, positives) = bundle.manifest.provenance, tally(examples)
    note = (
        f"The member `{member.name}` was supplied as ONNX, and its training data is not known. The "
        f"thresholds for {', '.join(changed)} were calibrated on the images above. All else comes "
        f"from the bundle {bundle.version}. This bundle is untested: run `atcxr evaluate` on it."
    )
    return Provenance(
        recipe="custom",
        seed=source.seed,
        credit=f"{note} The credits below are its source's.\n\n{source.credit}"
        if source.credit
        else note,
        counts={Part.CALIBRATION: (images, patients, {key: positives[key] for key in changed})},
    )
