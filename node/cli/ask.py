"""`atcxr ask`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from node.cli import options
from node.cli.terminal import say, show_table
from pipeline.base import product


def ask(
    image: Annotated[Path, typer.Argument(help="A DICOM, PNG or JPEG file.")],
    question: Annotated[str, typer.Argument(help="In English. A configured VLM may be sent it.")],
    context: Annotated[
        str, typer.Option(help="What is known of the patient. No language model gets it.")
    ] = "",
    as_json: options.Json = False,
    config: options.TriageConfig = None,
    bundle: options.Bundle = None,
    site: options.Site = None,
    mode: options.Mode = None,
) -> None:
    """Answer a question about one film from the tools' results, and show the path taken."""
    from node.cli.triage_options import triage_settings
    from pipeline.questions.ask import Asker
    from pipeline.triage import Pipeline

    reply = Asker(Pipeline(triage_settings(config, bundle=bundle, site=site, mode=mode)))(
        image, question, context
    )
    if as_json:
        path = [asdict(step) for step in reply.path]
        answer = {"answer": reply.statement.text, "claims": reply.statement.claims, "path": path}
        typer.echo(json.dumps({**answer, "notice": product.RESEARCH_USE}))
        return
    say(reply.statement.text)
    if reply.path:
        show_table(
            ("Step", "Probability"), [(step.action, step.probability) for step in reply.path]
        )
    say(product.RESEARCH_USE)
