"""`atcxr doctor`."""

import json
import os
from dataclasses import asdict

import typer

from node.cli import options
from node.cli.terminal import show_table


def doctor(
    config: options.ConfigFile = options.DEFAULT_CONFIG, as_json: options.Json = False
) -> None:
    """Check the config, bundle, disk, ports, certificates and destinations. Exits 1 if any fails."""
    from node.config.file import load_config
    from node.operations.doctor import Check, examine

    checks = [
        Check("config", "ok", f"{config} is valid"),
        *examine(config, load_config(config, os.environ)),
    ]
    if as_json:
        typer.echo(json.dumps([asdict(check) for check in checks], indent=2))
    else:
        show_table(
            ("Check", "Result", "Details"), [(c.subject, c.result, c.message) for c in checks]
        )
    raise typer.Exit(any(check.result == "failed" for check in checks))
