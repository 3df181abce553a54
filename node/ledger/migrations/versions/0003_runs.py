"""Patients, studies, images, runs, assessments and labels take the place of cases.

It is one transaction and only reads the spool, so a kill leaves the data folder as it was.
"""

from itertools import groupby
from typing import Any

import sqlalchemy as sa
from alembic import context, op

from node.ledger.migrations.from_cases import copy_cases
from node.ledger.result_uids import forget_result_uids
from node.storage.spool import Spool

revision = "0003"
down_revision = "0002"

_ID = sa.String(32)
_COUNTED = (
    *("positive", "negative", "abstain", "not_assessed", "skipped"),
    *("routine", "review", "urgent", "critical", "out_of_distribution"),
    *(f"score_{place}" for place in range(5)),
)
_INDEXES = {
    "ix_patients_patient_id": ("patients", "patient_id"),
    "ix_studies_patient_key": ("studies", "patient_key"),
    "ix_studies_study_uid": ("studies", "study_uid"),
    "ix_images_study_key": ("images", "study_key"),
    "ix_images_instance_uid": ("images", "instance_uid"),
    "ix_images_accession": ("images", "accession"),
    "ix_images_device": ("images", "device", "arrived_at"),
    "ix_images_retention": ("images", "kept", "arrived_at"),
    "ix_images_audit": ("images", "kept", "id"),
    "ix_runs_image_id": ("runs", "image_id"),
    "ix_runs_finished_at": ("runs", "finished_at"),
    "ix_runs_worklist": ("runs", "role", "priority", "received_at", "queued_at"),
    "ix_runs_queue": ("runs", "state", "queued_at"),
    "ix_runs_predecessor": ("runs", "predecessor_id", "queued_at", "received_at"),
    "ix_labels_at": ("labels", "at", "source"),
    "ix_reports_accession_key": ("reports", "accession_key"),
    "ix_reports_fit": ("reports", "fit", "received_at"),
    "ix_comparisons_role": ("comparisons", "role", "at"),
    "ix_comparisons_dispute": ("comparisons", "dispute", "at"),
}


def upgrade() -> None:
    db = op.get_bind()
    if db.dialect.name == "sqlite":
        db.exec_driver_sql("PRAGMA cache_size=-200000")  # in KiB
    op.drop_table("tallies")  # they are counted again, by role and finding
    _create_tables()
    _create_report_tables()
    progress = copy_cases(db, Spool(context.config.attributes["data_dir"]))
    progress("moving the deliveries")
    _point_deliveries_at_runs()
    _track_what_went_out()
    progress("removing the old tables")
    for table in ("reviews", "results", "cases"):
        op.drop_table(table)
    for table, indexes in groupby(_INDEXES.items(), key=lambda index: index[1][0]):
        progress(f"indexing the {table}")
        for name, (_, *columns) in indexes:
            op.create_index(name, table, columns)
    _forget_old_result_uids(db)
    progress("saving")


def _forget_old_result_uids(db: sa.Connection) -> None:
    """The earlier release left them when it deleted a case's identifiers."""
    theirs = "SELECT runs.id FROM runs JOIN images ON images.id = image_id WHERE kept = 'verdict'"
    case_ids = db.scalars(sa.text(theirs)).all()
    for start in range(0, len(case_ids), 1000):
        forget_result_uids(db, case_ids[start : start + 1000])


def _required(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def _optional(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind) for name in names]


def _create_tables() -> None:
    op.create_table(
        "patients",
        sa.Column("id", _ID, primary_key=True),
        *_required(sa.Text, "issuer", "patient_id"),
    )
    op.create_table(
        "studies",
        sa.Column("id", _ID, primary_key=True),
        sa.Column("patient_key", _ID, sa.ForeignKey("patients.id")),
        *_required(sa.Text, "study_uid"),
    )
    op.create_table(
        "images",
        sa.Column("id", _ID, primary_key=True),
        sa.Column("study_key", _ID, sa.ForeignKey("studies.id")),
        *_required(sa.Text, "instance_uid", "accession", "view", "device"),
        *_required(sa.Text, "sender", "origin", "syntax"),
        *_required(sa.Double, "arrived_at"),
        *_optional(sa.Double, "taken_at"),
        *_required(sa.String(64), "fingerprint", "subject", "header_hash"),
        *_optional(_ID, "replaced_by"),
        *_required(sa.String(16), "kept"),
    )
    op.create_table(
        "runs",
        sa.Column("id", _ID, primary_key=True),
        sa.Column("image_id", _ID, sa.ForeignKey("images.id"), nullable=False),
        *_required(sa.String(16), "role", "state"),
        *_required(sa.Double, "queued_at", "received_at", "not_before"),
        *_required(sa.Integer, "priority", "attempt", "crashes", "faults"),
        *_required(sa.Boolean, "suspect", "given_up"),
        *_required(sa.Text, "fault"),
        *_optional(_ID, "predecessor_id", "superseded_by", "after_id"),
        *_optional(sa.Double, "lease_until", "finished_at"),
        *_optional(sa.Text, "worker", "bundle", "reason", "first_finding", "lead_finding"),
        *_optional(sa.String(16), "calibration", "screening", "urgency"),
        *_optional(sa.String(32), "cause"),
        *_optional(sa.Boolean, "out_of_distribution"),
        *_optional(sa.String(64), "pixels_sha256"),
        *_optional(sa.JSON(none_as_null=True), "findings", "measurements"),
    )
    op.create_table(
        "assessments",
        sa.Column("case_id", _ID, sa.ForeignKey("runs.id"), primary_key=True),
        sa.Column("finding", sa.Text, primary_key=True),
        *_required(sa.String(16), "outcome"),
        *_required(sa.String(32), "cause"),
        *_required(sa.Text, "reason"),
        *_optional(sa.Boolean, "label"),
        *_optional(sa.Double, "probability", "prior_age", "prior_probability"),
        *_optional(sa.String(16), "change"),
        *_optional(sa.Boolean, "lowered"),
    )
    op.create_table(
        "labels",
        sa.Column("image_id", _ID, sa.ForeignKey("images.id"), primary_key=True),
        sa.Column("finding", sa.Text, primary_key=True),
        sa.Column("source", sa.String(16), primary_key=True),
        *_optional(sa.Boolean, "label"),
        *_required(sa.Double, "at"),
        *_required(sa.Text, "author"),
        sa.Column("case_id", _ID, sa.ForeignKey("runs.id")),
        *_optional(sa.String(16), "sample"),
    )
    op.create_table(
        "tallies",
        sa.Column("week", sa.Integer, primary_key=True),
        sa.Column("device", sa.Text, primary_key=True),
        sa.Column("role", sa.String(16), primary_key=True),
        sa.Column("finding", sa.Text, primary_key=True),
        *(sa.Column(name, sa.Integer, nullable=False, server_default="0") for name in _COUNTED),
    )


def _create_report_tables() -> None:
    op.create_table(
        "reports",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        *_required(sa.String(64), "digest"),
        *_required(sa.Text, "accession", "accession_key"),
        *_required(sa.JSON, "patients", "labels"),
        *_required(sa.String(16), "source", "fit"),
        *_required(sa.Double, "received_at"),
        *_optional(sa.Double, "signed_at"),
        *_required(sa.Boolean, "whole"),
    )
    op.create_table(
        "comparisons",
        sa.Column("image_id", _ID, primary_key=True),
        *_required(_ID, "case_id"),
        *_required(sa.String(16), "role", "urgency"),
        *_required(sa.Double, "at"),
        *_required(sa.Text, "device"),
        *_required(sa.JSON, "cells", "disputes"),
        *_optional(sa.Double, "wait_seconds"),
        *_optional(sa.String(16), "dispute"),
    )
    op.create_table(
        "comparison_tallies",
        sa.Column("month", sa.Integer, primary_key=True),
        sa.Column("device", sa.Text, primary_key=True),
        sa.Column("finding", sa.Text, primary_key=True),
        *(
            sa.Column(name, sa.Integer, nullable=False, server_default="0")
            for name in ("caught", "missed", "false_alarm", "cleared")
        ),
    )


def _point_deliveries_at_runs() -> None:
    """A case's ID is its run's, so the rows stay as they are."""
    name = "deliveries_case_id_fkey"  # as PostgreSQL named it; SQLite's has no name
    with op.batch_alter_table("deliveries", naming_convention={"fk": name}) as table:
        table.drop_constraint(name, type_="foreignkey")
        table.create_foreign_key(name, "runs", ["case_id"], ["id"])


def _track_what_went_out() -> None:
    for column in (
        *_optional(sa.Double, "noted_at", "offered_at"),
        *_optional(sa.Text, "object_uid"),
        *_optional(sa.JSON(none_as_null=True), "checksums"),
    ):
        op.add_column("deliveries", column)
    # A failure that was no refusal may have been an answer that came too late.
    op.execute(
        "UPDATE deliveries SET offered_at = due_at "
        "WHERE state IN ('pending', 'parked') AND failures > refusals"
    )
    op.create_table(
        "removals",
        sa.Column("case_id", _ID, sa.ForeignKey("runs.id"), primary_key=True),
        sa.Column("destination", sa.Text, primary_key=True),
        *_required(sa.Double, "at"),
        sa.Column("done_at", sa.Double, index=True),
    )
    op.create_table(
        "leases",
        sa.Column("name", sa.Text, primary_key=True),
        *_required(_ID, "holder"),
        *_required(sa.Double, "renewed_at"),
    )
