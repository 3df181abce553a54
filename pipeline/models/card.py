"""A bundle's model card, written from its manifest."""

from collections.abc import Iterable

from pipeline.base import product
from pipeline.models.manifest import Manifest
from pipeline.models.tuning import Mode

_VIEWS = {"film": "whole film", "thorax": "thorax crop"}


def _table(headings: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    head = list(headings)
    lines = [f"| {' | '.join(map(str, cells))} |" for cells in (head, *rows)]
    return "\n".join([lines[0], "|---" * len(head) + "|", *lines[1:]])


def _findings(manifest: Manifest) -> str:
    return _table(
        ("Finding", "Code", "Urgency of a positive", "Positive films at calibration"),
        (
            (
                f.code.meaning,
                f"{f.code.scheme} {f.code.value}",
                f.urgency,
                f"{manifest.tunings[f.key].prevalence:.1%}",
            )
            for f in manifest.findings
        ),
    )


def _networks(manifest: Manifest) -> str:
    return _table(
        ("Member", "Architecture", "Input", "Findings", "Role"),
        (
            (
                b.name,
                b.architecture,
                f"{_VIEWS[b.view]}, {b.size} px",
                "all" if len(b.heads) == len(manifest.findings) else ", ".join(b.heads),
                "votes" if place else "base classifier",
            )
            for place, b in enumerate(manifest.backbones)
        ),
    )


def _splits(manifest: Manifest) -> str:
    return _table(
        ("Split", "Images", "Patients", *(f"With {f.key}" for f in manifest.findings)),
        (
            (part, images, patients, *(positives.get(f.key, "") for f in manifest.findings))
            for part, (images, patients, positives) in manifest.provenance.counts.items()
        ),
    )


def _operating_points(manifest: Manifest) -> str:
    rows = [(k, str(m), t) for k, each in manifest.tunings.items() for m, t in each.modes.items()]
    rows += [
        (key, "default, if no other finding raises", tuning.modes[Mode.DEFAULT])
        for key, tuning in manifest.lone_tunings.items()
    ]
    return _table(
        ("Finding", "Mode", "Base", "TTA spread", "Agreement", "Committee"),
        (
            (
                key,
                mode,
                f"{t.base.negative_below:.4f} to {t.base.positive_above:.4f}",
                f"{t.tta_max_spread:.4f}",
                f"{t.min_agreement:.2f}",
                f"{t.committee.negative_below:.4f} to {t.committee.positive_above:.4f}"
                if t.committee
                else "any",
            )
            for key, mode, t in rows
        ),
    )


def model_card(manifest: Manifest, version: str) -> str:
    provenance = manifest.provenance
    lungs = "A segmenter finds the lungs, for the crop and the cardiothoracic ratio.\n"
    return f"""# Model card: {version}

{product.RESEARCH_USE} The bundle triages frontal chest radiographs of adults for
these findings and for nothing else. A radiologist must still read every film.

{_findings(manifest)}

A probability overstates the risk where its finding is rarer than it was at calibration.

## Networks

{_networks(manifest)}

A view gate at {manifest.gate.size} px decides first whether the image is an upright frontal chest.
{lungs if manifest.needs_anatomy else ""}
## Data

Recipe `{provenance.recipe}`, seed {provenance.seed}.

{_splits(manifest)}

{provenance.credit or "The source of the data was not stated."}

## Operating points

A probability below its range supports "not flagged", and one above it supports "suspected".

{_operating_points(manifest)}

## Limits

The networks know the devices and patients of their training data only. Run `atcxr calibrate` and
`atcxr evaluate` on local films before anyone acts on a result.
"""
