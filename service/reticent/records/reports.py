"""Each version's last monitoring report, which a server shows until it has made its own."""

from datetime import datetime
from typing import NamedTuple

import orjson
from pydantic import TypeAdapter
from sqlalchemy import select, update

from reticent.records.alarms import note_alarms
from reticent.records.db.inserts import insert_new
from reticent.records.db.store import Store
from reticent.records.db.tables import reports
from reticent.schemas.monitoring import Monitoring


class KeptReport(NamedTuple):
    time: datetime
    report: Monitoring


def keep_report(store: Store, kept: KeptReport) -> None:
    model, version = kept.report.model, kept.report.version
    row = {"time": kept.time, "content": orjson.dumps(kept.report).decode()}
    own = (reports.c.model == model) & (reports.c.version == version)
    note_alarms(store, kept.report)
    with store.writing() as connection:
        if not insert_new(connection, reports, row | {"model": model, "version": version}):
            connection.execute(update(reports).where(own, reports.c.time < kept.time).values(row))


def kept_reports(store: Store) -> dict[tuple[str, str], KeptReport]:
    """By model and version."""
    read = TypeAdapter(Monitoring).validate_json
    with store.reading() as connection:
        rows = connection.execute(select(reports))
        return {(r.model, r.version): KeptReport(r.time, read(r.content)) for r in rows}
