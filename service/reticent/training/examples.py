"""Made-up patients that show what a model does. No row of the cohort is copied."""

from collections.abc import Iterable, Sequence

import numpy as np

from reticent.arrays import Floats
from reticent.cohort.cohort import Cohort
from reticent.model.metadata import Fields
from reticent.model.trained import TrainedModel
from reticent.schemas.features import Column

_MIXED_PATIENTS = 4
_QUANTILES: Floats = np.linspace(0.1, 0.9, 33)
_GAPS = (2, 1, 4, 8)  # where features repeat each other, it takes more before a test matters
_FAIR_CHANCE = 0.2


def make_up_patients(model: TrainedModel, cohort: Cohort) -> list[Fields]:
    """Return a patient of each class, one for a next test, a few mixtures, and one with gaps.

    Each value is a quantile of its own column, rounded.
    """
    random, width = np.random.default_rng(model.metadata.study.seed), len(cohort.columns)
    patients = [
        _patient(
            cohort.columns, cohort.values[cohort.known & (cohort.labels == label)], [0.5] * width
        )
        for label in (True, False)
    ]
    if model.metadata.rule.policy.next_tests:
        patients = _telling(model, cohort, patients)
    for _ in range(_MIXED_PATIENTS):
        patients.append(_patient(cohort.columns, cohort.values, random.uniform(0.1, 0.9, width)))
    gaps = dict.fromkeys(list(patients[-1])[1::3])
    return [*patients, patients[-1] | gaps]


def _telling(model: TrainedModel, cohort: Cohort, typical: list[Fields]) -> list[Fields]:
    """Search from low risk to high for each answer, and for a case that a test might settle."""
    filled = np.where(np.isnan(cohort.values), model.predictor.encoder.fills, cohort.values)
    filled = filled.clip(-1e100, 1e100)
    gaps = filled[cohort.labels].mean(axis=0) - filled[cohort.known & ~cohort.labels].mean(axis=0)
    path = [
        _patient(cohort.columns, cohort.values, np.where(gaps > 0, quantile, 1 - quantile))
        for quantile in _QUANTILES
    ]
    answers = [p.predicted_class for p in model.predict(model.inputs.read(path), [""] * len(path))]
    patients = []
    for name, otherwise in zip(reversed(cohort.classes), typical, strict=True):
        alike = [patient for patient, answer in zip(path, answers, strict=True) if answer == name]
        patients.append(alike[len(alike) // 2] if alike else otherwise)
    strengths = np.abs(gaps) / np.maximum(filled.std(axis=0), 1e-300)
    optional = [cohort.columns[n] for n in np.argsort(-strengths, kind="stable")]
    untested = [column.name for column in optional if not column.required]
    best, chance = None, 0.0
    for count in _GAPS:
        awaiting, its_chance = _awaiting_a_test(
            model, [p | dict.fromkeys(untested[:count]) for p in path]
        )
        best, chance = (awaiting, its_chance) if its_chance > chance else (best, chance)
        if chance >= _FAIR_CHANCE:
            break
    return [*patients, best] if best else patients


def _awaiting_a_test(model: TrainedModel, patients: list[Fields]) -> tuple[Fields | None, float]:
    """Return the unanswered patient whom one test is likeliest to settle, and that chance."""
    values = model.inputs.read(patients)
    reasons = [prediction.reason for prediction in model.predict(values, [""] * len(values))]
    unsure = [row for row, reason in enumerate(reasons) if reason == "below_threshold"]
    tried = sorted({*unsure[:1], *unsure[-1:]})  # the nearest to either answer
    chances = [
        max((test.chance_of_answer for test in prediction.next_tests or ()), default=0.0)
        for prediction in model.predict(values[tried], [""] * len(tried), suggest=True)
    ]
    return (patients[tried[int(np.argmax(chances))]], max(chances)) if tried else (None, 0.0)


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
