"""What earlier charts left in the records, so that a job over many patients repeats none of it."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import orjson
from sqlalchemy import Connection, select
from sqlalchemy.dialects import postgresql, sqlite

from reticent.persistence.storage import SavedModel
from reticent.records.audit.cases import apply_to_back_dated, changing_outcomes
from reticent.records.audit.charts import Decline
from reticent.records.audit.classes import ClassColumns, class_columns
from reticent.records.audit.entries import Entry
from reticent.records.db.ids import new_ids
from reticent.records.db.inserts import insert_many
from reticent.records.db.store import Store
from reticent.records.db.tables import declines, is_real, predictions
from reticent.schemas.times import zoned

_P = predictions.c


class Scored(NamedTuple):
    """A recorded prediction from a chart."""

    id: str
    as_of: datetime
    features: dict[str, Any]
    result: dict[str, Any]
    context: dict[str, Any]


def last_scored(store: Store, saved: SavedModel, patients: Collection[str]) -> dict[str, Scored]:
    """By patient: the latest by this version, at the model's own thresholds and horizon."""
    query = select(_P.patient, _P.id, _P.as_of, _P.features, _P.result, _P.context)
    with store.reading() as connection:
        ids = _last_ids(connection, saved, patients).values()
        rows = connection.execute(query.where(_P.id.in_(ids))).all()
    return {
        patient: Scored(name, zoned(as_of), *map(orjson.loads, texts))
        for patient, name, as_of, *texts in rows
    }


def add_scored(
    store: Store, saved: SavedModel, entries: Sequence[Entry], last: Mapping[str, Scored]
) -> bool:
    """Add them all, unless another writer has scored any of their patients since ``last``."""
    patients = [entry.patient for entry in entries if entry.patient]
    expected = {patient: last[patient].id for patient in patients if patient in last}
    with changing_outcomes(store, len(entries)) as connection:
        if _last_ids(connection, saved, patients) != expected:
            return False
        insert_many(connection, "predictions", Entry._fields, entries)
        apply_to_back_dated(connection, entries)
    return True


def add_new_declines(store: Store, found: Collection[tuple[Decline, str]]) -> bool:
    """Add each with its reason, unless it is there already. Return whether any was added."""
    columns = (declines.c[name] for name in ("model", "version", "mapping", "patient", "reason"))
    query = select(*columns).where(declines.c.patient.in_({each.patient for each, _ in found}))
    with store.reading() as connection:
        known = set(map(tuple, connection.execute(query)))
    new = sorted(
        (each, reason)
        for each, reason in found
        if (each.model, each.version, each.mapping, each.patient, reason) not in known
    )
    if not new:
        return False
    rows = [
        each._asdict() | {"reason": reason, "id": made}
        for (each, reason), made in zip(new, new_ids(len(new)), strict=True)
    ]
    insert = (sqlite.insert if store.file else postgresql.insert)(declines)
    later = {name: insert.excluded[name] for name in ("id", "version", "mapping", "caller")}
    with store.writing() as connection:
        connection.execute(
            insert.on_conflict_do_update(index_elements=declines.primary_key, set_=later), rows
        )
    return True


def _last_ids(
    connection: Connection, saved: SavedModel, patients: Collection[str]
) -> dict[str, str]:
    metadata = saved.model.metadata
    classes = class_columns(metadata.outcome, metadata.thresholds)
    wanted = [saved.name, saved.version, metadata.study.years_ahead, *classes]
    columns = (_P[name] for name in ("model", "version", "horizon", *ClassColumns._fields))
    # By the patient alone, or SQLite would go through all of the model's records.
    query = select(_P.patient, _P.id, *columns).where(
        _P.patient.in_(patients), _P.context.is_not(None), is_real
    )
    rows = connection.execute(query.order_by(_P.as_of, _P.id))
    return {patient: name for patient, name, *asked in rows if asked == wanted}
