"""The alarms that reports have raised. Each is one episode, and is open until it is acknowledged.

An alarm has causes, such as one group's risks. A cause that stands in no alarm opens a new one, so
an acknowledgement covers only what the alarm named. docs/guides/monitoring.md has the rules.
"""

import json
import secrets
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import astuple
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, insert, select, update

from reticent.errors import ReticentError
from reticent.records import Caller
from reticent.records.access.log import write_access
from reticent.records.db.inserts import insert_missing
from reticent.records.db.store import Store
from reticent.records.db.tables import alarms, is_open, reports
from reticent.schemas.monitoring import Alarm, AlarmKind, Cause, Monitoring, RaisedAlarm
from reticent.schemas.times import now, zoned

_A = alarms.c


class NoSuchAlarmError(ReticentError):
    pass


class LaterAlarmError(ReticentError):
    pass


class Episode(NamedTuple):
    id: str
    kind: AlarmKind
    standing: tuple[Cause, ...]
    """Those of its causes that have not cleared."""


def episodes_of(connection: Connection, model: str, version: str) -> list[Episode]:
    query = select(_A.id, _A.kind, _A.standing).filter_by(model=model, version=version)
    rows = connection.execute(query.order_by(_A.id))
    return [Episode(row.id, row.kind, _causes(row.standing)) for row in rows]


def changes_alarms(report: Monitoring, known: Sequence[Episode]) -> bool:
    return any(_fresh(report, kind, known) for kind in _by_kind(report)) or any(
        _still_standing(report, each) != each.standing for each in known
    )


def update_alarms(connection: Connection, report: Monitoring, known: Sequence[Episode]) -> None:
    """Clear what the report no longer finds, and open an alarm for what is new."""
    for each in known:
        if (left := _still_standing(report, each)) != each.standing:
            _change(connection, each.id, standing=_text(left), cleared=None if left else now())
    for kind in _by_kind(report):
        if fresh := _fresh(report, kind, known):
            _open(connection, report, kind, fresh)


def _by_kind(report: Monitoring) -> dict[AlarmKind, Alarm]:
    return {"drift": report.alarms.drift, "accuracy": report.alarms.accuracy}


def _covers(known: Cause, found: Cause) -> bool:
    """One without a measure stands for all that has its name."""
    return known.name == found.name and known.measure in (None, found.measure)


def _fresh(report: Monitoring, kind: AlarmKind, known: Sequence[Episode]) -> list[Cause]:
    standing = [cause for each in known if each.kind == kind for cause in each.standing]
    found = _by_kind(report)[kind].causes
    return [cause for cause in found if not any(_covers(old, cause) for old in standing)]


def _still_standing(report: Monitoring, episode: Episode) -> tuple[Cause, ...]:
    alarm = _by_kind(report)[episode.kind]
    if episode.kind == "drift":
        # Replicas differ slightly in this evidence. Near the limit, one would clear the alarm and
        # the other raise it again, at every report.
        return episode.standing if alarm.log10_evidence >= alarm.log10_limit / 2 else ()
    return tuple(old for old in episode.standing if any(_covers(old, c) for c in alarm.causes))


def _open(connection: Connection, report: Monitoring, kind: AlarmKind, fresh: list[Cause]) -> None:
    """It takes the place of one that stands and is open, so that nobody gets a pile of them."""
    whose = {"model": report.model, "version": report.version, "kind": kind}
    query = select(alarms).filter_by(**whose).where(_A.cleared.is_(None)).order_by(_A.time)
    standing = connection.execute(query.with_for_update()).all()
    made, replaced = secrets.token_hex(6), [row for row in standing if not row.acknowledged]
    for row in replaced:
        _change(connection, row.id, standing="[]", cleared=now(), replaced_by=made)
    causes = [*(cause for row in replaced for cause in _causes(row.standing)), *fresh]
    leading = [cause.name for cause in causes]
    if len(replaced) == len(standing):  # then all that the report names is news
        leading = [*_by_kind(report)[kind].leading, *leading]
    connection.execute(
        insert(alarms).values(
            **whose,
            id=made,
            time=replaced[0].time if replaced else now(),
            leading=json.dumps(list(dict.fromkeys(leading))),
            causes=_text(causes),
            standing=_text(causes),
        )
    )


def _change(connection: Connection, alarm_id: str, **values: object) -> None:
    connection.execute(update(alarms).where(_A.id == alarm_id).values(values))


def _causes(text: str) -> tuple[Cause, ...]:
    return tuple(Cause(*pair) for pair in json.loads(text))


def _text(causes: Iterable[Cause]) -> str:
    return json.dumps([astuple(cause) for cause in causes])


def list_alarms(store: Store, model: str) -> list[RaisedAlarm]:
    """Newest first."""
    shown = _A.replaced_by.is_(None) | _A.acknowledged.is_not(None)
    query = select(alarms).filter_by(model=model).where(shown)
    with store.reading() as connection:
        rows = connection.execute(query.order_by(_A.time.desc(), _A.kind, _A.id))
        return list(map(_raised, rows))


def _raised(row: Row[*tuple[Any, ...]]) -> RaisedAlarm:
    return RaisedAlarm(
        row.version,
        row.kind,
        zoned(row.time),
        tuple(json.loads(row.leading)),
        row.acknowledged and zoned(row.acknowledged),
        row.caller,
        row.note,
        id=row.id,
        causes=_causes(row.causes),
        cleared=zoned(row.cleared) if row.cleared and not row.replaced_by else None,
    )


def versions_with_open_alarms(store: Store, model: str) -> set[str]:
    with store.reading() as connection:
        return set(connection.scalars(select(_A.version).where(_A.model == model, is_open)))


def acknowledge_alarm(
    store: Store,
    model: str,
    version: str,
    kind: AlarmKind,
    note: str | None,
    caller: Caller,
    alarm_id: str | None = None,
) -> bool:
    """The first acknowledgement stands, so a repeat is harmless. Return whether this was first."""
    whose = {"model": model, "version": version, "kind": kind}
    query = select(alarms).filter_by(**whose).order_by(_A.time, _A.acknowledged.is_(None), _A.id)
    with store.writing() as connection:
        rows = connection.execute(query.with_for_update()).all()
        meant = [row for row in rows if row.id == alarm_id] if alarm_id else _unnamed(rows)
        if not meant:
            raise NoSuchAlarmError("That version of the model has no such alarm.")
        if meant[0].acknowledged:
            return False
        _change(connection, meant[0].id, acknowledged=now(), caller=caller.name, note=note)
        detail = {"model": model, "version": version, "alarm": kind, "alarm_id": meant[0].id}
        write_access(connection, caller, "acknowledge", **detail)
        return True


def _unnamed(rows: Sequence[Row[*tuple[Any, ...]]]) -> list[Row[*tuple[Any, ...]]]:
    """Without an id the first is meant, since nothing shows that the caller has seen any other."""
    shown = [row for row in rows if row.acknowledged or not row.replaced_by]
    later = [row.id for row in shown if not row.acknowledged]
    if later and shown[0].acknowledged:
        raise LaterAlarmError(
            "That version's first such alarm is acknowledged already, and a later one is open. "
            f"Look at it, and acknowledge it by its id, {later[0]}."
        )
    return shown


def merge_alarms(store: Store, theirs: Collection[Mapping[str, Any]]) -> None:
    """What was acknowledged, cleared or replaced on either side is so on both, as it first was."""
    with store.writing() as connection:
        connection.execute(update(reports).values(restored=None))  # so that they are made again
        insert_missing(connection, alarms, list(theirs))
        query = select(alarms).order_by(_A.time, _A.id).with_for_update()
        ours = {row.id: row for row in connection.execute(query)}
        for other in theirs:
            row, standing = ours[other["id"]], _causes(other["standing"])
            left = [cause for cause in _causes(row.standing) if cause in standing]
            cleared = [time for time in (row.cleared, other["cleared"]) if time]
            values = {
                "standing": _text(left),
                "cleared": None if left else min(cleared, default=now()),
                "replaced_by": row.replaced_by or other["replaced_by"],
            }
            when = other["acknowledged"]
            if when and (not row.acknowledged or when < row.acknowledged):
                values |= {name: other[name] for name in ("acknowledged", "caller", "note")}
            _change(connection, row.id, **values)
