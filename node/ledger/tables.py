"""The ledger's tables. Times are seconds since 1970, UTC. A change here needs a migration."""

from enum import StrEnum

import sqlalchemy as sa

from pipeline.base.verdict import Outcome


class CaseState(StrEnum):
    WAITING = "waiting"
    WORKING = "working"
    DONE = "done"


UNFINISHED = (CaseState.WAITING, CaseState.WORKING)


class DeliveryState(StrEnum):
    PENDING = "pending"
    STORED = "stored"
    PARKED = "parked"
    """It failed for good, and waits for `atcxr retry`."""
    WITHHELD = "withheld"
    """It is never to be sent."""
    CANCELLED = "cancelled"


UNDELIVERED = (DeliveryState.PENDING, DeliveryState.PARKED)


class Kept(StrEnum):
    """What retention has left of a case."""

    EVERYTHING = "everything"
    IDENTIFIERS = "identifiers"
    VERDICT = "verdict"


# The reading order. A case with no outcome yet may still turn out positive.
BY_PRIORITY = (
    Outcome.POSITIVE,
    Outcome.ABSTAIN,
    None,
    Outcome.NOT_ASSESSED,
    Outcome.NEGATIVE,
    Outcome.SKIPPED,
)
SCORE_EDGES = (0.01, 0.03, 0.1, 0.3)
SCORE_BINS = tuple(f"score_{place}" for place in range(len(SCORE_EDGES) + 1))

metadata = sa.MetaData()
_SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

cases = sa.Table(
    "cases",
    metadata,
    sa.Column("id", sa.String(32), primary_key=True),
    sa.Column("received_at", sa.Double, nullable=False),
    # A calling AE title and its address; or nothing, and a path below the watched folder.
    sa.Column("sender", sa.Text, nullable=False),
    sa.Column("origin", sa.Text, nullable=False),
    sa.Column("device", sa.Text, nullable=False),
    # Hashes of the pixel data as it came, and of whose image of what it claims to be.
    sa.Column("fingerprint", sa.String(64), nullable=False),
    sa.Column("subject", sa.String(64), nullable=False),
    sa.Column("syntax", sa.Text, nullable=False),
    sa.Column("instance_uid", sa.Text, nullable=False, index=True),
    sa.Column("study_uid", sa.Text, nullable=False, index=True),
    sa.Column("patient_id", sa.Text, nullable=False, index=True),
    sa.Column("accession", sa.Text, nullable=False, index=True),
    sa.Column("shadow", sa.Boolean, nullable=False),
    sa.Column("predecessor_id", sa.String(32)),
    sa.Column("may_repeat", sa.Boolean, nullable=False),  # its predecessor, in another syntax
    sa.Column("superseded_by", sa.String(32)),
    sa.Column("kept", sa.String(16), nullable=False),
    sa.Column("state", sa.String(16), nullable=False),
    # Each claim raises this, so it also tells one lease from the next.
    sa.Column("attempt", sa.Integer, nullable=False),
    sa.Column("crashes", sa.Integer, nullable=False),
    sa.Column("worker", sa.Text),
    sa.Column("lease_until", sa.Double),
    sa.Column("past", sa.Boolean, nullable=False, server_default=sa.false()),  # by `atcxr backfill`
    sa.Column("priority", sa.Integer, nullable=False, server_default="2"),  # in BY_PRIORITY
    sa.Index("ix_cases_worklist", "past", "priority", "received_at"),
    sa.Index("ix_cases_audit", "kept", "priority", "id"),
    sa.Index("ix_cases_device", "device", "past", "received_at"),
    sa.Index("ix_cases_state_received_at", "state", "received_at"),
    sa.Index("ix_cases_kept_received_at", "kept", "received_at"),
)

results = sa.Table(
    "results",
    metadata,
    sa.Column("case_id", sa.ForeignKey("cases.id"), primary_key=True),  # one result a case
    sa.Column("finished_at", sa.Double, nullable=False, index=True),
    sa.Column("outcome", sa.String(16), nullable=False),
    sa.Column("cause", sa.String(32), nullable=False),
    sa.Column("reason", sa.Text, nullable=False),
    sa.Column("label", sa.Boolean),
    sa.Column("probability", sa.Double),
    sa.Column("out_of_distribution", sa.Boolean),
    sa.Column("pixels_sha256", sa.String(64)),
    # What `atcxr calibrate` needs of an image, so that its pixels need not be kept.
    sa.Column("measurements", sa.JSON(none_as_null=True)),
    sa.Column("calibration", sa.String(16)),  # names the bundle, site profile and mode
)

deliveries = sa.Table(
    "deliveries",
    metadata,
    sa.Column("id", _SERIAL, primary_key=True),
    sa.Column("case_id", sa.ForeignKey("cases.id"), nullable=False),
    sa.Column("destination", sa.Text, nullable=False),
    sa.Column("item", sa.String(16), nullable=False),
    sa.Column("state", sa.String(16), nullable=False),
    sa.Column("failures", sa.Integer, nullable=False),
    sa.Column("refusals", sa.Integer, nullable=False),
    sa.Column("waiting_since", sa.Double, nullable=False),
    sa.Column("due_at", sa.Double, nullable=False),
    sa.Column("settled_at", sa.Double),
    sa.Column("detail", sa.Text, nullable=False),
    sa.UniqueConstraint("case_id", "destination", "item", name="uq_deliveries_item"),
    sa.Index("ix_deliveries_queue", "state", "destination", "due_at"),
)

events = sa.Table(
    "events",
    metadata,
    sa.Column("id", _SERIAL, primary_key=True),
    sa.Column("at", sa.Double, nullable=False),
    sa.Column("action", sa.String(32), nullable=False),
    sa.Column("case_id", sa.String(32), index=True),
    sa.Column("party", sa.Text, nullable=False),
    sa.Column("detail", sa.Text, nullable=False),
    sa.Index("ix_events_action_at", "action", "at"),
)

seen_files = sa.Table(
    "seen_files",
    metadata,
    sa.Column("key", sa.String(64), primary_key=True),  # a hash of path, size and time of change
)

fetched_series = sa.Table(
    "fetched_series",
    metadata,
    sa.Column("key", sa.String(64), primary_key=True),  # a hash of its UID
    sa.Column("at", sa.Double, nullable=False, index=True),
)

# The latest review of a case. The audit record has the earlier ones.
reviews = sa.Table(
    "reviews",
    metadata,
    sa.Column("case_id", sa.ForeignKey("cases.id"), primary_key=True),
    sa.Column("at", sa.Double, nullable=False, index=True),
    sa.Column("reviewer", sa.Text, nullable=False),
    sa.Column("label", sa.Boolean),  # none: the reader could not tell
    sa.Column("sample", sa.String(16), nullable=False),
)

# Running counts of live results, so that no page has to count a million rows.
tallies = sa.Table(
    "tallies",
    metadata,
    sa.Column("week", sa.Integer, primary_key=True),
    sa.Column("device", sa.Text, primary_key=True),
    *(
        sa.Column(name, sa.Integer, nullable=False, server_default="0")
        for name in (*(outcome.value for outcome in Outcome), "out_of_distribution", *SCORE_BINS)
    ),
)


def is_past(past: bool, table: sa.FromClause = cases) -> sa.ColumnElement[bool]:
    """As an expression, so that it is never the index to use."""
    return sa.cast(table.c.past, sa.Integer) == int(past)
