"""The public data sets that docs/contributing.md lists, and Markdown tables of results."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from pipeline.datasets.labels import read_labels
from pipeline.datasets.splits import Split, stated_split, with_split_table
from pipeline.models.bundle import open_bundle


def folder(name: str) -> Path:
    if not os.environ.get("ATCXR_TEST_DATA"):
        raise SystemExit("set ATCXR_TEST_DATA to the folder that docs/contributing.md describes")
    return Path(os.environ["ATCXR_TEST_DATA"], name)


def nih() -> Split:
    root = folder("nih")
    split = stated_split(
        with_split_table(
            read_labels(root / "labels.csv", [root / "images"], open_bundle().manifest.findings),
            root / "split.csv",
        )
    )
    assert split
    return split


def second_site() -> list[Path]:
    return sorted(folder("second_site").rglob("*.jpg"))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"| {' | '.join(headings)} |\n|{'---|' * len(headings)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()


def count(flags: Iterable[object]) -> str:
    found = [bool(flag) for flag in flags]
    return f"{sum(found)} of {len(found)} ({sum(found) / len(found):.1%})"
