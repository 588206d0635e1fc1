"""Committing requests' predictions together, and only once for a request that is retried."""

import secrets
from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

from sqlalchemy import Connection, delete, insert, select

from reticent.records.audit.entries import Entry
from reticent.records.db.ids import new_ids
from reticent.records.db.inserts import insert_many, insert_new, staged
from reticent.records.db.store import Store
from reticent.records.db.tables import keyed_requests, predictions
from reticent.schemas.times import now

_KEY_LIFETIME = timedelta(hours=24)
_PROBE_BYTES = 6000


class Claim(NamedTuple):
    """An idempotency key with the request that it came on, as digests."""

    key: str
    body: str
    envelope: str
    """The reply without its predictions."""


class Batch(NamedTuple):
    entries: Sequence[Entry]
    claim: Claim | None = None


class Earlier(NamedTuple):
    """What was answered the first time that a key was used."""

    claim: Claim
    results: list[tuple[str, str]] | None
    """Each prediction's id and text, or None if any has been removed since."""


def add_batches(store: Store, batches: Sequence[Batch]) -> list[Earlier | None]:
    """Store each batch, or else return what was stored under its key before."""
    # In one order, so that two servers never wait for each other's keys.
    claims = sorted((batch.claim.key, n) for n, batch in enumerate(batches) if batch.claim)
    if not claims:
        store.insert("predictions", Entry._fields, [e for batch in batches for e in batch.entries])
        return [None] * len(batches)
    with store.writing(sum(len(batch.entries) for batch in batches)) as connection:
        taken = {n: key for key, n in claims if not _stake(connection, batches[n])}
        new = [
            entry for n, batch in enumerate(batches) if n not in taken for entry in batch.entries
        ]
        insert_many(connection, "predictions", Entry._fields, new)
        return [_earlier(connection, taken[n]) if n in taken else None for n in range(len(batches))]


def add_large_batch(store: Store, batch: Batch) -> Earlier | None:
    """As ``add_batches``, keeping other writers waiting for as short a time as can be."""
    with (
        store.reading() as connection,
        staged(connection, "predictions", Entry._fields, batch.entries) as insert_rows,
        store.transaction(connection, len(batch.entries)),
    ):
        if batch.claim and not _stake(connection, batch):
            return _earlier(connection, batch.claim.key)
        insert_rows()
    return None


def _stake(connection: Connection, batch: Batch) -> bool:
    entries, claim = batch
    assert claim is not None
    row = {"digest": claim.key, "body": claim.body, "envelope": claim.envelope}
    span = {"first_id": entries[0].id, "last_id": entries[-1].id, "predictions": len(entries)}
    return insert_new(connection, keyed_requests, {**row, **span, "expires": now() + _KEY_LIFETIME})


def _earlier(connection: Connection, key: str) -> Earlier:
    row = connection.execute(select(keyed_requests).where(keyed_requests.c.digest == key)).one()
    p = predictions.c
    query = select(p.id, p.result).where(p.id.between(row.first_id, row.last_id)).order_by(p.id)
    results = [(found.id, found.result) for found in connection.execute(query)]
    claim = Claim(key, row.body, row.envelope)
    return Earlier(claim, results if len(results) == row.predictions else None)


def try_writing(store: Store) -> None:
    """Commit a row like a large prediction's, and its removal. Nobody can ever read it.

    A full disk or a read-only database answers reads well enough, so only this shows them.
    """
    p = predictions.c
    blank = {column.name: "" for column in p if not column.nullable}
    (made,) = new_ids(1)
    row = {"id": made, "time": now(), "as_of": now(), "threshold": 0}
    with store.writing() as connection:
        filler = secrets.token_hex(_PROBE_BYTES // 2)
        connection.execute(insert(predictions), blank | row | {"features": filler})
        connection.execute(delete(predictions).where(p.id == made))
