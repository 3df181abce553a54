"""Writes that survive a power cut."""

import os
import shutil
import stat
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

PRIVATE = 0o700


def sync(path: Path) -> None:
    """Flush a file, or a folder's list of names."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def make_folder(folder: Path, mode: int = PRIVATE) -> None:
    if not folder.is_dir():
        make_folder(folder.parent, mode)
        folder.mkdir(mode, exist_ok=True)
        _permit(folder, mode)
        sync(folder.parent)


def _permit(path: Path, mode: int) -> None:
    with suppress(OSError):  # a Windows share has no modes
        path.chmod(mode | path.stat().st_mode & stat.S_ISGID)


def move_into_place(partial: Path, final: Path) -> None:
    sync(partial)
    make_folder(final.parent)
    partial.replace(final)
    sync(final.parent)


def write_folder(folder: Path, files: Mapping[str, bytes | Path], mode: int = PRIVATE) -> None:
    """The folder appears whole or not at all. A path stands for the content of that file."""
    partial = folder.with_name(f".{folder.name}.partial")
    make_folder(partial, mode)
    try:
        for name, content in files.items():
            if isinstance(content, Path):
                shutil.copyfile(content, partial / name)
            else:
                (partial / name).write_bytes(content)
            _permit(partial / name, mode & 0o666)
            sync(partial / name)
        move_into_place(partial, folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
