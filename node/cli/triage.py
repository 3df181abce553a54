"""`atcxr triage`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from node.cli import options
from node.cli.terminal import say, show_table, track
from pipeline.base import product
from pipeline.base.errors import DataError


def triage(
    paths: Annotated[
        list[Path], typer.Argument(help="DICOM, PNG or JPEG files, or folders of them.")
    ],
    as_json: Annotated[
        bool, typer.Option("--json", help="Print a line of JSON for each file.")
    ] = False,
    out: Annotated[
        Path | None, typer.Option(help="Write traces, pictures and result objects here.")
    ] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Explain every outcome, not only raised ones.")
    ] = False,
    bundle: options.Bundle = None,
    site: options.Site = None,
    mode: options.Mode = None,
    router: options.Router = None,
    cost_weight: options.CostWeight = None,
    config: options.TriageConfig = None,
) -> None:
    """Triage files, with no server. A bad file gets its own line and does not stop the rest."""
    from node.cli.triage_options import triage_settings
    from node.offline.batch import files_to_triage, triage_file
    from pipeline.triage import Pipeline

    if not (files := files_to_triage(paths, out)):
        raise DataError(f"there are no files in {', '.join(map(str, paths))}")
    pipeline = Pipeline(
        triage_settings(
            config, bundle=bundle, site=site, mode=mode, router=router, cost_weight=cost_weight
        )
    )
    rows = []
    for file in track(files, "Triaging"):
        line = triage_file(pipeline, file, out, explain=explain)
        if as_json:
            typer.echo(json.dumps(line))
        else:
            rows.append([line[key] for key in ("file", "outcome", "probability", "reason")])
    if not as_json:
        show_table(("File", "Outcome", "Probability", "Reason"), rows)
        say(f"Covers {pipeline.setup.first.name} only. {product.RESEARCH_USE}")
        if out:
            say(f"Results are in {out}; index.jsonl there says which folder is which file's.")
