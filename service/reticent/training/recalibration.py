"""Fitting a model's risks and thresholds to another site's patients. No classifier is refitted."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from reticent.arrays import Floats, Ints
from reticent.classifiers import fitting
from reticent.cohort.cohort import Cohort
from reticent.errors import ModelError, TooFewPatientsError, quoted
from reticent.model.predictor import HorizonPredictor, Predictor
from reticent.model.trained import TrainedModel
from reticent.study.schema import Study
from reticent.training.fit import certified, with_cutoffs
from reticent.training.results import FitResult, FoldResult
from reticent.training.splits import assign_folds
from reticent.training.thresholds.certification import set_aside

_LEAST_OF_A_CLASS = 20  # with fewer, the error of the new level rivals what it would mend
_LEAST_HARM = 0.005  # in Brier score; less is the noise of cross-validation
_UNCALIBRATED = ("dpe", "dcp")


def recalibrate_horizons(model: TrainedModel, cohort: Cohort) -> tuple[list[FitResult], bool]:
    """Return a result for each horizon, and whether the model's risks were kept for being better.

    A result's folds were calibrated without their own patients.
    """
    study, views = model.metadata.study, model.by_horizon
    _check_calibrates(model)
    training, aside = (
        set_aside(cohort, study) if model.metadata.rule.policy.proof else (cohort, None)
    )
    folds = assign_folds(training, study.folds, study.seed)
    tests = [np.flatnonzero(folds == fold) for fold in range(study.folds)]
    final = _recalibrated(model.predictor, training, study, _LEAST_OF_A_CLASS)
    others = [
        _recalibrated(model.predictor, training.take(folds != n), study) for n in range(len(tests))
    ]
    if kept := _fits_better(model.predictor, others, tests, training):
        final, others = model.predictor, [model.predictor] * len(tests)
    results = []
    for position, (before, view) in enumerate(zip(views, training.by_horizon, strict=False)):
        rule = replace(before.metadata.rule.unproved(), withheld_from=(None, None))
        stated = before.metadata.thresholds
        held_out = [
            FoldResult(rows, other.at(position).predict_raw(view.values[rows]), rule)
            for other, rows in zip(others, tests, strict=True)
        ]
        result = FitResult(final.at(position), rule, stated, {}, view, held_out, 0)
        if aside:
            result = certified(result, aside.by_horizon[position], study)
        elif any(study.targets):
            result = with_cutoffs(result, study.targets, stated)
        results.append(result)
    return results, kept


def _fits_better(
    original: Predictor, others: Sequence[Predictor], tests: Sequence[Ints], cohort: Cohort
) -> bool:
    """Whether the model's own risks beat the folds' new ones, and are right on average too."""
    harms = []
    for position, view in enumerate(cohort.by_horizon):
        old, new = _risks(original.at(position), view.values), np.empty(len(view.labels))
        for other, rows in zip(others, tests, strict=True):
            new[rows] = _risks(other.at(position), view.values[rows])
        given = ~np.isnan(old + new)
        old, new = old[given], new[given]
        labels, weights = view.labels[given], view.row_weights[given]
        by_chance = np.sqrt(np.square(weights) @ (old * (1 - old)))
        if not weights.any() or abs(weights @ (labels - old)) > 2 * by_chance:
            return False
        harms.append(np.average(np.square(new - labels) - np.square(old - labels), weights=weights))
    return bool(np.mean(harms) > _LEAST_HARM)


def _risks(predictor: Predictor, values: Floats) -> Floats:
    """NaN where a guard objects, or no pair gives one."""
    raw = predictor.predict_raw(values)
    risks = raw.risk(predictor.current.risk_pairs)
    return np.where(raw.lacks_data | raw.atypical, np.nan, risks[:, 0])


def _check_calibrates(model: TrainedModel) -> None:
    if model.predictor.refits:
        raise ModelError(
            "A transductive model refits on its training patients for every answer, so it cannot "
            "be recalibrated. Train with the cross framework."
        )
    if all(pair.method in _UNCALIBRATED for pair in model.metadata.rule.pairs):
        raise ModelError(
            "This model's methods use the classifiers' own word, so there is nothing to "
            "recalibrate. Train with the rule blend, or with a method such as venn_abers."
        )


def _recalibrated(predictor: Predictor, cohort: Cohort, study: Study, least: int = 1) -> Predictor:
    def recalibrated(one: HorizonPredictor, position: int) -> HorizonPredictor:
        # Only those whom it would give a risk: the others' scores say nothing of anyone's answer.
        view = cohort.by_horizon[position]
        raw = one.predict_raw(view.values)
        usual = view.take(~(raw.lacks_data | raw.atypical))
        _require(usual, view, least)
        with fitting():
            return one.recalibrated(usual, study)

    return predictor.map(recalibrated)


def _require(usual: Cohort, cohort: Cohort, least: int) -> None:
    name, fewest = min(usual.class_patients.items(), key=lambda each: each[1])
    if fewest < least:
        declined = len(cohort.labels) - len(usual.labels)
        why = f" The model declines {declined:,} rows as atypical or too little known."
        raise TooFewPatientsError(
            f"There are too few patients to recalibrate on: {fewest} of class {quoted(name)}. It "
            f"takes {_LEAST_OF_A_CLASS} of each class, and 100 to do it well."
            + (why if declined else "")
        )
