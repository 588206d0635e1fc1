"""API keys, spent tokens, idempotency keys, and what an EHR says around a prediction."""

from alembic import op
from sqlalchemy import Column, DateTime, ForeignKey, Integer, Text

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("predictions", Column("context", Text))
    prediction = ForeignKey("predictions.id", ondelete="CASCADE")
    op.create_table(
        "feedback",
        Column("prediction_id", Text, prediction, primary_key=True),
        Column("digest", Text, primary_key=True),
        Column("time", DateTime, nullable=False),
        *(Column(name, Text, nullable=False) for name in ("caller", "content")),
    )
    op.create_table(
        "api_keys",
        Column("digest", Text, primary_key=True),
        *(Column(name, Text, nullable=False) for name in ("name", "rights")),
        Column("created", DateTime, nullable=False),
        Column("revoked", DateTime),
    )
    op.create_table(
        "spent_tokens",
        Column("digest", Text, primary_key=True),
        Column("expires", DateTime, nullable=False),
    )
    texts = ("body", "envelope", "first_id", "last_id")
    op.create_table(
        "keyed_requests",
        Column("digest", Text, primary_key=True),
        Column("expires", DateTime, nullable=False),
        *(Column(name, Text, nullable=False) for name in texts),
        Column("predictions", Integer, nullable=False),
    )
