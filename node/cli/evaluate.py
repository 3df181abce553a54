"""`atcxr evaluate`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from node.cli import options
from node.cli.terminal import track


def evaluate(
    images: options.OptionalImages = None,
    labels: options.OptionalLabels = None,
    reviews: options.Reviews = False,
    out: Annotated[Path, typer.Option(file_okay=False, help="The folder for the report.")] = Path(
        "evaluation"
    ),
    split: options.SplitTable = None,
    part: Annotated[
        Literal["train", "calibration", "test", "all"] | None,
        typer.Option(help="The part of the split to score. [default: test]"),
    ] = None,
    skip_missing: options.SkipMissing = False,
    bundle: options.Bundle = None,
    site: options.Site = None,
    mode: options.Mode = None,
    router: options.Router = None,
    cost_weight: options.CostWeight = None,
    config: options.TriageConfig = None,
    vlm_alone: Annotated[
        bool, typer.Option("--vlm-alone", help="Also score the configured VLM on every image.")
    ] = False,
) -> None:
    """Score the served pipeline on labelled images, and write a JSON and an HTML report."""
    from node.cli.figures import report
    from node.cli.labelled import one_part, read_examples
    from node.cli.triage_options import triage_settings
    from pipeline.datasets.splits import Part
    from pipeline.evaluation.observe import observe
    from pipeline.triage import Pipeline

    config = options.node_config(config, needed=not images)
    settings = triage_settings(
        config, bundle=bundle, site=site, mode=mode, router=router, cost_weight=cost_weight
    )
    pipeline = Pipeline(settings.for_past_studies())
    setup = pipeline.setup
    examples = read_examples(
        [images] if images else [],
        labels,
        setup.finding.label,
        split=split,
        skip_missing=skip_missing,
        config=config,
        reviews=reviews,
    )
    examples, which = one_part(examples, part, Part.TEST)
    out.mkdir(parents=True, exist_ok=True)
    profile = f"site profile {settings.site.name}" if settings.site else "no site profile"
    subject = (
        f"Bundle {setup.bundle} for {setup.finding.name}, {setup.mode} mode, {profile}, on {which}"
    )
    report(observe(pipeline, examples, track, vlm_alone=vlm_alone), subject, out)
