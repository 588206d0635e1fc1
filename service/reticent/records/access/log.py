"""The access log: who read, exported or erased what, changed a key, or was turned away.

An entry is committed before what it tells of is shown, so nothing is seen without a trace.
Patients stand in it as pseudonyms, which is why it can outlast their erasure.
"""

import secrets
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any

import orjson
from sqlalchemy import (
    ColumnElement,
    Connection,
    Table,
    false,
    func,
    insert,
    literal,
    or_,
    select,
    update,
)

from reticent.records import Caller
from reticent.records.db.ids import first_id_at, new_ids, pseudonym
from reticent.records.db.store import Store
from reticent.records.db.tables import (
    accessed_patients,
    accesses,
    patient_outcomes,
    predictions,
    salts,
)
from reticent.schemas.records import Access, AccessPage, AccessQuery, Action
from reticent.schemas.times import now, zoned


def write_access(
    connection: Connection, caller: Caller, action: Action, count: int = 0, /, **detail: object
) -> str:
    """Add an entry within a transaction, and return its id. ``detail`` must name no patient."""
    (entry,) = new_ids(1)
    given = {name: value for name, value in detail.items() if value is not None}
    who = {"caller": caller.name, "address": caller.address, "request_id": caller.request_id}
    text = orjson.dumps(given, option=orjson.OPT_NAIVE_UTC).decode()
    row = {"id": entry, "time": now(), "action": action, "count": count, "detail": text}
    connection.execute(insert(accesses), row | who)
    return entry


def log_access(
    store: Store,
    caller: Caller,
    action: Action,
    count: int = 0,
    patients: Iterable[str | None] = (),
    /,
    **detail: object,
) -> str:
    with store.writing() as connection:
        entry = write_access(connection, caller, action, count, **detail)
        name_patients(connection, entry, 0, patients, store.salt)
    return entry


def extend_access(
    store: Store, entry: str, part: int, count: int, patients: Iterable[str | None] = ()
) -> None:
    """Add a further part, counted from 1, to an access that comes in pieces."""
    with store.writing() as connection:
        this = update(accesses).where(accesses.c.id == entry)
        connection.execute(this.values(count=accesses.c.count + count))
        name_patients(connection, entry, part, patients, store.salt)


def name_patients(
    connection: Connection, entry: str, part: int, patients: Iterable[str | None], salt: str
) -> None:
    if names := " ".join(sorted(pseudonym(patient, salt) for patient in set(patients) if patient)):
        row = {"access_id": entry, "part": part, "pseudonyms": names}
        connection.execute(insert(accessed_patients), row)


def name_in_backups(connection: Connection, patient: str, salt: str) -> None:
    """Before an erasure, since only the patient's records show which backups hold them."""
    part = secrets.randbits(31)  # which other erasures, here or in restored records, must not share
    rows = select(accesses.c.id, literal(part), literal(pseudonym(patient, salt)))
    backups = rows.where(_backups_of(connection, patient))
    connection.execute(insert(accessed_patients).from_select(accessed_patients.c.keys(), backups))


def has_entry(store: Store, entry: str) -> bool:
    with store.reading() as connection:
        return connection.scalar(select(accesses.c.id).where(accesses.c.id == entry)) is not None


def last_time(connection: Connection, action: Action, **detail: str) -> datetime | None:
    """Return when this was last done, with these details."""
    query = select(accesses).where(accesses.c.action == action).order_by(accesses.c.id.desc())
    with connection.execute(query) as rows:
        times = (r.time for r in rows if detail.items() <= orjson.loads(r.detail).items())
        return next(map(zoned, times), None)


def read_accesses(store: Store, query: AccessQuery, caller: Caller) -> AccessPage:
    """Return a page of the log. That is an access too, and the next reader will see it."""
    with store.reading() as connection:
        found = sorted(_matching(connection, query), key=lambda access: access.id)
    page = found[: query.limit]
    asked = query.model_dump(exclude={"patient", "limit", "after"})
    log_access(store, caller, "audit", len(page), [query.patient], **asked)
    return AccessPage(page, page[-1].id if len(found) > len(page) else None)


def _matching(connection: Connection, query: AccessQuery) -> Iterator[Access]:
    conditions = _conditions(accesses, query)
    if query.action:
        conditions.append(accesses.c.action == query.action)
    if query.patient is not None:
        conditions.append(_shows(connection, query.patient))
    entries = select(accesses).where(*conditions).order_by(accesses.c.id).limit(query.limit + 1)
    for row in connection.execute(entries).all():
        who = row.caller, row.address, row.request_id
        count, detail = row._mapping["count"], orjson.loads(row.detail)  # row.count is a method
        yield Access(row.id, zoned(row.time), *who, row.action, count, detail)
    if query.patient is not None and query.action in (None, "predict"):
        yield from _predictions(connection, query)


def _conditions(table: Table, query: AccessQuery) -> list[ColumnElement[bool]]:
    found = [table.c.id > query.after] if query.after else []
    if query.caller is not None:
        found.append(table.c.caller == query.caller)
    if query.since:
        found.append(table.c.id >= first_id_at(query.since))
    if query.before:
        found.append(table.c.id < first_id_at(query.before))
    return found


def _shows(connection: Connection, patient: str) -> ColumnElement[bool]:
    """Select the entries that name a patient, and the backups that hold their records."""
    names = [pseudonym(patient, salt) for salt in connection.scalars(select(salts.c.salt))]
    naming = or_(*map(accessed_patients.c.pseudonyms.contains, names))
    named = select(accessed_patients.c.access_id).where(naming)
    return accesses.c.id.in_(named) | _backups_of(connection, patient)


def _backups_of(connection: Connection, patient: str) -> ColumnElement[bool]:
    """Those made after the patient's first record, or whose newest record is no older than it."""
    firsts = [
        connection.scalar(select(func.min(table.c.id)).where(table.c.patient == patient))
        for table in (predictions, patient_outcomes)
    ]
    a, first = accesses.c, str(min(filter(None, firsts), default=""))
    if not first:
        return false()
    # The server's clock may have been ahead of the backup's.
    earlier = connection.execute(select(a.id, a.detail).where(a.action == "backup", a.id < first))
    ahead = [row.id for row in earlier if orjson.loads(row.detail).get("newest", "") >= first]
    return (a.action == "backup") & ((a.id > first) | a.id.in_(ahead))


def _predictions(connection: Connection, query: AccessQuery) -> Iterator[Access]:
    """Whoever got an answer has looked at the patient too, and the audit trail has them already."""
    p = predictions.c
    made = select(p.id, p.time, p.caller, p.model, p.version, p.context).where(
        p.patient == query.patient, *_conditions(predictions, query)
    )
    for row in connection.execute(made.order_by(p.id).limit(query.limit + 1)):
        context: Mapping[str, Any] = orjson.loads(row.context or "{}")
        detail = {"model": row.model, "version": row.version}
        detail |= {name: context[name] for name in ("route", "userId") if context.get(name)}
        yield Access(row.id, zoned(row.time), row.caller, None, None, "predict", 1, detail)
