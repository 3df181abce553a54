"""A bundle's model card, written from its manifest."""

from pipeline import product
from pipeline.models.manifest import Manifest


def model_card(manifest: Manifest, version: str) -> str:
    finding, provenance, tuning = manifest.finding, manifest.provenance, manifest.tuning
    members = "\n".join(
        f"| {m.name} | {m.architecture} | {m.size} px | {'votes' if place else 'base classifier'} |"
        for place, m in enumerate(manifest.members)
    )
    splits = "\n".join(
        f"| {part} | {images} | {patients} | {positives} |"
        for part, (images, patients, positives) in provenance.counts.items()
    )
    modes = "\n".join(
        f"| {mode} | {t.base.negative_below:.4f} | {t.base.positive_above:.4f} "
        f"| {t.tta_max_spread:.4f} | {t.min_agreement:.2f} | "
        + (
            f"{t.committee.negative_below:.4f} | {t.committee.positive_above:.4f} |"
            if t.committee
            else "any | any |"
        )
        for mode, t in tuning.modes.items()
    )
    segmenters = (
        "Lung and device segmenters serve the lung whiteness index, and change no verdict.\n"
        if manifest.lungs and manifest.devices
        else ""
    )
    return f"""# Model card: {version}

{product.RESEARCH_USE} The bundle triages frontal chest radiographs of adults for
{finding.name} ({finding.code.scheme} {finding.code.value}) and for nothing else.
A radiologist must still read every film.

## Networks

| Member | Architecture | Input | Role |
|---|---|---|---|
{members}

A view gate at {manifest.gate.size} px decides first whether the image is an upright frontal chest.
{segmenters}
## Data

Recipe `{provenance.recipe}`, seed {provenance.seed}. No patient is in two splits.

| Split | Images | Patients | Positive images |
|---|---|---|---|
{splits}

{provenance.credit or "The source of the data was not stated."}

## Operating points

Probabilities were fitted where {tuning.prevalence:.1%} of images are positive. They overstate the
risk where the finding is rarer.

| Mode | Base: negative below | Base: positive above | TTA spread | Agreement \
| Committee: negative below | Committee: positive above |
|---|---|---|---|---|---|---|
{modes}

## Limits

The networks know the devices and patients of their training data only. Run `atcxr calibrate` and
`atcxr evaluate` on local films before anyone acts on a result.
"""
