"""Each version's last monitoring report, which a server shows until it has made a new one."""

from datetime import datetime
from typing import NamedTuple

import orjson
from pydantic import TypeAdapter
from sqlalchemy import select, update

from reticent.records.alarms import Episode, episodes_of, update_alarms
from reticent.records.db.inserts import insert_missing
from reticent.records.db.store import Store
from reticent.records.db.tables import reports
from reticent.schemas.monitoring import Monitoring

_REPORT = TypeAdapter(Monitoring)


class KeptReport(NamedTuple):
    time: datetime
    report: Monitoring


class Basis(NamedTuple):
    """What was so just before a report was begun."""

    time: datetime
    restored: int
    """How many records had ever been restored."""
    next_due: datetime | None
    """When the next of the outcomes in hand would fall due."""
    episodes: list[Episode]


def keep_report(store: Store, report: Monitoring, basis: Basis) -> bool:
    """Store it with its alarms, unless another report has changed those since it was begun.

    That one may have seen later records, whatever the replicas' clocks say.
    """
    whose = {"model": report.model, "version": report.version}
    row = {"time": basis.time, "content": orjson.dumps(report).decode()}
    row |= {"restored": basis.restored, "next_due": basis.next_due}
    with store.writing() as connection:
        insert_missing(connection, reports, [row | whose])
        connection.execute(select(reports.c.time).filter_by(**whose).with_for_update())
        if episodes_of(connection, report.model, report.version) != basis.episodes:
            return False
        update_alarms(connection, report, basis.episodes)
        connection.execute(update(reports).filter_by(**whose).values(row))
    return True


def kept_reports(store: Store) -> dict[tuple[str, str], KeptReport]:
    """By model and version."""
    with store.reading() as connection:
        rows = connection.execute(select(reports))
        return {
            (r.model, r.version): KeptReport(r.time, _REPORT.validate_json(r.content)) for r in rows
        }


def kept_report(store: Store, model: str, version: str) -> KeptReport | None:
    query = select(reports).filter_by(model=model, version=version)
    with store.reading() as connection:
        row = connection.execute(query).first()
    return KeptReport(row.time, _REPORT.validate_json(row.content)) if row else None
