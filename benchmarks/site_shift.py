"""How much of a new hospital is out of distribution, before and after calibration."""

from dataclasses import replace

import numpy as np

from benchmarks import data
from pipeline.base.progress import silent
from pipeline.calibration.site_calibration import Goal, fit_site
from pipeline.calibration.site_images import SiteImage, measure_site, read_patients
from pipeline.models.reference import Reference
from pipeline.triage import Pipeline

SPLITS = 20


def second_site_images(pipeline: Pipeline) -> list[SiteImage]:
    known = read_patients(data.folder("second_site/index.csv"), data.second_site())
    return measure_site(pipeline, known, silent, with_scores=False).usable


def share_beyond(images: list[SiteImage], reference: Reference, multiple: float = 1) -> float:
    return float(
        np.mean([reference.distance(i.radiomics) > multiple * reference.threshold for i in images])
    )


def halves(
    pipeline: Pipeline, images: list[SiteImage], *, named: bool, multiple: float = 1
) -> list[float]:
    """For each split: fitted on half the patients, the share of the other half's films beyond."""
    patients, shares = sorted({image.patient for image in images}), []
    for seed in range(SPLITS):
        half = set(np.random.default_rng(seed).permutation(patients)[: len(patients) // 2])
        fitted = [i if named else replace(i, patient="") for i in images if i.patient in half]
        reference = fit_site(fitted, pipeline.bundle, Goal()).reference
        shares.append(
            share_beyond([i for i in images if i.patient not in half], reference, multiple)
        )
    return shares


if __name__ == "__main__":
    served = Pipeline()
    films, cap = second_site_images(served), served.settings.max_distance_multiple
    rows = [("The bundle's", f"{share_beyond(films, served.calibration.reference):.1%}", "no cap")]
    for title, has_ids in (("Half the patients", True), ("The same, with no patient IDs", False)):
        found, capped = (halves(served, films, named=has_ids, multiple=m) for m in (1, cap))
        rows.append(
            (
                title,
                f"{np.mean(found):.1%} ({min(found):.0%} to {max(found):.0%})",
                f"{np.mean(capped):.1%}",
            )
        )
    print(f"{len(films)} films of {len({film.patient for film in films})} patients\n")
    data.print_table(("Reference", "Out of distribution", "Beyond the cap"), rows)
