"""Fitting a model's risks and thresholds to another site's patients. No classifier is refitted."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from reticent.arrays import Floats, Ints, join
from reticent.classifiers import fitting
from reticent.cohort.cohort import Cohort
from reticent.errors import ModelError, TooFewPatientsError, quoted
from reticent.model.blend.model import Blend
from reticent.model.blend.recalibration import Draws, Recalibration
from reticent.model.policies import own_risk
from reticent.model.predictor import Predictor
from reticent.model.prognosis import Prognosis
from reticent.model.rules import Certificate
from reticent.model.trained import TrainedModel
from reticent.model.voting.calibration import Calibration
from reticent.model.voting.model import Ensemble
from reticent.study.schema import Study
from reticent.training.crossfit import FoldResult
from reticent.training.fit import FitResult, certified, with_cutoffs
from reticent.training.splits import assign_folds
from reticent.training.thresholds.certification import set_aside

_SLOPE_PRECISION = 6.0  # a prior that the slope stays, give or take 0.4; it steadies small sites
_LEAST_OF_A_CLASS = 20  # with fewer, the error of the new level rivals what it would mend
_LEAST_HARM = 0.005  # in Brier score; less is the noise of cross-validation
_UNCALIBRATED = ("dpe", "dcp")
_BLOCK_ROWS = 2_048


def recalibrate_horizons(model: TrainedModel, cohort: Cohort) -> tuple[list[FitResult], bool]:
    """Return a result for each horizon, and whether the model's risks were kept for being better.

    A result's folds were calibrated without their own patients.
    """
    study, views = model.metadata.study, model.by_horizon
    _check_calibrates(model)
    training, aside = (
        set_aside(cohort, study) if model.metadata.rule.certificate else (cohort, None)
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
    for position, (own, view) in enumerate(zip(views, training.by_horizon, strict=False)):
        rule = replace(own.metadata.rule, certificate=None, withheld_from=(None, None))
        stated = own.metadata.thresholds
        held_out = [
            FoldResult(rows, _at(other, position).predict_raw(view.values[rows]), rule)
            for other, rows in zip(others, tests, strict=True)
        ]
        result = FitResult(_at(final, position), rule, stated, {}, view, held_out, 0)
        if aside:
            unproved = replace(rule, certificate=Certificate())
            result = certified(result, aside.by_horizon[position], study, unproved)
        elif any(study.targets):
            result = with_cutoffs(result, study.targets, stated)
        results.append(result)
    return results, kept


def _fits_better(
    own: Predictor, others: Sequence[Predictor], tests: Sequence[Ints], cohort: Cohort
) -> bool:
    """Whether the model's own risks beat the folds' new ones, and are right on average too."""
    harms = []
    for position, view in enumerate(cohort.by_horizon):
        old, new = _risks(_at(own, position), view.values), np.empty(len(view.labels))
        for other, rows in zip(others, tests, strict=True):
            new[rows] = _risks(_at(other, position), view.values[rows])
        given = ~np.isnan(old + new)
        old, new, labels = old[given], new[given], view.labels[given]
        weights = np.ones(len(old)) if view.weights is None else view.weights[given]
        by_chance = np.sqrt(np.square(weights) @ (old * (1 - old)))
        if not weights.any() or abs(weights @ (labels - old)) > 2 * by_chance:
            return False
        harms.append(np.average(np.square(new - labels) - np.square(old - labels), weights=weights))
    return bool(np.mean(harms) > _LEAST_HARM)


def _risks(predictor: Predictor, values: Floats) -> Floats:
    """NaN where a guard objects, or no pair gives one."""
    raw = predictor.predict_raw(values)
    risks = own_risk(raw, predictor.risk_pairs if isinstance(predictor, Ensemble) else ())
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


def _at(predictor: Predictor, position: int) -> Predictor:
    return replace(predictor, position=position) if isinstance(predictor, Prognosis) else predictor


def _recalibrated(predictor: Predictor, cohort: Cohort, study: Study, least: int = 1) -> Predictor:
    if isinstance(predictor, Prognosis):
        parts = zip(predictor.predictors, cohort.by_horizon, strict=True)
        return replace(predictor, predictors=tuple(_recalibrated(*p, study, least) for p in parts))
    # Only those whom it would give a risk: the others' scores say nothing of anyone's answer.
    raw = predictor.predict_raw(cohort.values)
    usual = cohort.take(~(raw.lacks_data | raw.atypical))
    _require(usual, cohort, least)
    with fitting():
        if isinstance(predictor, Blend):
            return _blend(predictor, usual)
        assert isinstance(predictor, Ensemble)
        old, scores = predictor.calibration, predictor.fit.measure(usual.values).scores
        weights = usual.effective_weights
        new = Calibration.fit(
            scores, usual.labels, weights, old.pairs, old.guards, mondrian=study.mondrian
        )
        return replace(predictor, calibration=new)


def _require(usual: Cohort, cohort: Cohort, least: int) -> None:
    name, fewest = min(usual.class_patients.items(), key=lambda each: each[1])
    if fewest < least:
        declined = len(cohort.labels) - len(usual.labels)
        why = f" The model declines {declined:,} rows as atypical or too little known."
        raise TooFewPatientsError(
            f"There are too few patients to recalibrate on: {fewest} of class {quoted(name)}. It "
            f"takes {_LEAST_OF_A_CLASS} of each class, and 100 to do it well."
            + why
            * bool(declined)
        )


def _blend(blend: Blend, cohort: Cohort) -> Blend:
    """Fit a line to the blend's own log-odds, and fold it into its last calibration."""
    blocks: Sequence[Floats] = np.array_split(cohort.values, len(cohort.values) // _BLOCK_ROWS + 1)
    draws, old = join([_log_odds(blend, block) for block in blocks]), blend.recalibration
    counts = np.ones(len(cohort.labels)) if cohort.weights is None else cohort.effective_weights
    assert counts is not None
    new = Recalibration.fit(draws, cohort.labels, cohort.patients, counts, _SLOPE_PRECISION)
    change = np.array([[old.slope, 0.0], [old.intercept, 1.0]])
    slope, intercept = (change @ [new.slope, new.intercept]).tolist()
    limits = replace(
        blend.limits,
        surest=1 / (cohort.patient_count * float(counts.mean()) + 2),
        per_distance=blend.limits.per_distance * new.slope**2,
        most_unknown=max(blend.limits.most_unknown * new.slope**2, 1e-9),
    )
    line = Recalibration(slope, intercept, change @ new.covariance @ change.T)
    return replace(blend, recalibration=line, limits=limits)


def _log_odds(blend: Blend, values: Floats) -> Draws:
    scaled = blend.preprocessor.scale(values)
    completed = blend.preprocessor.complete(scaled.rows, scaled.not_done)
    return Draws(blend.log_odds(completed.draws)[0], completed.counts, completed.weights)
