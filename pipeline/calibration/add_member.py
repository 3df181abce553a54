"""A new bundle that has a user's own ONNX classifier on its committee."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from pipeline.base.errors import BundleError
from pipeline.base.progress import Track
from pipeline.base.settings import from_arguments
from pipeline.calibration.bundle_calibration import as_films, require_both_classes, score, tune
from pipeline.datasets.labels import Example, tally
from pipeline.datasets.splits import Part
from pipeline.models.bundle import Bundle, new_bundle_folder, open_bundle, seal_bundle
from pipeline.models.manifest import Backbone as Member
from pipeline.models.runtime import Network


def describe_model(
    file: Path, size: int | None, mean: Sequence[float], std: Sequence[float], **stated: object
) -> Member:
    """What the file does not say about itself, the user must."""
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
        Member,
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
    member: Member,
    examples: Sequence[Example],
    out: Path,
    track: Track,
) -> Bundle:
    """A member of the same name is replaced. Every threshold is calibrated again."""
    require_both_classes(examples, "calibration set")
    manifest = bundle.manifest
    members = tuple(({m.name: m for m in manifest.members} | {member.name: member}).values())
    with new_bundle_folder(out) as folder:
        for name in manifest.files.keys() - {manifest.controllers}:
            shutil.copyfile(bundle.folder / name, folder / name)
        shutil.copyfile(model, folder / member.file)
        scored = score(folder, members, bundle.reference.size, examples, track)
        logits = {
            truth: [s.scores.logits[member.name] for s in scored if s.example.positive == truth]
            for truth in (True, False)
        }
        if sum(logits[True]) / len(logits[True]) <= sum(logits[False]) / len(logits[False]):
            raise BundleError(
                f"{model}: scores positives no higher than negatives; check --index, --mean and --std"
            )
        counts = {**manifest.provenance.counts, Part.CALIBRATION: tally(examples)}
        changes = {
            "members": members,
            "tuning": tune(as_films(scored, bundle.reference)),
            "controllers": None,  # they were trained for the other committee
            "provenance": manifest.provenance.model_copy(
                update={"counts": counts, "recipe": "custom"}
            ),
        }
        seal_bundle(folder, manifest.model_copy(update=changes), bundle.reference)
    return open_bundle(out)
