"""`atcxr demo`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from node.cli.stopping import stop_signal
from node.cli.terminal import say, show_table, track
from node.logs import configure_logging
from pipeline.base import product
from pipeline.base.errors import DataError


def demo(
    paths: Annotated[
        list[Path] | None, typer.Argument(help="Your own files, instead of the samples.")
    ] = None,
    out: Annotated[Path, typer.Option(help="Where to leave the pictures and reports.")] = Path(
        "atcxr-demo"
    ),
    serve: Annotated[
        bool, typer.Option("--serve", help="Then keep the node and its web console open.")
    ] = False,
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The console's port. 0 takes a free one.")
    ] = 8112,
) -> None:
    """Run the whole loop on this machine: push films to a node, and show what comes back."""
    from node.demo.films import demo_films
    from node.demo.run import running_demo
    from pipeline.ingest.sources import find_files

    configure_logging(logging.WARNING)
    films = {str(file): file for file in find_files(paths)} if paths else demo_films()
    if not films:
        raise DataError("there are no files to send")
    with running_demo(out, port if serve else None) as running:
        say(f"A node listens on 127.0.0.1:{running.port}. Sending {len(films)} films over DICOM.")
        rounds = {name: running.send(films[name]) for name in track(list(films), "Sending")}
        show_table(
            ("Film", "Outcome", "Probability", "Came back", "Reason"),
            [
                (name, r.outcome, r.probability, ", ".join(r.returned) or "nothing", r.reason)
                for name, r in rounds.items()
            ],
        )
        for name, done in rounds.items():
            if done.folder:
                say(f"{name}: {done.folder}")
        say(product.RESEARCH_USE)
        if serve:
            wait_for_stop = stop_signal()
            say(f"The console is at {running.console_url} until you press Ctrl-C.")
            wait_for_stop()
