"""Records out to a CSV file."""

import csv
import io
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import orjson
from sqlalchemy import func, select

from reticent.model.export import HORIZON_COLUMNS, PROBABILITY
from reticent.records import Caller
from reticent.records.access.log import extend_access, log_access
from reticent.records.audit.classes import ClassColumns, stored_classes
from reticent.records.audit.lookup import Selection, pages
from reticent.records.db.store import Store
from reticent.records.db.tables import predictions
from reticent.schemas.predictions import CUTOFF_COLUMNS
from reticent.schemas.records import Record, RecordedVisit
from reticent.text import as_text, spreadsheet_text

_COLUMNS = (
    *("prediction_id", "time", "as_of", "caller", "model", "version", "threshold", "patient"),
    *("predicted_class", "uncertainty_estimate", "classifier", "method", "reason"),
    *("risk", "risk_low", "risk_high", "warnings", "outcome", "outcome_time", "corrections"),
)
# These stand last, so that no other column moves.
_THRESHOLD_COLUMNS = ("negative_threshold", "positive_threshold")
_LATER_COLUMNS = (*_THRESHOLD_COLUMNS, *HORIZON_COLUMNS, "outcome_date", "example", "history")
_SOURCE_COLUMNS = ("outcome_source", "outcome_resource", "outcome_waiting")
_WITHDRAWAL_COLUMNS = ("withdrawn", "withdrawn_time", "withdrawn_by", "withdrawn_reason")
_LONGEST_CELL = 32_767  # in Excel, which spills a longer one into rows of its own


def export_csv(store: Store, selection: Selection, caller: Caller) -> Iterator[str]:
    """Yield the text in pieces. Each input has a column; no cell can run in a spreadsheet."""
    selection = replace(selection, models=caller.models)
    features, classes, cutoffs = _names(store, selection)
    entry = log_access(store, caller, "export", 0, [selection.patient], **selection.described)
    inputs = (f"input.{name}" for name in features)
    later = (*_LATER_COLUMNS, *_SOURCE_COLUMNS, *_WITHDRAWAL_COLUMNS)
    yield _lines([[*_COLUMNS, *inputs, *later, *_class_header(classes), *cutoffs]])
    for part, page in enumerate(pages(store, selection), start=1):
        records = page.predictions
        extend_access(store, entry, part, len(records), [record.patient for record in records])
        yield _lines(
            [
                _cells(r, features) + _class_cells(r, classes) + _cutoff_cells(r, cutoffs)
                for r in records
            ]
        )


def _names(store: Store, selection: Selection) -> tuple[list[str], list[str], Sequence[str]]:
    """Return the features, any of several classes, and the columns for any cut-offs.

    A version's first record shows its names. Only its last is sure to have its cut-offs, which an
    earlier release did not record.
    """
    p = predictions.c
    ends = select(func.min(p.id), func.max(p.id)).where(*selection.conditions())
    query = select(p.features, p.result, *(p[name] for name in ClassColumns._fields))
    with store.reading() as connection:
        ids = [end for row in connection.execute(ends.group_by(p.model, p.version)) for end in row]
        samples = connection.execute(query.where(p.id.in_(ids)).order_by(p.id)).all()
    cut = any(orjson.loads(sample.result).get("cutoffs") for sample in samples)
    features = (name for sample in samples for name in orjson.loads(sample.features))
    several = (each for each in map(stored_classes, samples) if each.positive is None)
    classes = (name for each in several for name in each.names)
    return (
        list(dict.fromkeys(features)),
        list(dict.fromkeys(classes)),
        CUTOFF_COLUMNS if cut else (),
    )


def _class_header(classes: Sequence[str]) -> list[str]:
    if not classes:
        return []
    chances = (PROBABILITY + name for name in classes)
    return [*chances, "possible_classes", *(f"threshold_{name}" for name in classes)]


def _class_cells(record: Record, classes: Sequence[str]) -> list[Any]:
    if not classes:
        return []
    chances = record.result.get("probabilities") or {}
    possible = "|".join(record.result.get("possible_classes") or ())
    return [*map(chances.get, classes), possible, *map(record.thresholds.get, classes)]


def _cutoff_cells(record: Record, columns: Sequence[str]) -> list[Any]:
    cutoffs = record.result.get("cutoffs") or {}
    return [cutoffs.get(name.removesuffix("_cutoff")) for name in columns]


def _withdrawal_cells(record: Record) -> list[Any]:
    for each in record.withdrawals:
        if not each.undone:
            return ["yes", each.time.isoformat(timespec="seconds"), each.caller, each.reason]
    return [None] * len(_WITHDRAWAL_COLUMNS)


def _cells(record: Record, features: Sequence[str]) -> list[Any]:
    result, history = record.result, record.outcome_history
    source, risk = result["source"] or {}, result["risk"] or {}
    risks = result.get("risks") or ()
    return [
        record.prediction_id,
        *(moment.isoformat(timespec="seconds") for moment in (record.time, record.as_of)),
        *(record.caller, record.model, record.version, record.threshold, record.patient),
        *(result["predicted_class"], result["uncertainty_estimate"]),
        *(source.get("classifier"), source.get("method"), result["reason"]),
        *(risk.get("probability"), risk.get("low"), risk.get("high")),
        " | ".join(result["warnings"]),
        record.outcome,
        history[-1].time.isoformat(timespec="seconds") if history else None,
        max(len(history) - 1, 0),
        *map(record.features.get, features),
        *(record.thresholds.values() if record.positive_class else (None, None)),
        record.horizon,
        next((r["competing"] for r in risks if r["horizon"] == record.horizon), None),
        record.outcome_date and record.outcome_date.isoformat(),
        "yes" if record.example else None,
        None if record.history is None else _history_cell(record.history),
        record.outcome_source,
        record.outcome_resource,
        "yes" if record.outcome_waiting else None,
        *_withdrawal_cells(record),
    ]


def _history_cell(history: Sequence[RecordedVisit]) -> str:
    """As a request would send it."""
    visits = [
        {"as_of": visit.as_of.isoformat(timespec="seconds"), "features": visit.features}
        for visit in history
    ]
    text = orjson.dumps(visits).decode()
    if len(text) > _LONGEST_CELL:
        return f"{len(visits)} visits, too long for a cell. Look the prediction up by its id."
    return text


def _lines(rows: Sequence[Sequence[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([_cell(value) for value in row] for row in rows)
    return text.getvalue()


def _cell(value: str | float | None) -> str:
    if isinstance(value, str):
        return spreadsheet_text(value)
    return "" if value is None else as_text(value)
