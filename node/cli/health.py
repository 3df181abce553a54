"""`atcxr health`."""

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
    from node.operations.readiness import problems

    with opened(config) as (settings, ledger):
        found = list(problems(settings.node, ledger, stall_seconds, port=port))
    if found:
        fail("; ".join(found))
        raise typer.Exit(1)
    say("healthy")
