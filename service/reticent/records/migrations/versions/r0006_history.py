"""A prediction's classes and earlier visits, outcomes by patient, their sources, and exports."""

from alembic import op
from sqlalchemy import Boolean, Column, Date, DateTime, ForeignKey, Text, false

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("predictions", Column("classes", Text))
    op.add_column("predictions", Column("history", Text))
    op.add_column("outcomes", Column("source", Text, nullable=False, server_default="person"))
    op.add_column("outcomes", Column("resource", Text))
    for name in ("correction", "by_patient"):
        op.add_column("outcomes", Column(name, Boolean, nullable=False, server_default=false()))
    op.create_table(
        "patient_outcomes",
        Column("id", Text, primary_key=True),
        *(Column(name, Text, nullable=False) for name in ("model", "patient")),
        Column("time", DateTime, nullable=False),
        Column("caller", Text, nullable=False),
        Column("outcome", Text),
        Column("date", Date),
        Column("source", Text, nullable=False),
        Column("resource", Text),
        Column("correction", Boolean, nullable=False),
        *(Column(name, Date) for name in ("seen", "counts_from")),
        Column("waiting", Boolean, nullable=False),
        Column("censored_on", Date),
    )
    op.create_index("patient_outcomes_by_patient", "patient_outcomes", ["patient"])
    op.create_index("patient_outcomes_waiting", "patient_outcomes", ["model", "waiting"])
    op.create_table(
        "withdrawals",
        Column("id", Text, primary_key=True),
        Column(
            "prediction_id", Text, ForeignKey("predictions.id", ondelete="CASCADE"), nullable=False
        ),
        Column("time", DateTime, nullable=False),
        *(Column(name, Text, nullable=False) for name in ("caller", "reason")),
        Column("undone", DateTime),
        Column("undone_by", Text),
    )
    op.create_index("withdrawals_by_prediction", "withdrawals", ["prediction_id"])
    op.create_table(
        "sessions",
        Column("digest", Text, primary_key=True),
        *(Column(name, Text, nullable=False) for name in ("caller", "full_name", "roles")),
        Column("expires", DateTime, nullable=False),
        Column("id_token", Text),
    )
    op.create_table(
        "exports",
        Column("model", Text, primary_key=True),
        Column("day", Date, primary_key=True),
        Column("time", DateTime, nullable=False),
        Column("caller", Text, nullable=False),
    )
