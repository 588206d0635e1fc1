"""A prediction's classes and earlier visits, outcomes by patient, their sources, and exports."""

import hashlib
import json

from alembic import op
from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Date,
    DateTime,
    ForeignKey,
    Integer,
    Text,
    column,
    false,
    select,
    table,
)

revision = "0006"
down_revision = "0005"

# Whatever did not just follow a contact was a correction, and must stand as one in a restore.
_MARK_CORRECTIONS = """
UPDATE outcomes SET correction = true WHERE revision > 1 AND EXISTS (
    SELECT 1 FROM outcomes AS earlier
    WHERE earlier.prediction_id = outcomes.prediction_id AND earlier.revision < outcomes.revision
    AND (
        (earlier.outcome = outcomes.outcome AND earlier.date = outcomes.date)
        OR (
            earlier.revision = outcomes.revision - 1
            AND (earlier.outcome = 'last_contact' AND earlier.date <= outcomes.date) IS NOT true
        )
    )
)
"""


def upgrade() -> None:
    # A running server of format 0005 never looks at the format again, but it reads its keys every
    # second. Without them it refuses every request about patients, and is not ready.
    op.rename_table("api_keys", "access_keys")
    _alarms_as_episodes()
    op.add_column("predictions", Column("classes", Text))
    op.add_column("predictions", Column("history", Text))
    op.add_column("outcomes", Column("source", Text, nullable=False, server_default="person"))
    op.add_column("outcomes", Column("resource", Text))
    for name in ("correction", "by_patient"):
        op.add_column("outcomes", Column(name, Boolean, nullable=False, server_default=false()))
    op.execute(_MARK_CORRECTIONS)
    op.create_table("erased_rows", Column("id", Text, primary_key=True))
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
        "leases",
        Column("task", Text, primary_key=True),
        Column("holder", Text, nullable=False),
        *(Column(name, BigInteger, nullable=False) for name in ("expires", "asked", "answered")),
        Column("result", Text),
    )
    op.create_table(
        "exports",
        Column("model", Text, primary_key=True),
        Column("day", Date, primary_key=True),
        Column("time", DateTime, nullable=False),
        Column("caller", Text, nullable=False),
    )


def _alarms_as_episodes() -> None:
    op.add_column("reports", Column("restored", Integer))
    op.add_column("reports", Column("next_due", DateTime))
    texts = (column(n, Text) for n in ("model", "version", "kind", "leading", "caller", "note"))
    before = table("alarms", *texts, column("time", DateTime), column("acknowledged", DateTime))
    rows = [dict(row) for row in op.get_bind().execute(select(before)).mappings()]
    for row in rows:
        # The same in every copy of these records, so that a backup's alarm is known again.
        whose = json.dumps([row["model"], row["version"], row["kind"], row["time"].isoformat()])
        row["id"] = hashlib.sha256(whose.encode()).hexdigest()[:12]
        named = [[name, None] for name in json.loads(row["leading"])]
        row["causes"] = row["standing"] = json.dumps(named)
    op.drop_table("alarms")
    alarms = op.create_table(
        "alarms",
        Column("id", Text, primary_key=True),
        *(Column(name, Text, nullable=False) for name in ("model", "version", "kind")),
        Column("time", DateTime, nullable=False),
        *(Column(name, Text, nullable=False) for name in ("leading", "causes", "standing")),
        Column("cleared", DateTime),
        Column("replaced_by", Text),
        Column("acknowledged", DateTime),
        *(Column(name, Text) for name in ("caller", "note")),
    )
    op.bulk_insert(alarms, rows)
