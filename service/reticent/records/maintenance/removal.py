"""Erasure and retention. What goes is gone; a log keeps who removed how much, and when."""

import json
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from sqlalchemy import (
    ColumnElement,
    Connection,
    Table,
    delete,
    exists,
    func,
    insert,
    select,
    update,
)

from reticent.persistence.history import versions_fitted_on
from reticent.records import Caller
from reticent.records.access.log import (
    extend_access,
    log_access,
    name_in_backups,
    name_patients,
    write_access,
)
from reticent.records.audit.cases import changing_outcomes
from reticent.records.audit.lookup import Selection
from reticent.records.db.ids import first_id_at, new_ids, pseudonym
from reticent.records.db.inserts import insert_missing
from reticent.records.db.store import Store
from reticent.records.db.tables import (
    declines,
    erased_rows,
    erasures,
    patient_outcomes,
    predictions,
    removals,
)
from reticent.schemas.requests import Erased
from reticent.schemas.times import now, zoned
from reticent.wording.notices import operations

PATIENT_TABLES = (predictions, declines, patient_outcomes)
"""Those whose rows name a patient. The rest of what is known of one goes with a prediction."""

_ROWS_PER_STEP = 2000
_SCRUB_SECONDS = 3


@dataclass(frozen=True)
class Removal:
    time: datetime
    caller: str
    cause: str
    predictions: int


def erase_patient(store: Store, patient: str, caller: Caller, models: Path) -> Erased:
    """Remove a patient's predictions with their outcomes, and say what that leaves.

    The erasure is noted first, under a pseudonym and with the ids that it covers, so that no
    restore can undo it.
    """
    fitted, warnings = versions_fitted_on(models, patient)
    with changing_outcomes(store) as connection:
        entry = write_access(connection, caller, "erase")
        name_patients(connection, entry, 0, [patient], store.salt)
        name_in_backups(connection, patient, store.salt)
        row = {"pseudonym": pseudonym(patient, store.salt), "versions": json.dumps(fitted)}
        connection.execute(insert(erasures).values(id=entry, pending=False, **row))
        for table in PATIENT_TABLES:
            _note_erased(connection, table, table.c.patient == patient)
        kept = sum(
            connection.execute(delete(table).where(table.c.patient == patient)).rowcount
            for table in (declines, patient_outcomes)
        )
    noted = exists().where(erased_rows.c.id == predictions.c.id)
    count = remove(store, [predictions.c.patient == patient, noted], caller, "erasure")
    extend_access(store, entry, 1, count)
    if not (found := bool(count or kept)):
        warnings.insert(0, operations.patient_not_found())
    if not (complete := scrub_erasure(store, entry)):
        warnings.append(operations.erasure_pending())
    elif found and not store.file:
        warnings.append(operations.kept_by_postgres())
    # A model whose secret is missing may hold the patient, and asking again with it will tell.
    complete = complete and all(warning.code != "secret_missing" for warning in warnings)
    return Erased(count, complete, fitted, warnings, found)


def _note_erased(connection: Connection, table: Table, condition: ColumnElement[bool]) -> None:
    """Keep the ids of these rows, which no restore then brings back."""
    ids = connection.scalars(select(table.c.id).where(condition))
    insert_missing(connection, erased_rows, [{"id": made} for made in ids])


def scrub_erasure(store: Store, entry: str) -> bool:
    """Return whether the bytes are gone. If not, servers go on trying."""
    if store.scrub(_SCRUB_SECONDS):
        finish_erasures(store)
        return True
    with store.writing() as connection:
        connection.execute(update(erasures).where(erasures.c.id == entry).values(pending=True))
    return False


def finish_erasures(store: Store) -> None:
    """Clear what erasures left in the write-ahead log, unless a reader is still in the way."""
    with store.reading() as connection:
        pending = connection.scalars(select(erasures.c.id).where(erasures.c.pending)).all()
    if pending and store.scrub(0):
        with store.writing() as connection:
            done = update(erasures).where(erasures.c.id.in_(pending))
            connection.execute(done.values(pending=False))


def older_than(seconds: float) -> Selection:
    return Selection(before=now() - timedelta(seconds=seconds))


def prune(store: Store, seconds: float, caller: Caller) -> int:
    old = older_than(seconds)
    assert old.before is not None
    with store.writing() as connection:
        connection.execute(delete(declines).where(declines.c.id < first_id_at(old.before)))
    count = remove(store, old.conditions(), caller, "retention")
    reports = _prune_reports(store, first_id_at(old.before))
    if count or reports:
        log_access(store, caller, "prune", count, outcomes=reports or None, **old.described)
        store.scrub(_SCRUB_SECONDS)
    return count


def _prune_reports(store: Store, before: str) -> int:
    """They stay while the patient has a prediction, which a chart must not take from a person."""
    r, p = patient_outcomes.c, predictions.c
    # As an expression, the model cannot tempt SQLite away from the index of patients.
    needed = exists().where(p.patient == r.patient, p.model + "" == r.model)
    some = select(r.id).where(r.id < before, ~needed).limit(_ROWS_PER_STEP)
    total = 0
    while True:
        with store.reading() as connection:
            ids = connection.scalars(some).all()
        if not ids:
            return total
        with changing_outcomes(store) as connection:
            total += connection.execute(delete(patient_outcomes).where(r.id.in_(ids))).rowcount
        store.give_way()


def count_records(store: Store, selection: Selection) -> int:
    query = select(func.count()).select_from(predictions).where(*selection.conditions())
    with store.reading() as connection:
        return connection.execute(query).scalar_one()


def list_removals(store: Store) -> list[Removal]:
    with store.reading() as connection:
        rows = connection.execute(select(removals).order_by(removals.c.id))
        return [Removal(zoned(row.time), row.caller, row.cause, row.predictions) for row in rows]


def remove(store: Store, conditions: list[ColumnElement[bool]], caller: Caller, cause: str) -> int:
    """In short steps, so that predictions are recorded meanwhile. Each step is logged with it."""
    some = select(predictions.c.id).where(*conditions).limit(_ROWS_PER_STEP)
    removing = delete(predictions).where(predictions.c.id.in_(some))
    (entry,), total = new_ids(1), 0
    while True:
        with changing_outcomes(store) as connection:
            gone = connection.execute(removing).rowcount
            if gone and not total:
                first = {"id": entry, "time": now(), "caller": caller.name, "cause": cause}
                connection.execute(insert(removals).values(**first, predictions=gone))
            elif gone:
                this = update(removals).where(removals.c.id == entry)
                connection.execute(this.values(predictions=total + gone))
        total += gone
        if gone < _ROWS_PER_STEP:
            return total
        store.give_way()
