"""`atcxr reviews`."""

import os
import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from node.cli import options
from node.cli.terminal import say

if TYPE_CHECKING:
    from node.ledger.labels import ReviewedImage


def reviews(
    out: Annotated[Path, typer.Option(dir_okay=False, help="The table to write.")] = Path(
        "reviews.csv"
    ),
    images: Annotated[
        Path | None,
        typer.Option(
            file_okay=False,
            help="Copy their images here, beyond retention's reach, and list only those.",
        ),
    ] = None,
    config: options.ConfigFile = options.DEFAULT_CONFIG,
) -> None:
    """Export the console's reviews as a label table. It names patients, and so do the images."""
    from node.cli.ledger_access import opened, user
    from node.labels.review_table import review_table
    from node.ledger.cases import Cases
    from node.ledger.labels import reviewed_images
    from pipeline.datasets.labels import BIASED_SAMPLE

    with opened(config) as (settings, ledger):
        reviewed = reviewed_images(ledger)
        Cases(ledger).note("exported", user(), "reviews and images" if images else "reviews")
    usual = os.umask(0o077)
    try:
        if images:
            reviewed = [
                case for case in reviewed if _is_copied(case, settings.node.data_dir, images)
            ]
        out.parent.mkdir(parents=True, exist_ok=True)
        out.write_bytes(review_table(reviewed))
    finally:
        os.umask(usual)
    say(f"Wrote the reviews of {len(reviewed)} images to {out}. {BIASED_SAMPLE}")


def _is_copied(case: "ReviewedImage", data_dir: Path, images: Path) -> bool:
    """Copy its image if that is usable. True if a copy is there, even an earlier export's."""
    from node.storage.spool import Spool

    image_id = case.run.image_id
    copy = images / image_id[:2] / image_id
    if case.usable:
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(Spool(data_dir).image(image_id), copy)
    return copy.exists()
