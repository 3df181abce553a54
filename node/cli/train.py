"""`atcxr train`."""

from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from node.cli import options
from node.cli.terminal import say, track
from pipeline.base.errors import SettingsError

if TYPE_CHECKING:
    from pipeline.datasets.labels import Example
    from pipeline.datasets.splits import Split
    from pipeline.training.recipe import Recipe


def train(
    out: Annotated[Path, typer.Option(file_okay=False, help="A new folder for the bundle.")],
    images: options.OptionalImages = None,
    labels: options.OptionalLabels = None,
    reviews: options.Reviews = False,
    reports: options.Reports = False,
    config: Annotated[
        Path | None, typer.Option("--config", "-c", help="The node whose cases to use.")
    ] = None,
    split: options.SplitTable = None,
    expert_labels: Annotated[
        Path | None,
        typer.Option(
            help="Better labels for some images. They serve calibration only, and train nothing."
        ),
    ] = None,
    recipe: Annotated[
        str, typer.Option(help="shipped, baseline, paper, or a TOML file.")
    ] = "shipped",
    steps: Annotated[
        int | None, typer.Option(min=1, help="Steps for every member, instead of the recipe's.")
    ] = None,
    seed: Annotated[int | None, typer.Option(min=0, help="Instead of the recipe's seed.")] = None,
    folds: Annotated[
        int | None, typer.Option(min=2, help="Cross-validate by patient; OUT gets only the report.")
    ] = None,
    views: Annotated[
        Path | None,
        typer.Option(
            exists=True, file_okay=False, help="Train a new view gate on this folder's subfolders."
        ),
    ] = None,
    lungs: Annotated[
        Path | None,
        typer.Option(
            exists=True,
            file_okay=False,
            help="Train new segmenters on this folder's images/ and masks/.",
        ),
    ] = None,
    credit: Annotated[
        str, typer.Option(help="For the model card: the data's source and terms.")
    ] = "",
    work: Annotated[
        Path | None, typer.Option(help="Decoded images and checkpoints. [default: OUT.work]")
    ] = None,
    device: Annotated[
        str | None, typer.Option(help="cpu, cuda, cuda:1... [default: a GPU if there is one]")
    ] = None,
    skip_missing: options.SkipMissing = False,
) -> None:
    """Train, calibrate and score a bundle. Run the same command again to resume."""
    if not all(map(find_spec, ("torch", "timm", "transformers", "onnx", "sklearn"))):
        raise SettingsError('training needs more packages; in a clone, run: pip install ".[train]"')

    from node.cli.figures import report
    from node.cli.labelled import read_examples, warn_of_few_positives
    from pipeline.datasets.labels import caveat, read_labels, tally
    from pipeline.datasets.splits import Part, random_split, stated_split, write_split
    from pipeline.evaluation.observe import observe
    from pipeline.training.recipe import load_recipe
    from pipeline.triage import Pipeline
    from pipeline.triage_settings import TriageSettings

    plan = load_recipe(recipe, steps, seed)
    examples = read_examples(
        [images] if images else [],
        labels,
        plan.findings,
        split=split,
        skip_missing=skip_missing,
        config=options.node_config(config, needed=not images),
        reviews=reviews,
        reports=reports,
    )
    if unfit := sum(not example.assessed for example in examples):
        say(f"Left out {unfit} images that the node did not assess.", stderr=True)
        examples = [example for example in examples if example.assessed]
    credit = f"{credit}\n\n{caveat(examples)}".strip()
    stated = stated_split(examples)
    parts = stated or random_split(examples, plan.seed)
    if expert_labels:
        if not images or folds:
            raise SettingsError("--expert-labels needs --images, and excludes --folds")
        better = read_labels(expert_labels, [images], plan.findings, skip_missing=skip_missing)
        parts = replace(parts, calibration=_relabelled(parts.calibration, better))
    plan = _with_enough_labels(plan, parts)

    from pipeline.training.cross_validation import cross_validate
    from pipeline.training.descent import Workspace
    from pipeline.training.job import TrainingJob, choose_device

    work = work or Path(f"{out.resolve()}.work")
    job = TrainingJob(plan, Workspace(work, choose_device(device), track), views, lungs, credit)
    if folds:
        pool = (
            stated.train + stated.calibration if stated else examples
        )  # a test split decides nothing
        report(
            cross_validate(job, pool, folds), f"Recipe {plan.name}, {folds} folds by patient", out
        )
        return
    for part in Part:
        count, patients, positives = tally(parts.part(part))
        first, *others = (f"{positives.get(f.key, 0)} positive for {f.key}" for f in plan.findings)
        say(", ".join([f"{part}: {count} images, {patients} patients", first, *others]))
    warn_of_few_positives(parts.calibration)
    if not stated:
        write_split(
            parts,
            images or examples[0].path.parents[1],
            table := Path(f"{out.resolve()}.split.csv"),
        )
        say(f"Wrote the split to {table}. Pass it as --split to evaluate, or to bundle add.")
    bundle = job.train(parts, out)
    say(f"Wrote the bundle {bundle.version} to {out}. {work} is only needed to resume.")
    if parts.test:
        observations = observe(
            Pipeline(TriageSettings(bundle=out, all_findings=True)), parts.test, track
        )
        report(observations, f"Bundle {bundle.version}, on the test split", out / "evaluation")


def _relabelled(examples: "list[Example]", better: "list[Example]") -> "list[Example]":
    truths = {example.path: example.truth for example in better}
    return [replace(e, truth={**e.truth, **truths.get(e.path, {})}) for e in examples]


def _with_enough_labels(recipe: "Recipe", split: "Split") -> "Recipe":
    """A table that labels the first finding alone still trains a bundle, for that finding."""
    from pipeline.calibration.bundle_calibration import FEWEST_OF_EACH

    def has_enough(key: str) -> bool:
        labels = [[e.truth.get(key) for e in part] for part in (split.train, split.calibration)]
        return all(each.count(said) >= FEWEST_OF_EACH for each in labels for said in (True, False))

    kept = recipe.within([finding.key for finding in recipe.findings if has_enough(finding.key)])
    if dropped := [finding.key for finding in recipe.findings if finding not in kept.findings]:
        say(
            f"Left out, with too few positive or negative labels: {', '.join(dropped)}.",
            stderr=True,
        )
    return kept
