"""Predictions, their outcomes, and the log of removals."""

from alembic import op
from sqlalchemy import Column, DateTime, Double, ForeignKey, Integer, Text

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "predictions",
        Column("id", Text, primary_key=True),
        *(Column(name, DateTime, nullable=False) for name in ("time", "as_of")),
        *(Column(name, Text, nullable=False) for name in ("caller", "model", "version")),
        Column("threshold", Double, nullable=False),
        *(Column(name, Text, nullable=False) for name in ("negative_class", "positive_class")),
        Column("patient", Text),
        Column("predicted_class", Text, nullable=False),
        Column("reason", Text),
        *(Column(name, Text, nullable=False) for name in ("features", "result")),
        Column("outcome", Text),
    )
    op.create_index("predictions_by_model", "predictions", ["model", "version", "id"])
    op.create_index("predictions_by_patient", "predictions", ["patient"])
    prediction = ForeignKey("predictions.id", ondelete="CASCADE")
    op.create_table(
        "outcomes",
        Column("prediction_id", Text, prediction, primary_key=True),
        Column("revision", Integer, primary_key=True, autoincrement=False),
        Column("time", DateTime, nullable=False),
        Column("caller", Text, nullable=False),
        Column("outcome", Text),
    )
    op.create_table(
        "removals",
        Column("id", Text, primary_key=True),
        Column("time", DateTime, nullable=False),
        *(Column(name, Text, nullable=False) for name in ("caller", "cause")),
        Column("predictions", Integer, nullable=False),
    )
