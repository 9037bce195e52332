"""Version 0.2: runs, and the gate's checks"""

import json

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade():
    op.alter_column("runs", "origin_id", new_column_name="origin")
    op.alter_column("runs", "flagged", new_column_name="flags")
    op.alter_column("runs", "evidence", new_column_name="former_evidence")
    for column in (
        sa.Column("number", sa.Integer()),
        sa.Column("old_rule", sa.Boolean()),
        sa.Column("recheck_id", sa.Integer()),
        sa.Column("teacher_threshold", sa.Double()),
        *_judged(),
    ):
        op.add_column("runs", column)
    # A run keeps the number under which links, reports and scripts know it.
    op.execute("UPDATE runs SET number = id, teacher_threshold = 0.5, old_rule = (verdict IS NOT NULL)")
    _name_flags()
    with op.batch_alter_table("runs", table_kwargs={"sqlite_autoincrement": True}) as runs:
        for name in ("number", "old_rule", "teacher_threshold"):
            runs.alter_column(name, nullable=False)
        runs.create_foreign_key("fk_runs_recheck_id", "jobs", ["recheck_id"], ["id"], ondelete="SET NULL")
        runs.create_index("ix_runs_number", ["project_id", "number"], unique=True)
    _create_checks()


def _judged():
    return (
        sa.Column("evidence", sa.Text()),
        sa.Column("seen", sa.Text()),
        sa.Column("teacher_accuracy", sa.Double()),
        sa.Column("accuracy", sa.Double()),
    )


def _name_flags():
    connection = op.get_bind()
    for run_id, flagged, decisions in connection.execute(
        sa.text("SELECT id, flags, decisions FROM runs")
    ).all():
        flags = [
            {"concept_id": each["concept_id"], "id": each["number"], "name": each["name"]}
            for each in json.loads(decisions)
            if each["concept_id"] in json.loads(flagged)
        ]
        update = sa.text("UPDATE runs SET flags = :flags WHERE id = :id")
        connection.execute(update, {"flags": json.dumps(flags), "id": run_id})


def _create_checks():
    def link(name, table, *, nullable=False, ondelete="CASCADE"):
        key = sa.ForeignKey(f"{table}.id", name=f"fk_checks_{name}", ondelete=ondelete)
        return sa.Column(name, sa.Integer(), key, nullable=nullable)

    op.create_table(
        "checks",
        sa.Column("id", sa.Integer(), nullable=False),
        link("project_id", "projects"),
        link("extraction_id", "extractions"),
        link("teacher_id", "models"),
        link("student_id", "models", nullable=True),
        link("job_id", "jobs"),
        link("starter_id", "users", ondelete=None),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        *(sa.Column(name, sa.Integer(), nullable=False) for name in ("number", "last_image_id")),
        *(sa.Column(name, sa.Double(), nullable=False) for name in ("threshold", "teacher_threshold")),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("decisions", "flags", "budgets", "notes")),
        *(sa.Column(name, sa.Text()) for name in ("gallery", "verdict", "brought", "outcome", "ruling")),
        sa.Column("worst_group", sa.Double()),
        *_judged(),
        sa.PrimaryKeyConstraint("id", name="pk_checks"),
        sa.UniqueConstraint("job_id", name="uq_checks_job_id"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_checks_project_id", "checks", ["project_id"])
    op.create_index("ix_checks_number", "checks", ["project_id", "number"], unique=True)
