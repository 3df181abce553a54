"""`atcxr recover`."""

import os
from typing import Annotated

import typer

from node.cli import options
from node.cli.terminal import say


def recover(
    config: options.ConfigFile = options.DEFAULT_CONFIG,
    assume_live: Annotated[
        bool,
        typer.Option(
            "--assume-live",
            help="Take images that an earlier version stored as live, and not as shadowed. "
            "Use it only if there was no shadow mode and no backfill.",
        ),
    ] = False,
) -> None:
    """Rebuild a lost, damaged or outdated ledger from the images and results. Stop the node first."""
    from node.cli.ledger_access import require_own_folder, user
    from node.config.file import load_config
    from node.ledger.tables import Role
    from node.operations import recovery

    settings = load_config(config, os.environ)
    require_own_folder(settings.node.data_dir)
    role = Role.LIVE if assume_live else Role.SHADOW
    done = recovery.recover(settings, user(), role)
    ledger = "the ledger, which was sound" if done.kept_ledger else "a new ledger"
    say(f"Added {done.images} images and {done.finished} results to {ledger}.")
    say(f"{done.waiting} images wait for a worker.")
    say(f"{done.pending} deliveries will go out. Any that went before have the same UIDs.")
    if done.parked:
        say(f"{done.parked} deliveries are parked: run atcxr retry, or atcxr discard.")
    if done.without_receipt:
        say(f"{done.without_receipt} images of an earlier version were given the role {role}.")
    say(f"{done.aside} has the old ledger, if there was one. It holds patient data.")
    say("Now start the node.")
