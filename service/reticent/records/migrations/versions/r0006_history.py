"""A prediction's classes, if two names do not say all, and the earlier visits that it was given."""

from alembic import op
from sqlalchemy import Column, Text

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("predictions", Column("classes", Text))
    op.add_column("predictions", Column("history", Text))
