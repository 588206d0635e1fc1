"""Recorded predictions with their answers and outcomes, read by id."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import func, select

from reticent.arrays import Bools, Ints, join, take
from reticent.monitoring.columns import (
    Ids,
    Texts,
    Times,
    are_in,
    as_ids,
    as_texts,
    in_steps,
    read_columns,
)
from reticent.monitoring.pages import keys_of
from reticent.records.audit.classes import ClassColumns, stored_classes
from reticent.records.db.store import Store
from reticent.records.db.tables import ending_date, predictions
from reticent.schemas.thresholds import Thresholds

_P = predictions.c
_ALIKE = ("horizon", *ClassColumns._fields)


@dataclass(frozen=True)
class Records:
    """n predictions, in the order of their ids."""

    ids: Ids
    patients: Texts
    keys: Ints
    as_of: Times
    predicted: Texts
    answered: Bools
    outcomes: Texts
    """Empty where there is none."""
    ending_dates: Times
    texts: dict[str, NDArray[np.object_]]
    """The columns of JSON, by name."""


class Alike(NamedTuple):
    horizon: float | None
    thresholds: Thresholds
    records: Records


def read_records(store: Store, ids: Ids, more: Sequence[str] = ()) -> Iterator[Alike]:
    """Yield those that still exist, with their features, their results and any ``more`` JSON."""
    texts = ("features", "result", *more)
    query = select(
        *(_P[name] for name in ("id", "as_of", "predicted_class", *_ALIKE, *texts)),
        *(func.coalesce(_P[name], "").label(name) for name in ("patient", "outcome")),
        _P.reason.is_(None).label("answered"),
        ending_date.label("ending_date"),
    )
    for some in in_steps(ids):
        for columns in read_columns(store, query.where(_P.id.in_(as_texts(some))), _ALIKE):
            records = _as_records(columns, texts)
            thresholds = stored_classes(SimpleNamespace(**columns)).thresholds
            yield Alike(columns["horizon"], thresholds, take(records, records.ids.argsort()))


def _as_records(columns: Mapping[str, Any], texts: Sequence[str]) -> Records:
    lines: dict[str, list[str]] = {
        name: columns[name].split("\n") if columns["id"] else [] for name in texts
    }
    return Records(
        as_ids(columns["id"]),
        np.array(columns["patient"], dtype=str),
        keys_of(columns["patient"], columns["id"]),
        np.array(columns["as_of"], "datetime64[us]"),
        np.array(columns["predicted_class"], dtype=str),
        np.array(columns["answered"], dtype=bool),
        np.array(columns["outcome"], dtype=str),
        np.array(columns["ending_date"], "datetime64[D]"),
        {name: np.array(each, dtype=object) for name, each in lines.items()},
    )


NO_RECORDS = _as_records(defaultdict(list), ["result"])


class _HasIds(Protocol):
    @property
    def ids(self) -> Ids: ...


Rows = TypeVar("Rows", bound=_HasIds)


class ById(Generic[Rows]):
    """Arrays with a row for each of some predictions, kept in the order of their ids."""

    def __init__(self, empty: Rows) -> None:
        self._all, self._added = empty, list[Any]()
        self.revision = 0
        """Grows with every change."""

    @property
    def rows(self) -> Rows:
        if self._added:
            joined, self._added = join([self._all, *self._added]), []
            self._all = take(joined, joined.ids.argsort(kind="stable"))
        return self._all

    def add(self, rows: Rows) -> None:
        """They must not be here yet."""
        if len(rows.ids):
            self._added.append(rows)
            self.revision += 1

    def drop(self, ids: Ids) -> None:
        """Leave out any of these, which are in order, that are here."""
        parts = self._all, *self._added
        if len(ids) and any(len(part.ids) and part.ids[-1] >= ids[0] for part in parts):
            known = self.rows.ids
            if len(places := known.searchsorted(ids[are_in(ids, known)])):
                self._all = take(self._all, np.delete(np.arange(len(known)), places))
                self.revision += 1
