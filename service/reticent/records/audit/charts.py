"""What EHR calls leave beside predictions: declined patients, and feedback on cards."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import orjson
from sqlalchemy import exists, func, select
from sqlalchemy.dialects import postgresql, sqlite

from reticent.records import Caller
from reticent.records.access.log import log_access
from reticent.records.db.ids import as_id, digest_of, new_ids, time_of
from reticent.records.db.inserts import insert_missing
from reticent.records.db.store import Store
from reticent.records.db.tables import declines, feedback, is_real, predictions
from reticent.schemas.monitoring import DeclineCounts, Declined
from reticent.schemas.records import DeclinedPatient, DeclinePage, DeclineQuery
from reticent.schemas.times import now

_D = declines.c


class Decline(NamedTuple):
    model: str
    version: str
    mapping: str
    patient: str
    caller: str


def add_decline(store: Store, decline: Decline, reasons: Collection[str]) -> None:
    distinct = sorted(set(reasons))
    rows = [
        decline._asdict() | {"reason": reason, "id": made}
        for reason, made in zip(distinct, new_ids(len(distinct)), strict=True)
    ]
    new = (sqlite.insert if store.file else postgresql.insert)(declines)
    later = {name: new.excluded[name] for name in ("id", "version", "mapping", "caller")}
    upsert = new.on_conflict_do_update(index_elements=declines.primary_key, set_=later)
    with store.writing() as connection:
        connection.execute(upsert, rows)


def count_declines(store: Store, model: str) -> Declined:
    """Over every version of the model."""
    # As an expression, the model cannot tempt SQLite away from the index of patients.
    predicted = exists().where(
        predictions.c.patient == _D.patient, predictions.c.model + "" == model, is_real
    )
    patients = func.count(_D.patient.distinct())
    counts = select(patients, patients.filter(~predicted)).where(_D.model == model)
    with store.reading() as connection:
        total = connection.execute(counts).one()
        by_reason = connection.execute(
            counts.add_columns(_D.reason).group_by(_D.reason).order_by(_D.reason)
        )
        return Declined(*total, {row[2]: DeclineCounts(*row[:2]) for row in by_reason})


def show_declines(store: Store, query: DeclineQuery, caller: Caller) -> DeclinePage:
    asked = query.model_dump(include={"patient", "model", "reason"}, exclude_none=True)
    wanted = select(declines).filter_by(**asked).where(_D.id > (query.after or ""))
    if caller.models is not None:
        wanted = wanted.where(_D.model.in_(caller.models))
    with store.reading() as connection:
        rows = connection.execute(wanted.order_by(_D.id).limit(query.limit + 1)).all()
    page = rows[: query.limit]
    patients = [query.patient, *(row.patient for row in page)]
    log_access(store, caller, "read", len(page), patients, declined=True, model=query.model)
    shown = [
        DeclinedPatient(r.patient, r.model, r.reason, time_of(r.id), r.version, r.mapping, r.caller)
        for r in page
    ]
    return DeclinePage(shown, page[-1].id if len(rows) > len(page) else None)


def add_feedback(
    store: Store, model: str, items: Sequence[tuple[str, Mapping[str, Any]]], caller: str
) -> list[bool]:
    """Store what was said of each prediction, once. Return whether the model made each."""
    ids = [as_id(prediction_id) or "" for prediction_id, _ in items]
    made = select(predictions.c.id).where(predictions.c.id.in_(ids), predictions.c.model == model)
    with store.writing() as connection:
        known = set(connection.scalars(made.order_by(predictions.c.id).with_for_update()))
        for prediction_id, (_, said) in zip(ids, items, strict=True):
            if prediction_id in known:
                content = orjson.dumps(said, option=orjson.OPT_SORT_KEYS).decode()
                row = {"prediction_id": prediction_id, "digest": digest_of(content), "time": now()}
                insert_missing(connection, feedback, [row | {"caller": caller, "content": content}])
    return [prediction_id in known for prediction_id in ids]
