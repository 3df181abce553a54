"""The data folder: private to the service's user, and used by one node at a time."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from node.durable import PRIVATE, make_folder
from pipeline.errors import SettingsError

_LOCK = "node.lock"


@contextmanager
def own_data_folder(folder: Path) -> Iterator[None]:
    try:
        make_folder(folder)
        if folder.stat().st_uid == os.geteuid():
            folder.chmod(PRIVATE)
        lock = FileLock(folder / _LOCK, mode=0o600).acquire(
            timeout=1
        )  # `is_in_use` takes it briefly
    except Timeout as error:
        raise SettingsError(
            f"another node is running on {folder}; give each its own data_dir"
        ) from error
    except OSError as error:
        raise SettingsError(
            f"node.data_dir: {folder} cannot be written: {error.strerror}"
        ) from error
    with lock:
        yield


def is_in_use(folder: Path) -> bool:
    if not (folder / _LOCK).exists():
        return False
    try:
        with FileLock(folder / _LOCK, mode=0o600).acquire(timeout=0):
            return False
    except Timeout:
        return True
