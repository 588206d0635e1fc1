"""Alarms that were raised. Each stays open until someone acknowledges it, whatever is served."""

import json

from sqlalchemy import select, update

from reticent.errors import ReticentError
from reticent.records import Caller
from reticent.records.access.log import write_access
from reticent.records.db.inserts import insert_missing
from reticent.records.db.store import Store
from reticent.records.db.tables import alarms
from reticent.schemas.monitoring import AlarmKind, Monitoring, RaisedAlarm
from reticent.schemas.times import now, zoned


class NoSuchAlarmError(ReticentError):
    pass


def note_alarms(store: Store, report: Monitoring) -> None:
    whose = {"model": report.model, "version": report.version, "time": now()}
    found = {"drift": report.alarms.drift, "accuracy": report.alarms.accuracy}
    rows = [
        whose | {"kind": k, "leading": json.dumps(a.leading)} for k, a in found.items() if a.raised
    ]
    if rows:
        with store.writing() as connection:
            insert_missing(connection, alarms, rows)


def list_alarms(store: Store, model: str) -> list[RaisedAlarm]:
    """Newest first."""
    query = (
        select(alarms).where(alarms.c.model == model).order_by(alarms.c.time.desc(), alarms.c.kind)
    )
    with store.reading() as connection:
        return [
            RaisedAlarm(
                row.version,
                row.kind,
                zoned(row.time),
                tuple(json.loads(row.leading)),
                row.acknowledged and zoned(row.acknowledged),
                row.caller,
                row.note,
            )
            for row in connection.execute(query)
        ]


def acknowledge_alarm(
    store: Store, model: str, version: str, kind: AlarmKind, note: str | None, caller: Caller
) -> None:
    """The first acknowledgement stands, so a repeat is harmless."""
    a = alarms.c
    own = (a.model == model) & (a.version == version) & (a.kind == kind)
    said = {"acknowledged": now(), "caller": caller.name, "note": note}
    with store.writing() as connection:
        if connection.execute(
            update(alarms).where(own, a.acknowledged.is_(None)).values(said)
        ).rowcount:
            write_access(
                connection, caller, "acknowledge", model=model, version=version, alarm=kind
            )
        elif connection.scalar(select(a.kind).where(own)) is None:
            raise NoSuchAlarmError("That version of the model has no such alarm.")
