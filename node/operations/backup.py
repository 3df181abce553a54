"""A copy of the data folder that a node can start from, made while one runs."""

import os
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import sqlalchemy as sa

from node.ledger.database import FILE
from node.ledger.tables import UNFINISHED
from node.storage.durable import make_folder, sync
from node.storage.spool import Spool
from pipeline.base.errors import SettingsError


def back_up(ledger: sa.Engine, data_dir: Path, out: Path) -> None:
    if ledger.name != "sqlite":
        raise SettingsError("with [cluster], use pg_dump, and then copy the shared folder")
    if out.resolve().is_relative_to(data_dir.resolve()) or (out.exists() and any(out.iterdir())):
        raise SettingsError(f"{out}: name a new folder, outside {data_dir}")
    make_folder(out)
    # Files come before their rows and go after them, so those of either moment are needed.
    _copy_new_files(data_dir, out)
    (partial := out / f".{FILE}.partial").touch(0o600)
    with ledger.connect() as db:
        db.connection.cursor().execute("VACUUM INTO ?", [str(partial)])
    _copy_new_files(data_dir, out)
    _forget_the_skipped(partial, Spool(out))
    os.sync()
    partial.replace(out / FILE)  # last, so that an unfinished copy is not taken for a whole one
    sync(out)


def _forget_the_skipped(ledger: Path, spool: Spool) -> None:
    """An image that waited in the snapshot, and has gone since, was skipped in between."""
    with closing(sqlite3.connect(ledger)) as db, db:
        waiting = db.execute("SELECT id FROM cases WHERE state IN (?, ?)", UNFINISHED).fetchall()
        gone = [case for case in waiting if not spool.image(*case).exists()]
        db.executemany("DELETE FROM cases WHERE id = ?", gone)


def _copy_new_files(data_dir: Path, out: Path) -> None:
    for pattern in ("spool/*/*", "results/*/[!.]*/*"):
        for file in data_dir.glob(pattern):
            if not (copy := out / file.relative_to(data_dir)).exists():
                make_folder(copy.parent)
                with suppress(FileNotFoundError):  # retention has just taken it
                    shutil.copyfile(file, copy)
                    copy.chmod(0o600)
