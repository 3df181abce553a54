"""Opening the ledger's database."""

from pathlib import Path
from typing import Any

import sqlalchemy as sa

from pipeline.errors import SettingsError

FILE = "ledger.sqlite"


def connect(data_dir: Path) -> sa.Engine:
    url = sa.URL.create("sqlite", database=str(data_dir / FILE))
    # Parameters are patient data, so they stay out of exceptions. One connection a process makes
    # threads queue for it, where SQLite's own lock would make them sleep and try again.
    engine = sa.create_engine(
        url, hide_parameters=True, pool_size=1, max_overflow=0, connect_args={"timeout": 30}
    )

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _record: Any) -> None:
        connection.isolation_level = None
        for pragma in (
            "journal_mode=WAL",
            "synchronous=FULL",
            "foreign_keys=ON",
            "secure_delete=ON",
        ):
            connection.execute(f"PRAGMA {pragma}")

    @sa.event.listens_for(engine, "begin")
    def lock_at_once(connection: sa.Connection) -> None:
        # A transaction that reads first and writes later would fail instead of waiting its turn.
        reading = connection.get_execution_options().get("read_only")
        connection.exec_driver_sql("BEGIN" if reading else "BEGIN IMMEDIATE")

    return engine


def reading(engine: sa.Engine) -> sa.Connection:
    return engine.connect().execution_options(read_only=True)


def open_ledger(data_dir: Path) -> sa.Engine:
    """The ledger, created or migrated to this version's tables."""
    from alembic import command, config, util

    (data_dir / FILE).touch(0o600)  # SQLite gives its side files the same mode
    engine = connect(data_dir)
    settings = config.Config()
    location = str(Path(__file__).with_name("migrations"))
    settings.set_main_option("script_location", location.replace("%", "%%"))
    try:
        with engine.begin() as connection:
            settings.attributes["connection"] = connection
            command.upgrade(settings, "head")
    except util.CommandError as error:
        raise SettingsError(
            f"{data_dir / FILE}: was written by a later version; upgrade atcxr-node"
        ) from error
    except sa.exc.DatabaseError as error:
        raise SettingsError(f"{data_dir / FILE}: cannot be opened: {error.orig}") from error
    return engine


def existing_ledger(data_dir: Path) -> sa.Engine:
    if not (data_dir / FILE).exists():
        raise SettingsError(f"{data_dir}: holds no ledger; the node has not run there yet")
    return open_ledger(data_dir)
