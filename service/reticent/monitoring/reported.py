"""The predictions that have an outcome, as arrays that are kept up to date."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from reticent.arrays import Bools, Floats, Ints, join, take
from reticent.cohort.inputs.histories import Histories
from reticent.cohort.keys import are_among, keys_of_ids
from reticent.metrics.survival import FollowUp
from reticent.model.trained import TrainedModel
from reticent.monitoring.contacts import Contacts
from reticent.monitoring.groupings import memberships
from reticent.persistence.storage import SavedModel
from reticent.records.audit.classes import stored_classes
from reticent.records.audit.outcomes import endings_of
from reticent.schemas.times import zoned
from reticent.tables.dates import as_years

_ID = "S36"
_ROUNDING = 1e-6
UNNAMED = -1


@dataclass(frozen=True)
class Reported:
    """n predictions, in the order of their ids."""

    ids: NDArray[np.bytes_]
    patients: Ints
    """A number for each patient, or ``UNNAMED``."""
    subjects: NDArray[np.object_]
    """The patient's id, or else the prediction's."""
    assessed: Floats
    """The day, in years."""
    due: Floats
    positions: Ints
    """Of each one's horizon, among the model's."""
    thresholds: Floats
    """(n, K)"""
    answered: Bools
    called: Ints
    """The position of the answer or, among several classes, of the likeliest."""
    chances: Floats
    """(n, K) NaN where there are none."""
    possible: Bools | None
    """(n, K) Only with several classes."""
    follow_up: FollowUp
    values: Floats
    memberships: Ints
    """(n, groupings) The position of each one's group."""
    fitted: Bools
    """Whether the model was fitted on the patient, and may have been shown this outcome."""


class OutcomeTable:
    def __init__(self, saved: SavedModel) -> None:
        self._model = saved.model
        made = as_years(datetime.fromisoformat(saved.created).date())
        self._known_until = (saved.model.metadata.followed_until or made) - _ROUNDING
        self._all = self._read([], [])
        self._added: list[Reported] = []
        self.revision = 0
        """Grows with every change."""

    def add(self, rows: Sequence[Any], patients: Sequence[int]) -> None:
        """Take records that are new, with their patients' numbers."""
        if places := [place for place, row in enumerate(rows) if row.outcome is not None]:
            self._added.append(self._read([rows[n] for n in places], [patients[n] for n in places]))
            self.revision += 1

    def change(self, rows: Sequence[Any], patients: Sequence[int]) -> None:
        """Take records whose outcome was reported, corrected or withdrawn since they were added."""
        if not rows:
            return
        known, ids = self._merged(), np.array([row.id for row in rows], dtype=_ID)
        left, right = (known.ids.searchsorted(ids, side) for side in ("left", "right"))
        if (left < right).any():
            self._all = take(known, np.delete(np.arange(len(known.ids)), left[left < right]))
        self.revision += 1
        self.add(rows, patients)

    def count_due(self, moment: float) -> int:
        return int((self._merged().due <= moment).sum())

    def reported(self) -> tuple[Ints, Floats]:
        """Return the patient and the due time of every outcome."""
        return self._merged().patients, self._merged().due

    def counted(self, moment: float, contacts: Contacts) -> Reported:
        """Return each patient's first prediction among those that are due."""
        known = self._merged()
        due = np.flatnonzero(known.due <= moment)
        firsts = known.patients[due] == UNNAMED
        firsts[np.unique(known.patients[due], return_index=True)[1]] = True
        found, study = take(known, due[firsts]), self._model.metadata.study
        follow_up = contacts.with_previous(study, found.follow_up, found.subjects, found.assessed)
        return replace(found, follow_up=follow_up)

    def _merged(self) -> Reported:
        if self._added:
            joined, self._added = join([self._all, *self._added]), []
            self._all = take(joined, joined.ids.argsort(kind="stable"))
        return self._all

    def _read(self, rows: Sequence[Any], patients: Sequence[int]) -> Reported:
        model, metadata = self._model, self._model.metadata
        horizons, count = metadata.outcome.horizons or (0.0,), len(rows)
        classes, shape = metadata.classes, (len(rows), len(metadata.classes))
        chances, called, possible = [], [], []
        for row in rows:
            result = orjson.loads(row.result)
            listed = result.get("possible_classes") or [row.predicted_class]
            chances.append(chances_of(result, classes))
            called.append(classes.index(listed[0]) if listed[0] in classes else 0)
            possible.append([name in listed for name in classes])
        thresholds = [stored_classes(row).thresholds for row in rows]
        numbers, values = np.array(patients, dtype=np.intp), stored_values(model, rows)
        fitted = are_among(keys_of_ids(row.patient or "" for row in rows), metadata.fitted_on)
        assessed = np.array([as_years(row.as_of.date()) for row in rows])
        follow_up = endings_of(rows, metadata.outcome)
        # A hospital scores the patients that it trained on, and what befell them later is news.
        is_news = (assessed >= self._known_until) & ~np.isnan(follow_up.years)
        return Reported(
            np.array([row.id for row in rows], dtype=_ID),
            numbers,
            np.array([row.patient or row.id for row in rows], dtype=object),
            assessed,
            due_times(model, rows),
            np.array([horizons.index(row.horizon or horizons[0]) for row in rows], np.intp),
            np.array(thresholds, dtype=np.float64).reshape(shape),
            np.array([row.reason is None for row in rows], dtype=bool),
            np.array(called, dtype=np.intp),
            np.array(chances, dtype=np.float64).reshape(shape),
            np.array(possible, dtype=bool).reshape(shape) if metadata.rule.policy.sets else None,
            follow_up,
            # Only censoring is modelled from them, and only a horizon can censor.
            values if metadata.outcome.horizons else np.empty((count, 0)),
            memberships(model, values),
            fitted & ~is_news & (numbers != UNNAMED),
        )


def chances_of(result: Mapping[str, Any], classes: Sequence[str]) -> list[float]:
    """Return each class's chance in a recorded prediction, or NaN if it has none."""
    if risk := result["risk"]:
        return [1 - risk["probability"], risk["probability"]]
    chances = result.get("probabilities") or {}
    return [chances.get(name, np.nan) for name in classes]


def due_times(model: TrainedModel, rows: Sequence[Any]) -> Floats:
    """Return when any outcome by each one's horizon will have had time to be reported."""
    study = model.metadata.study
    waits = {years: study.at(years).seconds_to_settle for years in study.horizons}
    usual = study.seconds_to_settle
    return np.array([zoned(row.as_of).timestamp() + waits.get(row.horizon, usual) for row in rows])


def stored_values(model: TrainedModel, rows: Sequence[Any]) -> Floats:
    return model.inputs.from_records([orjson.loads(row.features) for row in rows])


def stored_histories(model: TrainedModel, rows: Sequence[Any], values: Floats) -> Histories:
    """That of a record without one is unknown."""
    recorded = [orjson.loads(row.history or "null") for row in rows]
    contexts = [orjson.loads(row.context or "null") for row in rows]
    return model.inputs.histories_from_records(values, recorded, contexts)
