"""The data folder: private to the service's user, and used by one node at a time."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from node.storage.durable import PRIVATE, make_folder
from pipeline.base.errors import SettingsError


@contextmanager
def own_data_folder(folder: Path, receiver: str) -> Iterator[None]:
    try:
        make_folder(folder)
        if folder.stat().st_uid == os.geteuid():
            folder.chmod(PRIVATE)
        lock = FileLock(folder / f"{receiver}.lock", mode=0o600).acquire(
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


def same_folder(folder: Path) -> Callable[[], None]:
    """A check that fails once a restore has put another folder there. Its ledger is not ours."""
    ours = folder.stat().st_ino

    def check() -> None:
        if folder.stat().st_ino != ours:
            raise SettingsError("the data folder was replaced; restart the node")

    return check


def is_in_use(folder: Path) -> bool:
    for file in folder.glob("*.lock"):
        try:
            FileLock(file, mode=0o600).acquire(timeout=0).lock.release()
        except Timeout:
            return True
    return False
