"""From a cohort and a study to a validated model, with made-up patients that show what it does."""

import platform
from collections.abc import Iterable, Sequence
from dataclasses import replace
from importlib.metadata import version
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from reticent.arrays import Bools, Floats
from reticent.cohort.cohort import Cohort
from reticent.cohort.keys import pack_keys
from reticent.cohort.population import population_of
from reticent.metrics.answers import count_sets, zones
from reticent.model.metadata import Fields, Metadata
from reticent.model.references import observe
from reticent.model.rules import Rule, parse_rule
from reticent.model.trained import TrainedModel
from reticent.outcomes import with_labels_of, with_usual_gap
from reticent.schemas.features import Column
from reticent.schemas.history import HistoryUse
from reticent.study.schema import Study
from reticent.training.custom import custom_notices
from reticent.training.equations import fit_equations
from reticent.training.fit import fit_horizons
from reticent.training.groups import measure_groups
from reticent.training.notices import history_notices, sampling_notices, validation_notices
from reticent.training.parallel import Workers
from reticent.training.results import FitResult, decide_all
from reticent.training.thresholds.validation import (
    common_levels,
    differing_levels,
    lowest_refuted,
    validate,
)

_LIBRARIES = ("reticent", "numpy", "scipy", "scikit-learn")
_MIXED_PATIENTS = 4
_QUANTILES: Floats = np.linspace(0.1, 0.9, 33)
_GAPS = (2, 1, 4, 8)  # where features repeat each other, it takes more before a test matters
_FAIR_CHANCE = 0.2


def train_model(
    cohort: Cohort, study: Study, workers: Workers, rule: Rule | None = None
) -> TrainedModel:
    """Fit, validate and describe a model of the study's rule, unless another ``rule`` is given."""
    study = with_labels_of(with_usual_gap(study, cohort.observed), cohort.outcome)
    about_own = custom_notices(study, cohort)
    results = fit_horizons(cohort, study, rule or parse_rule(study.rule), workers)
    used = np.any([result.predictor.encoder.used for result in results], axis=0)
    history = _history_use(cohort.columns, study, results)
    of_table = (*cohort.notices, *about_own)
    described, patients = [], None
    for view, result in zip(cohort.by_horizon, results, strict=True):
        at_horizon = study.at(view.horizons[0]) if view.horizons else study
        of_history = history_notices(view, result, history)
        if history is None:
            result = replace(result, without_history=())
        model = TrainedModel(_metadata(view, at_horizon, result, used, history), result.predictor)
        notices = (
            *of_table,
            *of_history,
            *view.censoring_notices,
            *sampling_notices(result),
            *validation_notices(view, model.metadata, result),
        )
        patients = patients or make_up_patients(model, view)
        findings = {
            "notices": notices,
            "references": observe(model, patients),
            "equations": fit_equations(view, at_horizon, result, workers),
        }
        described.append(model.metadata.model_copy(update=findings))
    metadata = described[0].model_copy(update={"others": tuple(described[1:])})
    return TrainedModel(metadata, results[0].predictor)


def _history_use(
    columns: Sequence[Column], study: Study, results: Sequence[FitResult]
) -> HistoryUse | None:
    steps = [step for result in results if (step := result.predictor.current.summaries)]
    features = sorted({feature for step in steps for feature in step.features.tolist()})
    names = tuple(columns[feature].name for feature in features)
    if not names:
        return None
    return HistoryUse(names, max(step.look_back for step in steps), study.keeps_time_of_day)


def _knowing_whole(column: Column, values: Floats) -> Column:
    """So that the page can refuse 1,1 where 11 was meant."""
    if column.type != "numeric" or column.whole is not None or (values % 1 > 0).any():
        return column
    return column.model_copy(update={"whole": True})


def validated(result: FitResult) -> dict[str, Any]:
    """The fields of a model's metadata that follow from its held-out results."""
    rule, thresholds, tested = result.rule, result.thresholds, result.tested
    folds, decided = result.fold_results, decide_all(result.fold_results, thresholds)
    common = validate(tested, folds, common_levels(thresholds))
    by_class = validate(tested, folds, differing_levels(thresholds, rule))
    levels = [*differing_levels(thresholds, rule), *common_levels(thresholds)]
    blind = validate(tested, result.without_history, levels if result.without_history else ())
    if rule.policy.withholds:
        figures = common + by_class + blind
        lowest = tuple(lowest_refuted(figures, name) for name in tested.classes)
        rule = replace(rule, withheld_from=lowest)
    whole: dict[str, Any]
    truth = tested.labels, tested.patients
    if decided.possible is None:
        weights = tested.weights, tested.sampling
        whole = {"zones": zones(decided.answered, decided.positive, *truth, *weights)}
    else:
        whole = {"sets": count_sets(decided.possible, *truth, tested.classes, tested.sampling)}
    return {
        "rule": rule,
        "thresholds": thresholds,
        "highest_estimate": rule.policy.highest_estimate(result.predictor),
        "validation": common,
        "validation_by_class": by_class,
        "validation_without_history": blind,
        "groups": measure_groups(tested, decided),
        "sampled": tested.sampling is not None,
        **whole,
    }


def _followed_until(cohort: Cohort, study: Study) -> float | None:
    follow_up = cohort.observed.as_recorded()
    if follow_up.starts is None or not study.clock.dated:
        return None
    return float(np.max(follow_up.starts + follow_up.years))


def _metadata(
    cohort: Cohort, study: Study, result: FitResult, used: Bools, history: HistoryUse | None
) -> Metadata:
    unused = compress(cohort.columns, ~used)
    # A model names no folder of the machine that trained it. Its features hold the dictionary.
    without_paths = {"data": study.data and Path(study.data.name), "dictionary": None}
    return Metadata(
        study=study.model_copy(update=without_paths),
        columns=tuple(map(_knowing_whole, cohort.columns, cohort.values.T)),
        other_columns=cohort.other_columns,
        unused=tuple(column.name for column in unused if not column.required),
        classes=cohort.classes,
        flow=cohort.flow,
        patients=cohort.patient_count,
        rows=cohort.class_rows,
        classifiers=result.settings,
        **validated(result),
        libraries={"python": platform.python_version()} | {n: version(n) for n in _LIBRARIES},
        fitted_on="" if cohort.keys is None else pack_keys(cohort.keys, cohort.values),
        followed_until=_followed_until(cohort, study),
        incidence=cohort.incidence,
        population=population_of(cohort, study),
        groupings=cohort.groupings,
        history=history,
        ranges={
            column.name: _usual_range(values[~np.isnan(values)])
            for column, values in zip(cohort.columns, cohort.values.T, strict=True)
            if column.type == "numeric"
        },
    )


def _usual_range(values: Floats) -> tuple[float, float]:
    """Of a number that is nearly always the same, such as a rare 1 among zeros, the whole range."""
    low, high = np.quantile(values.clip(-1e100, 1e100), [0.025, 0.975]) if len(values) else (0, 0)
    if low == high and len(values):
        low, high = values.min(), values.max()
    return float(f"{low:.4g}"), float(f"{high:.4g}")


def make_up_patients(model: TrainedModel, cohort: Cohort) -> list[Fields]:
    """Return a patient of each class, one for a next test, a few mixtures, and one with gaps.

    Each value is a quantile of its own column, rounded.
    """
    random, width = np.random.default_rng(model.metadata.study.seed), len(cohort.columns)
    patients = [
        _patient(
            cohort.columns, cohort.values[cohort.known & (cohort.labels == label)], [0.5] * width
        )
        for label in reversed(range(len(cohort.classes)))
    ]
    if model.metadata.rule.policy.next_tests and cohort.outcome.positive_class:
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
    answers = model.predict(model.inputs.read(path), [""] * len(path)).predicted_class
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
    reasons = model.predict(values, [""] * len(values)).reason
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
