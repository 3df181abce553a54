"""Reviews, weekly tallies, past studies, and the reading order."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_PRIORITIES = {"positive": 0, "abstain": 1, "not_assessed": 3, "negative": 4, "skipped": 5}
_COUNTED = {
    **{outcome: f"outcome = '{outcome}'" for outcome in _PRIORITIES},
    "out_of_distribution": "out_of_distribution",
    "score_0": "probability < 0.01",
    "score_1": "probability >= 0.01 AND probability < 0.03",
    "score_2": "probability >= 0.03 AND probability < 0.1",
    "score_3": "probability >= 0.1 AND probability < 0.3",
    "score_4": "probability >= 0.3",
}


def upgrade() -> None:
    op.add_column("cases", sa.Column("past", sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("cases", sa.Column("priority", sa.Integer, nullable=False, server_default="2"))
    op.add_column("results", sa.Column("calibration", sa.String(16)))
    op.create_table(
        "fetched_series",
        sa.Column("key", sa.String(64), primary_key=True),
        sa.Column("at", sa.Double, nullable=False, index=True),
    )
    op.create_table(
        "reviews",
        sa.Column("case_id", sa.String(32), sa.ForeignKey("cases.id"), primary_key=True),
        sa.Column("at", sa.Double, nullable=False, index=True),
        sa.Column("reviewer", sa.Text, nullable=False),
        sa.Column("label", sa.Boolean),
        sa.Column("sample", sa.String(16), nullable=False),
    )
    op.create_table(
        "tallies",
        sa.Column("week", sa.Integer, primary_key=True),
        sa.Column("device", sa.Text, primary_key=True),
        *(sa.Column(name, sa.Integer, nullable=False, server_default="0") for name in _COUNTED),
    )
    whens = " ".join(f"WHEN '{outcome}' THEN {rank}" for outcome, rank in _PRIORITIES.items())
    op.execute(
        f"UPDATE cases SET priority = (SELECT CASE outcome {whens} END FROM results "
        "WHERE case_id = cases.id) WHERE state = 'done'"
    )
    op.execute("UPDATE cases SET device = sender WHERE device = ''")
    counts = ", ".join(f"count(*) FILTER (WHERE {test})" for test in _COUNTED.values())
    op.execute(
        f"INSERT INTO tallies (week, device, {', '.join(_COUNTED)}) "
        f"SELECT floor((received_at - 345600) / 604800), device, {counts} "
        "FROM cases JOIN results ON case_id = id GROUP BY 1, 2"
    )
    op.create_index("ix_cases_worklist", "cases", ["past", "priority", "received_at"])
    op.create_index("ix_cases_audit", "cases", ["kept", "priority", "id"])
    op.create_index("ix_cases_device", "cases", ["device", "past", "received_at"])
