"""The ledger's tables. Times are seconds since 1970, UTC. A change here needs a migration."""

from enum import StrEnum

import sqlalchemy as sa


class CaseState(StrEnum):
    WAITING = "waiting"
    WORKING = "working"
    DONE = "done"


class DeliveryState(StrEnum):
    PENDING = "pending"
    STORED = "stored"


metadata = sa.MetaData()

cases = sa.Table(
    "cases",
    metadata,
    sa.Column("id", sa.String(32), primary_key=True),
    sa.Column("received_at", sa.Double, nullable=False),
    # A calling AE title and its address; or nothing, and a path below the watched folder.
    sa.Column("sender", sa.Text, nullable=False),
    sa.Column("origin", sa.Text, nullable=False),
    sa.Column("fingerprint", sa.String(64), nullable=False),
    sa.Column("instance_uid", sa.Text, nullable=False, index=True),
    sa.Column("study_uid", sa.Text, nullable=False, index=True),
    sa.Column("patient_id", sa.Text, nullable=False),
    sa.Column("accession", sa.Text, nullable=False),
    sa.Column("state", sa.String(16), nullable=False),
    # Each claim raises this, so it also tells one lease from the next.
    sa.Column("attempt", sa.Integer, nullable=False),
    sa.Column("crashes", sa.Integer, nullable=False),
    sa.Column("worker", sa.Text),
    sa.Column("lease_until", sa.Double),
    sa.Index("ix_cases_state_received_at", "state", "received_at"),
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
    # What `atcxr calibrate` needs of an image, so that its pixels need not be kept.
    sa.Column("measurements", sa.JSON(none_as_null=True)),
)

deliveries = sa.Table(
    "deliveries",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("case_id", sa.ForeignKey("cases.id"), nullable=False),
    sa.Column("destination", sa.Text, nullable=False),
    sa.Column("item", sa.String(16), nullable=False),
    sa.Column("state", sa.String(16), nullable=False),
    sa.Column("failures", sa.Integer, nullable=False),
    sa.Column("due_at", sa.Double, nullable=False),
    sa.Column("settled_at", sa.Double),
    sa.Column("detail", sa.Text, nullable=False),
    sa.UniqueConstraint("case_id", "destination", "item", name="uq_deliveries_item"),
    sa.Index("ix_deliveries_queue", "destination", "state", "due_at"),
)

seen_files = sa.Table(
    "seen_files",
    metadata,
    sa.Column("key", sa.String(64), primary_key=True),  # a hash of path, size and time of change
)
