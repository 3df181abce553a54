"""A damaged ledger: the error, and the note by which every process of the node learns of it."""

import sqlite3
from contextlib import suppress
from pathlib import Path

import sqlalchemy as sa

from pipeline.base.errors import SettingsError

DAMAGED = "the ledger is damaged; stop the node, and run atcxr recover"
_NOTE = "ledger.damaged"


class LedgerError(SettingsError, sa.exc.SQLAlchemyError):
    """The ledger is lost or damaged, or does not belong to the spool beside it."""


def is_damage(error: BaseException) -> bool:
    primary_code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return primary_code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def note_damage(data_dir: Path) -> None:
    with suppress(OSError):  # then no image can be stored either
        (data_dir / _NOTE).touch(0o600)


def is_noted_as_damaged(data_dir: Path) -> bool:
    return (data_dir / _NOTE).exists()


def forget_damage(data_dir: Path) -> None:
    (data_dir / _NOTE).unlink(missing_ok=True)
