"""What monitoring keeps of every record, so that it never has to read one twice."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from sqlalchemy import ColumnElement, case, false, func, literal, select

from reticent.arrays import Bools, Floats, Ints, take
from reticent.model.decision import REASONS
from reticent.model.trained import TrainedModel
from reticent.monitoring.columns import Ids, Texts, Times, as_ids, read_columns, read_values
from reticent.persistence.storage import SavedModel
from reticent.records.db.store import Store
from reticent.records.db.tables import predictions

_P = predictions.c


@dataclass(frozen=True)
class Page:
    """n predictions, in the order of their ids."""

    ids: Ids
    patients: Texts
    """Empty for one who has no id."""
    keys: Ints
    """As ``keys_of`` gives them."""
    times: Times
    due: Floats
    answers: Ints
    """The position of each one's class or else its reason, among ``answer_kinds``."""
    ignored: Bools
    """Whether it is of a made-up patient, or for a horizon that was not asked about."""
    reported: Bools
    """Whether it had an outcome when it was read."""
    values: Floats


def answer_kinds(model: TrainedModel) -> tuple[str | None, ...]:
    """The classes, then the reasons for giving none, and last whatever else a record may say."""
    return (*model.metadata.classes, *filter(None, REASONS), None)


def keys_of(patients: list[str], ids: list[str]) -> Ints:
    """Tell patients apart within this process. Without an id, each prediction is a patient."""
    names = [patient or (name,) for patient, name in zip(patients, ids, strict=True)]
    return np.fromiter(map(hash, names), np.intp, len(names))


def due_times(model: TrainedModel, as_of: Times, horizon: float | None) -> Floats:
    """Return when any outcome by the horizon will have had time to be reported."""
    study = model.metadata.study
    wait = (study.at(horizon) if horizon in study.horizons else study).seconds_to_settle
    return np.asarray(as_of.astype(np.int64) / 1e6 + wait)


class PageReader:
    """Of one version's records, with their ``values`` or else with none."""

    def __init__(
        self, store: Store, saved: SavedModel, horizon: float | None = None, *, values: bool = True
    ) -> None:
        self.store, self.saved, self._model = store, saved, saved.at(horizon).model
        self.of_version = (_P.model == saved.name) & (_P.version == saved.version)
        self._horizons = self._model.metadata.study.horizons
        kinds, classes = answer_kinds(self._model), len(self._model.metadata.classes)
        answers = [(_P.reason == kind, n) for n, kind in enumerate(kinds[classes:-1], classes)]
        answers += [
            (_P.reason.is_(None) & (_P.predicted_class == kind), n)
            for n, kind in enumerate(kinds[:classes])
        ]
        horizons = [(_P.horizon == years, n) for n, years in enumerate(self._horizons)]
        asked = func.coalesce(_P.horizon, saved.model.metadata.study.years_ahead)
        self._query = select(
            *(_P.id, _P.time, _P.as_of, func.coalesce(_P.patient, "").label("patient")),
            case(*answers, else_=len(kinds) - 1).label("answer"),
            (case(*horizons, else_=-1) if horizons else literal(-1)).label("horizon"),
            (_P.example.is_not(None) | (asked != horizon if horizon else false())).label("ignored"),
            _P.outcome.is_not(None).label("reported"),
            *([_P.features] if values else []),
        ).order_by(_P.id)

    def read(self, which: ColumnElement[bool], most: int | None = None) -> Page | None:
        found = read_columns(self.store, self._query.where(which).limit(most))
        if not found:
            return None
        (columns,), model = found, self._model
        ids, as_of = as_ids(columns["id"]), np.array(columns["as_of"], "datetime64[us]")
        due, horizons = due_times(model, as_of, None), np.array(columns["horizon"])
        for number, years in enumerate(self._horizons):
            due[horizons == number] = due_times(model, as_of[horizons == number], years)
        features = columns.get("features")
        page = Page(
            ids,
            np.array(columns["patient"], dtype=str),
            keys_of(columns["patient"], columns["id"]),
            np.array(columns["time"], "datetime64[us]"),
            due,
            np.array(columns["answer"], dtype=np.intp),
            np.array(columns["ignored"], dtype=bool),
            np.array(columns["reported"], dtype=bool),
            read_values(model, features) if features else np.empty((len(ids), 0)),
        )
        return in_order(page)


def in_order(page: Page) -> Page:
    is_sorted = (page.ids[:-1] <= page.ids[1:]).all()
    return page if is_sorted else take(page, page.ids.argsort(kind="stable"))


@dataclass(frozen=True)
class PackedPage:
    """A page in about a sixth of its memory."""

    last: str
    count: int
    _arrays: dict[str, tuple[bytes, np.dtype[Any], tuple[int, ...]]]

    @classmethod
    def of(cls, page: Page) -> Self:
        import pyarrow as pa

        arrays = {field.name: getattr(page, field.name) for field in fields(page)}
        packed = {
            name: (pa.compress(array.tobytes(), "zstd", asbytes=True), array.dtype, array.shape)
            for name, array in arrays.items()
        }
        return cls(page.ids[-1].decode(), len(page.ids), packed)

    def column(self, name: str) -> Any:
        import pyarrow as pa

        data, dtype, shape = self._arrays[name]
        size = dtype.itemsize * int(np.prod(shape))
        return np.frombuffer(pa.decompress(data, size, "zstd", asbytes=True), dtype).reshape(shape)

    def unpacked(self) -> Page:
        return Page(*map(self.column, self._arrays))
