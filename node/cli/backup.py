"""`atcxr backup`."""

from pathlib import Path
from typing import Annotated

import typer

from node.cli import options
from node.cli.terminal import say


def backup(
    folder: Annotated[Path, typer.Argument(file_okay=False, help="A new folder.")],
    config: options.ConfigFile = options.DEFAULT_CONFIG,
) -> None:
    """Copy the ledger, the images and the results. The node can go on running."""
    from node.cli.ledger_access import opened, user
    from node.ledger.cases import Cases
    from node.operations.backup import back_up

    with opened(config) as (settings, ledger):
        back_up(ledger, settings.node.data_dir, folder)
        Cases(ledger).note("exported", user(), "a backup")
    others = (config, settings.triage.site, settings.triage.bundle)
    say(f"Wrote {folder}, which holds patient data. To restore, make it node.data_dir.")
    say(f"Keep a copy of {' and '.join(str(path) for path in others if path)} too.")
