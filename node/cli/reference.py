"""The command reference, written from the commands themselves."""

from collections.abc import Iterator
from typing import Any

import typer

from node.cli.main import app


def commands(group: Any = None, path: str = "atcxr") -> Iterator[tuple[str, Any]]:
    for name, command in (group or typer.main.get_command(app)).commands.items():  # type: ignore[union-attr]
        if hasattr(command, "commands"):
            yield from commands(command, f"{path} {name}")
        else:
            yield f"{path} {name}", command


def command_reference() -> str:
    lines = []
    for name, command in commands():
        lines += [f"## `{name}`", "", " ".join(command.help.split()), ""]
        lines += ["| Takes | Default | Meaning |", "|---|---|---|", *map(_row, command.params), ""]
    return "\n".join(lines)


def _row(parameter: Any) -> str:
    meaning, _, stated = (parameter.help or "").partition(" [default: ")
    if parameter.param_type_name == "argument":
        names = [parameter.name.upper() + "..." * (parameter.nargs == -1)]
    else:
        names = [*parameter.opts, *parameter.secondary_opts]
    default = (
        "" if parameter.default is None or parameter.default is False else f"`{parameter.default}`"
    )
    shown = "required" if parameter.required else stated.removesuffix("]") or default
    return f"| `{'`, `'.join(names)}` | {shown} | {meaning} |"
