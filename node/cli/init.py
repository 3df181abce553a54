"""`atcxr init`."""

from pathlib import Path
from typing import Annotated

import typer

from node.cli import options
from node.cli.terminal import say
from pipeline.base.errors import SettingsError


def init(
    file: Annotated[
        Path | None, typer.Argument(help="Where to write it. [default: atcxr.toml]")
    ] = None,
    config: Annotated[
        Path, typer.Option("--config", "-c", help="The same as FILE.")
    ] = options.DEFAULT_CONFIG,
    force: Annotated[bool, typer.Option("--force", help="Replace a file that exists.")] = False,
) -> None:
    """Write a commented config file."""
    from node.config.text import starter_config

    file = file or config
    if file.is_dir():
        file /= options.DEFAULT_CONFIG
    if file.exists() and not force:
        raise SettingsError(f"{file} exists; name another file, or pass --force to replace it")
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(starter_config(), encoding="utf-8")
    say(
        f"Wrote {file}. Enter your PACS under [[destinations]], then run atcxr doctor and atcxr serve."
    )
