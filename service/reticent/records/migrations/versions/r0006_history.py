"""The earlier visits that a prediction was given."""

from alembic import op
from sqlalchemy import Column, Text

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("predictions", Column("history", Text))
