"""What the erasures of the records and of a snapshot cover when the two are merged.

Records that know of an erasure hold only what came after it, whatever the clocks said. Of the rows
of records that do not know of it, an erasure covers:

- those whose ids it noted when it removed them;
- all of the patient's, if it was made in the very records that are being restored into;
- the patient's declines, and contacts from charts. Each chart renews those under another id, so
  the erasure may not have noted the id that a backup has;
- otherwise those with an earlier time. The records that made it never saw these rows or had pruned
  them, so nothing but the time tells them from those of a patient who has come back.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Table, delete, select

from reticent.records import Caller
from reticent.records.audit.cases import changing_outcomes
from reticent.records.audit.precedence import CONTACT
from reticent.records.db.ids import pseudonym
from reticent.records.db.inserts import insert_missing
from reticent.records.db.store import Store
from reticent.records.db.tables import (
    declines,
    erased_rows,
    erasures,
    patient_outcomes,
    predictions,
    salts,
)
from reticent.records.maintenance.removal import PATIENT_TABLES, remove, scrub_erasure

_PATIENTS_AT_ONCE = 20_000
_Rows = Sequence[Mapping[str, Any]]


class _Unknown:
    """The erasures that one side has and the other lacks."""

    def __init__(self, having: Connection, known: Collection[str]) -> None:
        self._salts = having.scalars(select(salts.c.salt)).all()
        self._ids: dict[str, list[str]] = defaultdict(list)
        for made, name in having.execute(select(erasures.c.id, erasures.c.pseudonym)):
            if made not in known:
                self._ids[name].append(made)

    def __bool__(self) -> bool:
        return bool(self._ids)

    def were_made_with(self, salt: str, patient: str) -> bool:
        return pseudonym(patient, salt) in self._ids

    def latest(self, patient: str) -> str:
        """Return the id of the patient's last erasure, which is empty if there is none."""
        names = (pseudonym(patient, salt) for salt in self._salts)
        return max((made for name in names for made in self._ids.get(name, ())), default="")


def erasure_ids(connection: Connection) -> set[str]:
    return set(connection.scalars(select(erasures.c.id)))


def adopt_erasures(snapshot: Connection, store: Store) -> None:
    """Take on the snapshot's erasures, in one transaction with the ids of what they cover here."""
    with store.reading() as connection:
        new = _Unknown(snapshot, erasure_ids(connection))
    erased = [
        (table, patient, until)
        for table in (PATIENT_TABLES if new else ())
        for patient in _patients(store, table)
        if (until := new.latest(patient))
    ]
    theirs = snapshot.execute(select(erasures)).mappings()
    with store.writing() as connection:
        insert_missing(connection, erasures, [{**row, "pending": False} for row in theirs])
        for table, patient, until in erased:
            rows = connection.execute(select(table).where(table.c.patient == patient)).mappings()
            covered = [{"id": row["id"]} for row in rows if _is_covered(table, row, until)]
            insert_missing(connection, erased_rows, covered)


def leave_out_erased(
    connection: Connection, store: Store, table: Table, rows: _Rows, known: Collection[str]
) -> _Rows:
    """Return those of a snapshot's rows that may be added. It has the ``known`` erasures."""
    if not store.file:  # so that a new erasure waits for these rows, as it does in SQLite
        connection.exec_driver_sql("LOCK TABLE erasures IN SHARE MODE")
    ids, noted = [row["id"] for row in rows], erased_rows.c.id
    gone = set(connection.scalars(select(noted).where(noted.between(min(ids), max(ids)))))
    if later := _Unknown(connection, known):  # at each step, since servers go on erasing
        covered = {
            row["id"]
            for row in rows
            if (patient := row["patient"])
            and (until := later.latest(patient))
            and (later.were_made_with(store.salt, patient) or _is_covered(table, row, until))
        }
        covered -= _among(connection, table, covered)
        insert_missing(connection, erased_rows, [{"id": made} for made in covered - gone])
        gone |= covered
    return [row for row in rows if row["id"] not in gone]


def remove_erased(store: Store, caller: Caller) -> bool:
    """Remove what is noted as erased and is still here. Return whether its bytes are gone."""
    count = remove(store, [_is_erased(predictions)], caller, "erasure")
    with changing_outcomes(store) as connection:
        for table in set(PATIENT_TABLES) - {predictions}:
            count += connection.execute(delete(table).where(_is_erased(table))).rowcount
        last = max(erasure_ids(connection), default="")
    return not count or scrub_erasure(store, last)


def tainted_versions(store: Store) -> set[str]:
    """Those that an erasure found to be fitted on its patient."""
    with store.reading() as connection:
        lists = connection.scalars(select(erasures.c.versions))
        return {version for text in lists for version in json.loads(text)}


def _is_covered(table: Table, row: Mapping[Any, Any], erasure: str) -> bool:
    """Whether an erasure of the row's patient reaches it, although it did not note its id."""
    is_from_chart = table is patient_outcomes and row["source"] != "person"
    is_renewed = table is declines or (is_from_chart and row["outcome"] == CONTACT)
    return is_renewed or row["id"] < erasure


def _is_erased(table: Table) -> ColumnElement[bool]:
    return table.c.id.in_(select(erased_rows.c.id))


def _among(connection: Connection, table: Table, ids: Collection[str]) -> set[str]:
    return set(connection.scalars(select(table.c.id).where(table.c.id.in_(ids))))


def _patients(store: Store, table: Table) -> Iterator[str]:
    patient, last = table.c.patient, ""
    query = select(patient).distinct().order_by(patient).limit(_PATIENTS_AT_ONCE)
    while True:
        with store.reading() as connection:
            found = connection.scalars(query.where(patient > last)).all()
        if not found:
            return
        yield from found
        last = found[-1]
