"""Made-up patients whose predictions are stored with a model and replayed when it loads."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from reticent.arrays import Floats
from reticent.cohort.cohort import Cohort
from reticent.cohort.features import Column
from reticent.model.facts import Reference
from reticent.model.trained import TrainedModel

Fields = dict[str, float | int | str | None]

_MIXED_PATIENTS = 4
_TOLERANCE = 1e-7


def make_up_patients(cohort: Cohort, seed: int) -> list[Fields]:
    """Return a typical patient of each class, a few mixtures, and one with gaps.

    Each value is drawn from its own column and rounded, so no row of the cohort is copied.
    """
    random = np.random.default_rng(seed)
    width = len(cohort.columns)
    patients = [
        _patient(cohort.columns, cohort.values[cohort.labels == label], [0.5] * width)
        for label in (True, False)
    ]
    for _ in range(_MIXED_PATIENTS):
        patients.append(_patient(cohort.columns, cohort.values, random.uniform(0.1, 0.9, width)))
    gaps = dict.fromkeys(list(patients[-1])[1::3])
    return [*patients, patients[-1] | gaps]


def observe(model: TrainedModel, patients: Sequence[Fields]) -> tuple[Reference, ...]:
    values = model.reader.read(patients)
    measures = model.fit.measure(values)
    ballot = model.calibration.ballot(measures)
    numbers = {name: scores.values for name, scores in measures.scores.items()}
    for pair, votes in ballot.votes.items():
        numbers[str(pair)] = votes.signed_estimate
    return tuple(
        Reference(
            features=patients[row],
            predicted_class=prediction.predicted_class,
            reason=prediction.reason,
            numbers={name: float(column[row]) for name, column in numbers.items()},
        )
        for row, prediction in enumerate(model.answer(ballot, values, [""] * len(values)))
    )


def replays(model: TrainedModel) -> bool:
    """Whether this code, on this machine, still gives the reference patients their answers."""
    stored = model.facts.references
    again = observe(model, [reference.features for reference in stored])
    return bool(stored) and all(
        (then.predicted_class, then.reason) == (now.predicted_class, now.reason)
        and all(
            math.isclose(number, now.numbers[name], rel_tol=_TOLERANCE, abs_tol=_TOLERANCE)
            for name, number in then.numbers.items()
        )
        for then, now in zip(stored, again, strict=True)
    )


def _patient(columns: Sequence[Column], values: Floats, quantiles: Iterable[float]) -> Fields:
    return {
        column.name: _value(column, cells[~np.isnan(cells)], quantile)
        for column, cells, quantile in zip(columns, values.T, quantiles, strict=True)
    }


def _value(column: Column, known: Floats, quantile: float) -> float | int | str | None:
    if not len(known):
        return None
    value = float(np.quantile(known, quantile, method="lower"))
    if column.type == "categorical":
        return column.categories[int(value)]
    if value.is_integer() and abs(value) < 1e15:
        return int(value)
    rounded = float(f"{value:.3g}")
    return rounded if known.min() <= rounded <= known.max() else value
