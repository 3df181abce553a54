"""`atcxr health`."""

import socket
import time
from typing import Annotated

import typer

from node.cli import options
from node.cli.terminal import fail, say


def health(
    config: options.ConfigFile = options.DEFAULT_CONFIG,
    stall_seconds: Annotated[
        float, typer.Option(help="How long cases may wait with none finished.")
    ] = 600,
    port: Annotated[
        bool, typer.Option(help="Check the DICOM port. A host that only works has none.")
    ] = True,
) -> None:
    """For a supervisor: exits 0 if the port listens, the ledger answers and work is moving."""
    from node.cli.ledger_access import opened
    from node.ledger.overview import is_stalled

    with opened(config) as (settings, ledger):
        problem = (
            "cases wait, and no worker finishes any"
            if is_stalled(ledger, time.time() - stall_seconds)
            else None
        )
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.node.host, settings.node.host)
    try:
        if port:
            socket.create_connection((host, settings.node.port), 5).close()
    except OSError as error:
        problem = f"{host}:{settings.node.port} does not listen: {error.strerror or error}"
    if problem:
        fail(problem)
        raise typer.Exit(1)
    say("healthy")
