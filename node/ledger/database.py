"""Opening the ledger's database: SQLite in the data folder, or PostgreSQL for several hosts."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from node.config.cluster import ClusterSettings
from pipeline.base.errors import SettingsError

FILE = "ledger.sqlite"


def connect(data_dir: Path, cluster: ClusterSettings | None = None) -> sa.Engine:
    """Parameters are patient data, so they stay out of exceptions."""
    return _postgresql(cluster) if cluster else _sqlite(data_dir)


def _postgresql(cluster: ClusterSettings) -> sa.Engine:
    if not (find_spec("psycopg") and find_spec("celery")):
        raise SettingsError(
            '[cluster] needs more packages; in a clone, run: pip install ".[cluster]"'
        )
    password = cluster.database_password.reveal() if cluster.database_password else None
    return sa.create_engine(
        sa.make_url(cluster.database_url).set(drivername="postgresql+psycopg", password=password),
        hide_parameters=True,
        pool_pre_ping=True,
        max_overflow=20,
        connect_args={"connect_timeout": 10, "tcp_user_timeout": 30_000, "keepalives_idle": 30},
    )


def _sqlite(data_dir: Path) -> sa.Engine:
    url = sa.URL.create("sqlite", database=str(data_dir / FILE))
    # One connection a process makes threads queue for it, where SQLite's own lock would make them
    # sleep and try again.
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


def upsert(
    db: sa.Connection, table: sa.Table, row: Mapping[str, object], changes: Mapping[str, object]
) -> None:
    """Insert `row`; or, if its key is taken, make `changes` to the row that has it."""
    insert = (postgresql if db.dialect.name == "postgresql" else sqlite).insert(table).values(row)
    db.execute(insert.on_conflict_do_update(index_elements=table.primary_key, set_=changes))


def _lock_key(name: str) -> sa.ColumnElement[int]:
    return sa.cast(int.from_bytes(hashlib.sha256(name.encode()).digest()[:7]), sa.BigInteger)


def take_turns(db: sa.Connection, name: str) -> None:
    """Until this transaction ends, others of the same name wait. SQLite's writers always do."""
    if db.dialect.name == "postgresql":
        db.execute(sa.select(sa.func.pg_advisory_xact_lock(_lock_key(name))))


@contextmanager
def sole(engine: sa.Engine, name: str) -> Iterator[bool]:
    """Whether no other host is doing what has this name. If so, none starts before the end."""
    if engine.name != "postgresql":
        yield True
        return
    with engine.connect() as db:
        yield bool(db.scalar(sa.select(sa.func.pg_try_advisory_xact_lock(_lock_key(name)))))


def open_ledger(data_dir: Path, cluster: ClusterSettings | None = None) -> sa.Engine:
    """The ledger, created or migrated to this version's tables."""
    from alembic import command, config, util

    if not cluster:
        (data_dir / FILE).touch(0o600)  # SQLite gives its side files the same mode
    engine, where = connect(data_dir, cluster), cluster.database_url if cluster else data_dir / FILE
    settings = config.Config()
    location = str(Path(__file__).with_name("migrations"))
    settings.set_main_option("script_location", location.replace("%", "%%"))
    try:
        with engine.begin() as connection:
            take_turns(connection, "migration")
            settings.attributes["connection"] = connection
            command.upgrade(settings, "head")
    except util.CommandError as error:
        raise SettingsError(
            f"{where}: was written by a later version; upgrade atcxr-node"
        ) from error
    except sa.exc.DatabaseError as error:
        raise SettingsError(
            f"{where}: cannot be opened: {str(error.orig).splitlines()[0]}"
        ) from error
    return engine


def existing_ledger(data_dir: Path, cluster: ClusterSettings | None = None) -> sa.Engine:
    if not (cluster or (data_dir / FILE).exists()):
        raise SettingsError(f"{data_dir}: holds no ledger; the node has not run there yet")
    return open_ledger(data_dir, cluster)
