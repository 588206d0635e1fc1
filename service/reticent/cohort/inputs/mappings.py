"""Patients as Python gives them: rows of a table, or mappings that carry their own history."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from reticent.cohort.inputs.inputs import Fields, Inputs
from reticent.cohort.inputs.key_columns import AS_OF, Reading
from reticent.cohort.inputs.tables import Block
from reticent.errors import DataError, PatientError, Problem
from reticent.schemas.frames import as_requested
from reticent.schemas.history import MOST_VISITS
from reticent.schemas.requests import not_ahead
from reticent.schemas.times import read_time
from reticent.text import fold


def read_mappings(
    inputs: Inputs, records: Sequence[Fields], ids: Sequence[str] | None, reading: Reading
) -> Block:
    """If the records are visits, any ``ids`` say whose."""
    reader, patients = inputs.tables, list(map(as_requested, records))
    if reading.history and ids:
        patients = [patient | {"id": name} for patient, name in zip(patients, ids, strict=True)]
    rows = [_as_row(patient, reader.id_name) for patient in patients]
    if all(patient.get("history") is None for patient in patients):
        return reader.read_records(rows, reading)
    if reading.history:
        raise DataError(
            "Give either history=True and a row for each visit, or each patient's own history."
        )
    undated = Reading(decimal=reading.decimal, no_date=True)
    block = reader.read_records(rows, undated)
    as_of = [_assessed(inputs, patient, number) for number, patient in enumerate(patients)]
    visits = [_visits(patient.get("history"), number) for number, patient in enumerate(patients)]
    histories = inputs.read_histories(
        block.values, as_of, visits, lambda fields: reader.read_records(fields, undated).values
    )
    return block._replace(histories=histories, as_of=as_of if any(as_of) else None)


def _assessed(inputs: Inputs, patient: Fields, number: int) -> datetime | None:
    """By ``as_of``, or else by the study's own column of dates. None is now."""
    clock, fields = inputs.study.clock, _as_row(patient, None)
    named = (
        v for name, v in fields.items() if clock.dated and fold(name) == fold(clock.column or "")
    )
    given = patient.get(AS_OF) or next(named, None)
    is_needed = patient.get(AS_OF) or patient.get("history")
    return _time(given, number) if given and is_needed else None


def _as_row(patient: Fields, id_name: str | None) -> Fields:
    others = {
        key: patient[key] for key in patient.keys() - {"features", "history", "id", "example"}
    }
    row = {**patient["features"], **others}
    if id_name and patient.get("id") is not None:
        row = {key: row[key] for key in row if fold(str(key)) != fold(id_name)}
        row[id_name] = patient["id"]
    return row


def _visits(history: list[Fields] | None, patient: int) -> list[tuple[datetime, Fields]] | None:
    if history is None:
        return None
    if len(history) > MOST_VISITS:
        raise PatientError([Problem(patient, "history", f"expected {MOST_VISITS} visits at most")])
    return [
        (_time(visit.get(AS_OF), patient, number), _as_row(visit, None))
        for number, visit in enumerate(history)
    ]


def _time(value: Any, patient: int, visit: int | None = None) -> datetime:
    try:
        return not_ahead(read_time(str(value)))
    except ValueError as error:
        raise PatientError([Problem(patient, AS_OF, str(error), visit)]) from None
