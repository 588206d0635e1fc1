"""Each version's last monitoring report, and the alarms that reports have raised.

A server shows the stored report until it has made a new one. An alarm stays open until someone
acknowledges it, whatever is served.
"""

import json
from datetime import datetime
from typing import NamedTuple

import orjson
from pydantic import TypeAdapter
from sqlalchemy import select, update

from reticent.errors import ReticentError
from reticent.records import Caller
from reticent.records.access.log import write_access
from reticent.records.db.inserts import insert_missing
from reticent.records.db.store import Store
from reticent.records.db.tables import alarms, reports
from reticent.schemas.monitoring import Alarm, AlarmKind, Monitoring, RaisedAlarm
from reticent.schemas.times import now, zoned


class NoSuchAlarmError(ReticentError):
    pass


def note_alarms(store: Store, report: Monitoring) -> None:
    whose = {"model": report.model, "version": report.version, "time": now()}
    found = {"drift": report.alarms.drift, "accuracy": report.alarms.accuracy}
    rows = [whose | {"kind": k, "leading": _named(a)} for k, a in found.items() if a.raised]
    if rows:
        with store.writing() as connection:
            insert_missing(connection, alarms, rows)


def _named(alarm: Alarm) -> str:
    return json.dumps(list(dict.fromkeys([*alarm.leading, *(g.title for g in alarm.groups)])))


def list_alarms(store: Store, model: str) -> list[RaisedAlarm]:
    """Newest first."""
    query = select(alarms).filter_by(model=model).order_by(alarms.c.time.desc(), alarms.c.kind)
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
    this = (a.model == model) & (a.version == version) & (a.kind == kind)
    said = {"acknowledged": now(), "caller": caller.name, "note": note}
    acknowledging = update(alarms).where(this, a.acknowledged.is_(None)).values(said)
    detail = {"model": model, "version": version, "alarm": kind}
    with store.writing() as connection:
        if connection.execute(acknowledging).rowcount:
            write_access(connection, caller, "acknowledge", **detail)
        elif connection.scalar(select(a.kind).where(this)) is None:
            raise NoSuchAlarmError("That version of the model has no such alarm.")


class KeptReport(NamedTuple):
    time: datetime
    report: Monitoring


def keep_report(store: Store, kept: KeptReport) -> None:
    model, version = kept.report.model, kept.report.version
    row = {"time": kept.time, "content": orjson.dumps(kept.report).decode()}
    this = (reports.c.model == model) & (reports.c.version == version)
    note_alarms(store, kept.report)
    with store.writing() as connection:
        if not insert_missing(connection, reports, [row | {"model": model, "version": version}]):
            connection.execute(update(reports).where(this, reports.c.time < kept.time).values(row))


def kept_reports(store: Store) -> dict[tuple[str, str], KeptReport]:
    """By model and version."""
    read = TypeAdapter(Monitoring).validate_json
    with store.reading() as connection:
        rows = connection.execute(select(reports))
        return {(r.model, r.version): KeptReport(r.time, read(r.content)) for r in rows}
