"""Predictions as rows of the audit trail, committed together and only once if retried."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any, NamedTuple

import orjson
from sqlalchemy import Connection, select

from reticent.arrays import Floats
from reticent.cohort.inputs.histories import Histories
from reticent.model.predictions import Predictions
from reticent.persistence.storage import SavedModel
from reticent.records.audit.cases import apply_to_back_dated
from reticent.records.audit.classes import ClassColumns, class_columns
from reticent.records.db.ids import digest_of, new_ids
from reticent.records.db.inserts import insert_many, insert_missing, staged
from reticent.records.db.store import Store
from reticent.records.db.tables import is_withdrawn, keyed_requests, predictions
from reticent.schemas.thresholds import Thresholds
from reticent.schemas.times import now

_KEY_LIFETIME = timedelta(hours=24)


class Entry(NamedTuple):
    """A row of the predictions table, ready for the driver."""

    id: str
    time: str
    as_of: str
    caller: str
    model: str
    version: str
    threshold: float
    negative_threshold: float | None
    negative_class: str
    positive_class: str
    classes: str | None
    patient: str | None
    predicted_class: str
    reason: str | None
    features: str
    result: str
    context: str | None
    horizon: float | None
    example: bool | None
    history: str | None


class Subject(NamedTuple):
    """Whom a prediction is about, and when they were assessed, as far as the caller said."""

    patient: str | None = None
    as_of: datetime | None = None
    context: dict[str, Any] | None = None
    """From an EHR: by which route, for which user, and from which resources."""
    example: bool = False


def make_entries(
    saved: SavedModel,
    thresholds: Thresholds,
    caller: str,
    subjects: Sequence[Subject],
    values: Floats,
    answers: Predictions,
    histories: Histories | None = None,
) -> list[Entry]:
    time = _stored(now())
    common = (caller, saved.name, saved.version, *_class_columns(saved, thresholds))
    inputs = saved.model.inputs.to_records(values)
    earlier: Sequence[object] = [None] * len(values)
    if histories is not None:
        earlier = saved.model.inputs.histories_to_records(histories)
    results = answers.predicted_class, answers.reason, answers.as_json(), answers.horizon
    rows = zip(new_ids(len(values)), subjects, inputs, earlier, *results, strict=True)
    return [
        Entry(
            prediction_id,
            time,
            _stored(subject.as_of) if subject.as_of else time,
            *common,
            None if subject.example else subject.patient or None,
            predicted_class,
            reason,
            orjson.dumps(fields).decode(),
            result,
            orjson.dumps(subject.context).decode() if subject.context else None,
            horizon,
            subject.example or None,
            None if visits is None else orjson.dumps(visits).decode(),
        )
        for prediction_id, subject, fields, visits, predicted_class, reason, result, horizon in rows
    ]


@lru_cache(maxsize=8)  # few, since each keeps its model in memory
def _class_columns(saved: SavedModel, thresholds: Thresholds) -> ClassColumns:
    return class_columns(saved.model.metadata.outcome, thresholds)


def _stored(moment: datetime) -> str:
    return moment.isoformat(" ", "microseconds")


class Claim(NamedTuple):
    """An idempotency key with the request that it came on, as digests."""

    key: str
    body: str
    envelope: str
    """The reply without its predictions."""
    renews: bool = True
    """Whether a repeat records anew what has been withdrawn. If not, it never records anything."""


class Batch(NamedTuple):
    entries: Sequence[Entry]
    claim: Claim | None = None


class Earlier(NamedTuple):
    """What was answered the first time that a key was used."""

    claim: Claim
    results: list[tuple[str, str]] | None
    """Each prediction's id and text, or None if any has been removed since."""
    added: Sequence[Entry] = ()
    """Those that were recorded just now, in the place of withdrawn ones."""


def add_batches(store: Store, batches: Sequence[Batch]) -> list[Earlier | None]:
    """Store each batch, or else return what was stored under its key before."""
    # In one order, so that two servers never wait for each other's keys.
    claims = sorted((batch.claim.key, n) for n, batch in enumerate(batches) if batch.claim)
    entries = [entry for batch in batches for entry in batch.entries]
    if not (claims or _back_dated(entries)):
        store.insert("predictions", Entry._fields, entries)
        return [None] * len(batches)
    with store.writing(len(entries)) as connection:
        taken = [n for _, n in claims if not _claim_key(connection, batches[n])]
        new = [e for n, batch in enumerate(batches) if n not in taken for e in batch.entries]
        insert_many(connection, "predictions", Entry._fields, new)
        apply_to_back_dated(connection, _back_dated(new))
        earlier = {n: _repeat(connection, batches[n]) for n in taken}
    return [earlier.get(n) for n in range(len(batches))]


def add_large_batch(store: Store, batch: Batch) -> Earlier | None:
    """As ``add_batches``, keeping other writers waiting for as short a time as can be."""
    with (
        store.reading() as connection,
        staged(connection, "predictions", Entry._fields, batch.entries) as insert_rows,
        store.transaction(connection, len(batch.entries)),
    ):
        if batch.claim and not _claim_key(connection, batch):
            return _repeat(connection, batch)
        insert_rows()
        apply_to_back_dated(connection, _back_dated(batch.entries))
    return None


def _back_dated(entries: Sequence[Entry]) -> list[Entry]:
    """Only these can be covered by an outcome that was reported before them."""
    return [entry for entry in entries if entry.as_of < entry.time and entry.patient]


def _claim_key(connection: Connection, batch: Batch) -> bool:
    """Return whether the batch is the first with its idempotency key."""
    entries, claim = batch
    assert claim is not None
    row = {"digest": claim.key, "body": claim.body, "envelope": claim.envelope}
    span = {"first_id": entries[0].id, "last_id": entries[-1].id, "predictions": len(entries)}
    expiry = {"expires": now() + _KEY_LIFETIME}
    return bool(insert_missing(connection, keyed_requests, [row | span | expiry]))


def _repeat(connection: Connection, batch: Batch) -> Earlier:
    """Answer as the first time, but record anew each prediction that has been withdrawn since.

    A replacement is stored under a key of its own, so that the next repeat finds it.
    """
    entries, claim = batch
    assert claim is not None
    first, rows = _stored_under(connection, claim.key)
    if rows is None or first.body != claim.body:
        return Earlier(first, None)
    if not (claim.renews and any(row.withdrawn for row in rows)):
        return Earlier(first, [(row.id, row.result) for row in rows])
    is_whole = all(row.withdrawn for row in rows)
    if len(rows) != len(entries) or not (is_whole or first.envelope == claim.envelope):
        return Earlier(first, None)  # one reply cannot hold the answers of two versions
    results: list[tuple[str, str]] = []
    added: list[Entry] = []
    for row, entry in zip(rows, entries, strict=True):
        if not row.withdrawn:
            results.append((row.id, row.result))
            continue
        own = claim._replace(key=digest_of(claim.key, row.id, claim.envelope))
        if _claim_key(connection, Batch([entry], own)):
            insert_many(connection, "predictions", Entry._fields, [entry])
            apply_to_back_dated(connection, _back_dated([entry]))
            replacement = Earlier(own, [(entry.id, entry.result)], [entry])
        else:
            replacement = _repeat(connection, Batch([entry], own))
        if replacement.results is None:
            return Earlier(first, None)
        results += replacement.results
        added += replacement.added
    return Earlier(claim, results, added)


def _stored_under(connection: Connection, key: str) -> tuple[Claim, Sequence[Any] | None]:
    """Return no predictions if any has been removed."""
    row = connection.execute(select(keyed_requests).where(keyed_requests.c.digest == key)).one()
    p = predictions.c
    query = select(p.id, p.result, is_withdrawn.label("withdrawn")).order_by(p.id)
    rows = connection.execute(query.where(p.id.between(row.first_id, row.last_id))).all()
    return Claim(key, row.body, row.envelope), rows if len(rows) == row.predictions else None
