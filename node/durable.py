"""Writes that survive a power cut."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path


def sync(path: Path) -> None:
    """Flush a file, or a folder's list of names."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def make_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        sync(folder.parent)


def move_into_place(partial: Path, final: Path) -> None:
    sync(partial)
    make_folder(final.parent)
    partial.replace(final)
    sync(final.parent)


def write_folder(folder: Path, files: Mapping[str, bytes | Path]) -> None:
    """The folder appears whole or not at all. A path stands for the content of that file."""
    partial = folder.with_name(f".{folder.name}.partial")
    make_folder(partial)
    try:
        for name, content in files.items():
            if isinstance(content, Path):
                shutil.copyfile(content, partial / name)
            else:
                (partial / name).write_bytes(content)
            sync(partial / name)
        move_into_place(partial, folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
