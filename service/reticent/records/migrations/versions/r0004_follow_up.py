"""The horizon of a prediction, and the date of an outcome."""

from alembic import op
from sqlalchemy import Column, Date, Double

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("predictions", Column("horizon", Double))
    op.add_column("predictions", Column("outcome_date", Date))
    op.add_column("outcomes", Column("date", Date))
