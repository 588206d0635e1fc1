"""The tables of the records, the same in SQLite and PostgreSQL. Times are in UTC.

A change here needs a migration, a new ``REVISION`` and a fixture; see docs/architecture.md.
"""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Date,
    DateTime,
    Double,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    case,
    exists,
    false,
    func,
    text,
)

REVISION = "0006"

metadata = MetaData()

predictions = Table(
    "predictions",
    metadata,
    Column("id", Text, primary_key=True),
    Column("time", DateTime, nullable=False),
    Column("as_of", DateTime, nullable=False),
    Column("caller", Text, nullable=False),
    Column("model", Text, nullable=False),
    Column("version", Text, nullable=False),
    Column("threshold", Double, nullable=False),
    # Kept here, so that an outcome can be checked when the model is long gone. With several
    # classes both are empty, and the threshold is the highest. ``classes`` then has them all.
    Column("negative_class", Text, nullable=False),
    Column("positive_class", Text, nullable=False),
    Column("patient", Text),
    Column("predicted_class", Text, nullable=False),
    Column("reason", Text),
    Column("features", Text, nullable=False),
    Column("result", Text, nullable=False),
    Column("outcome", Text),  # the latest of its reports that monitoring may count
    Column("context", Text),
    # Only where the classes' thresholds differ. The other column then has the positive class's.
    Column("negative_threshold", Double),
    Column("horizon", Double),  # null in older records, which are for their model's only one
    Column("outcome_date", Date),
    Column("example", Boolean),  # true for a made-up patient, whom no figure counts
    # JSON: the thresholds by class, and the class of any other labels. Null for two plain classes.
    Column("classes", Text),
    # A JSON list of earlier visits, or null if they are unknown. Last, since it can be long.
    Column("history", Text),
    Index("predictions_by_model", "model", "version", "id"),
    Index("predictions_by_patient", "patient"),
    Index(
        "predictions_with_outcomes",
        *("model", "version", "as_of", "horizon"),
        sqlite_where=text("outcome IS NOT NULL"),
        postgresql_where=text("outcome IS NOT NULL"),
    ),
)

# A prediction is withdrawn while any of its rows here has not been undone.
withdrawals = Table(
    "withdrawals",
    metadata,
    Column("id", Text, primary_key=True),
    Column("prediction_id", ForeignKey("predictions.id", ondelete="CASCADE"), nullable=False),
    Column("time", DateTime, nullable=False),
    Column("caller", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("undone", DateTime),
    Column("undone_by", Text),
    Index("withdrawals_by_prediction", "prediction_id"),
)

subject = func.coalesce(predictions.c.patient, predictions.c.id)
"""Whom a prediction is about. Without an id, nobody can tell, so each is a patient apart."""

is_withdrawn = (
    exists()
    .where(withdrawals.c.prediction_id == predictions.c.id, withdrawals.c.undone.is_(None))
    .correlate(predictions)
)

is_real = predictions.c.example.is_(None) & ~is_withdrawn
"""Whether a prediction counts: it is not of a made-up patient, and was not made in error."""

ending_date = case((predictions.c.positive_class != "", predictions.c.outcome_date))
"""With one, the outcome is a name in ``ENDINGS``. One of several classes stays a class if dated."""

outcomes = Table(
    "outcomes",
    metadata,
    Column("prediction_id", ForeignKey("predictions.id", ondelete="CASCADE"), primary_key=True),
    Column("revision", Integer, primary_key=True, autoincrement=False),
    Column("time", DateTime, nullable=False),
    Column("caller", Text, nullable=False),
    Column("outcome", Text),
    Column("date", Date),
    Column("source", Text, nullable=False, server_default="person"),
    Column("resource", Text),
    Column("correction", Boolean, nullable=False, server_default=false()),
    # Whether it follows from the patient's reports, and not from one that named the prediction.
    Column("by_patient", Boolean, nullable=False, server_default=false()),
    Index("outcomes_by_time", "time"),
)

patient_outcomes = Table(
    "patient_outcomes",
    metadata,
    Column("id", Text, primary_key=True),
    Column("model", Text, nullable=False),
    Column("patient", Text, nullable=False),
    Column("time", DateTime, nullable=False),
    Column("caller", Text, nullable=False),
    Column("outcome", Text),
    Column("date", Date),
    Column("source", Text, nullable=False),
    Column("resource", Text),
    Column("correction", Boolean, nullable=False),
    # The rest are of a chart's report: the day as of which the chart was read, the day that a
    # whole export must reach before monitoring counts the report, and whether none has yet.
    Column("seen", Date),
    Column("counts_from", Date),
    Column("waiting", Boolean, nullable=False),
    Column("censored_on", Date),  # of a death in whose place monitoring counts this last contact
    Index("patient_outcomes_by_patient", "patient"),
    Index("patient_outcomes_waiting", "model", "waiting"),
)

# The days up to which the outcomes of a model's whole population were reported.
exports = Table(
    "exports",
    metadata,
    Column("model", Text, primary_key=True),
    Column("day", Date, primary_key=True),
    Column("time", DateTime, nullable=False),
    Column("caller", Text, nullable=False),
)

removals = Table(
    "removals",
    metadata,
    Column("id", Text, primary_key=True),
    Column("time", DateTime, nullable=False),
    Column("caller", Text, nullable=False),
    Column("cause", Text, nullable=False),
    Column("predictions", Integer, nullable=False),
)

feedback = Table(
    "feedback",
    metadata,
    Column("prediction_id", ForeignKey("predictions.id", ondelete="CASCADE"), primary_key=True),
    Column("digest", Text, primary_key=True),  # of what was said, so that a repeat is known
    Column("time", DateTime, nullable=False),
    Column("caller", Text, nullable=False),
    Column("content", Text, nullable=False),
)

api_keys = Table(
    "access_keys",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("rights", Text, nullable=False),
    Column("created", DateTime, nullable=False),
    Column("revoked", DateTime),
    Column("expires", DateTime),
    Column("models", Text),  # a JSON list, or null for all
)

# People who signed in on the page. No backup holds these, and no restore adds any.
sessions = Table(
    "sessions",
    metadata,
    Column("digest", Text, primary_key=True),  # of the cookie
    Column("caller", Text, nullable=False),
    Column("full_name", Text, nullable=False),
    Column("roles", Text, nullable=False),  # a JSON list
    Column("expires", DateTime, nullable=False),
    Column("id_token", Text),  # which tells the provider whom to sign out, and opens nothing here
)

spent_tokens = Table(
    "spent_tokens",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("expires", DateTime, nullable=False),
)

keyed_requests = Table(
    "keyed_requests",
    metadata,
    Column("digest", Text, primary_key=True),  # of the caller and the idempotency key
    Column("expires", DateTime, nullable=False),
    Column("body", Text, nullable=False),  # a digest too
    Column("envelope", Text, nullable=False),
    Column("first_id", Text, nullable=False),
    Column("last_id", Text, nullable=False),
    Column("predictions", Integer, nullable=False),
)

salts = Table(
    "salts",
    metadata,
    Column("salt", Text, primary_key=True),
    Column("own", Boolean, nullable=False),  # the others came with a backup of another store
)

accesses = Table(
    "accesses",
    metadata,
    Column("id", Text, primary_key=True),
    Column("time", DateTime, nullable=False),
    Column("caller", Text, nullable=False),
    Column("address", Text),
    Column("request_id", Text),
    Column("action", Text, nullable=False),
    Column("count", Integer, nullable=False),
    Column("detail", Text, nullable=False),
    Index("accesses_by_action", "action", "id"),
)

# Not a row for each patient, which would make a full export write as much as it reads.
accessed_patients = Table(
    "accessed_patients",
    metadata,
    Column("access_id", ForeignKey("accesses.id"), primary_key=True),
    Column("part", Integer, primary_key=True, autoincrement=False),
    Column("pseudonyms", Text, nullable=False),  # with spaces between
)

erasures = Table(
    "erasures",
    metadata,
    Column("id", Text, primary_key=True),  # that of its entry in the access log
    Column("pseudonym", Text, nullable=False),
    Column("versions", Text, nullable=False),  # a JSON list of those fitted on the patient
    Column("pending", Boolean, nullable=False),  # whether the write-ahead log may hold the bytes
)

# The ids of the predictions, reports by patient and declines that erasures have covered.
erased_rows = Table("erased_rows", metadata, Column("id", Text, primary_key=True))

reports = Table(
    "reports",
    metadata,
    Column("model", Text, primary_key=True),
    Column("version", Text, primary_key=True),
    Column("time", DateTime, nullable=False),
    Column("content", Text, nullable=False),
    # It is outdated once more records have been restored, or the next outcome has fallen due.
    Column("restored", Integer),
    Column("next_due", DateTime),
)

# Which worker keeps a long report up for all of them. No restore adds any.
leases = Table(
    "leases",
    metadata,
    Column("task", Text, primary_key=True),
    Column("holder", Text, nullable=False),
    Column("expires", BigInteger, nullable=False),  # seconds since 1970, by the database's clock
    Column("asked", BigInteger, nullable=False),  # how often others have asked for a new result
    Column("answered", BigInteger, nullable=False),  # that count when the result was begun
    Column("result", Text),
)

# One row for each episode.
alarms = Table(
    "alarms",
    metadata,
    Column("id", Text, primary_key=True),
    Column("model", Text, nullable=False),
    Column("version", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("time", DateTime, nullable=False),  # when it was first seen to be raised
    Column("leading", Text, nullable=False),  # a JSON list
    Column("causes", Text, nullable=False),  # a JSON list of names, each with a measure
    Column("standing", Text, nullable=False),  # those of them that have not cleared
    Column("cleared", DateTime),  # when none was left
    Column("replaced_by", Text),  # the alarm that has its causes and more
    Column("acknowledged", DateTime),
    Column("caller", Text),
    Column("note", Text),
)

is_open = alarms.c.acknowledged.is_(None) & alarms.c.replaced_by.is_(None)

# One row for each reason, however often the chart is opened.
declines = Table(
    "declines",
    metadata,
    Column("model", Text, primary_key=True),
    Column("reason", Text, primary_key=True),
    Column("patient", Text, primary_key=True),
    Column("id", Text, nullable=False),  # this and the rest are of the last time
    Column("version", Text, nullable=False),
    Column("mapping", Text, nullable=False),
    Column("caller", Text, nullable=False),
    Index("declines_by_patient", "patient"),
    Index("declines_by_id", "id"),
)
