"""The access log, erasures, limits on keys, reports, alarms, examples and declined patients."""

import secrets

from alembic import op
from sqlalchemy import Boolean, Column, DateTime, ForeignKey, Integer, Text, text

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("api_keys", Column("expires", DateTime))
    op.add_column("api_keys", Column("models", Text))
    op.create_index("outcomes_by_time", "outcomes", ["time"])
    op.create_index(
        "predictions_with_outcomes",
        "predictions",
        ["model", "version", "as_of", "horizon"],
        sqlite_where=text("outcome IS NOT NULL"),
        postgresql_where=text("outcome IS NOT NULL"),
    )
    salts = op.create_table(
        "salts", Column("salt", Text, primary_key=True), Column("own", Boolean, nullable=False)
    )
    op.bulk_insert(salts, [{"salt": secrets.token_hex(16), "own": True}])
    op.create_table(
        "accesses",
        Column("id", Text, primary_key=True),
        Column("time", DateTime, nullable=False),
        Column("caller", Text, nullable=False),
        *(Column(name, Text) for name in ("address", "request_id")),
        Column("action", Text, nullable=False),
        Column("count", Integer, nullable=False),
        Column("detail", Text, nullable=False),
    )
    op.create_index("accesses_by_action", "accesses", ["action", "id"])
    op.create_table(
        "accessed_patients",
        Column("access_id", Text, ForeignKey("accesses.id"), primary_key=True),
        Column("part", Integer, primary_key=True, autoincrement=False),
        Column("pseudonyms", Text, nullable=False),
    )
    op.create_table(
        "erasures",
        Column("id", Text, primary_key=True),
        *(Column(name, Text, nullable=False) for name in ("pseudonym", "versions")),
        Column("pending", Boolean, nullable=False),
    )
    op.create_table(
        "reports",
        *(Column(name, Text, primary_key=True) for name in ("model", "version")),
        Column("time", DateTime, nullable=False),
        Column("content", Text, nullable=False),
    )
    op.add_column("predictions", Column("example", Boolean))
    op.create_table(
        "alarms",
        *(Column(name, Text, primary_key=True) for name in ("model", "version", "kind")),
        Column("time", DateTime, nullable=False),
        Column("leading", Text, nullable=False),
        Column("acknowledged", DateTime),
        *(Column(name, Text) for name in ("caller", "note")),
    )
    op.create_table(
        "declines",
        *(Column(name, Text, primary_key=True) for name in ("model", "reason", "patient")),
        *(Column(name, Text, nullable=False) for name in ("id", "version", "mapping", "caller")),
    )
    for name in ("patient", "id"):
        op.create_index(f"declines_by_{name}", "declines", [name])
