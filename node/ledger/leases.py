"""Leases that run out, so that a frozen host holds nothing for ever. One host alone needs none."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql

from node.ledger.tables import leases

LEASE_SECONDS = 15


@contextmanager
def brief_transaction(engine: sa.Engine) -> Iterator[sa.Connection]:
    """PostgreSQL ends it if this host freezes inside it, and so frees the rows that it has locked."""
    with engine.begin() as db:
        if engine.name == "postgresql":
            db.exec_driver_sql(
                f"SET LOCAL idle_in_transaction_session_timeout = '{LEASE_SECONDS}s'"
            )
        yield db


@dataclass(frozen=True)
class Leases:
    """Those of one holder. The database's clock times them, so the hosts' clocks may differ."""

    engine: sa.Engine
    seconds: float = LEASE_SECONDS
    holder: str = field(default_factory=lambda: uuid.uuid4().hex)

    @property
    def are_needed(self) -> bool:
        return self.engine.name == "postgresql"

    def take(self, name: str) -> bool:
        """False if another holds it. One that was renewed far in the future has run out too."""
        lapsed = sa.func.abs(_NOW - leases.c.renewed_at) > self.seconds
        ours = {"holder": self.holder, "renewed_at": _NOW}
        insert = postgresql.insert(leases).values(name=name, **ours)
        take = insert.on_conflict_do_update(
            index_elements=["name"], set_=ours, where=lapsed | (leases.c.holder == self.holder)
        )
        with brief_transaction(self.engine) as db:
            return db.execute(take.returning(leases.c.name)).first() is not None

    def renew(self, name: str) -> bool:
        """False once another has taken it, even if that one has let it go again."""
        with brief_transaction(self.engine) as db:
            renewal = leases.update().where(self._ours(name)).values(renewed_at=_NOW)
            return bool(db.execute(renewal).rowcount)

    def release(self, name: str) -> None:
        with brief_transaction(self.engine) as db:
            db.execute(leases.delete().where(self._ours(name)))

    def _ours(self, name: str) -> sa.ColumnElement[bool]:
        return (leases.c.name == name) & (leases.c.holder == self.holder)


_NOW = sa.cast(sa.extract("epoch", sa.func.clock_timestamp()), sa.Double)
