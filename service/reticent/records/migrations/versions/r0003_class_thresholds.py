"""A threshold for each class."""

from alembic import op
from sqlalchemy import Column, Double

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("predictions", Column("negative_threshold", Double))
