"""Learning a blend, and letting held-out patients decide whether it is to read histories."""

from dataclasses import replace
from functools import partial

import numpy as np

from reticent.arrays import Floats, Ints, effective, logit, take
from reticent.classifiers import fitting
from reticent.classifiers.cox import COX
from reticent.cohort.cohort import Cohort
from reticent.cohort.encoding import Encoder
from reticent.metrics.logistic import fit_logistic
from reticent.model.blend.history import HistoryBlend
from reticent.model.blend.model import Blend
from reticent.model.predictor import Pair
from reticent.model.rules import Rule
from reticent.schemas.thresholds import Thresholds
from reticent.study.schema import Study
from reticent.training.blend.crossfit import BlendFits
from reticent.training.blend.summaries import fit_summaries
from reticent.training.parallel import Workers
from reticent.training.results import FitResult, FoldResult, settings_of
from reticent.training.splits import NOTHING, LeftOut

_LEAST_EVIDENCE = 0.25
"""In standard errors. More would lose most real gains, which are modest beside a cohort's noise."""
_TILT_PRECISION = 10.0
_LEEWAY = 1.75
"""For how far out a history may lie. The fastest decliners are rare, and most need their risk."""


def fit_blend(
    cohort: Cohort, study: Study, rule: Rule, workers: Workers, stated: Thresholds, validated: bool
) -> FitResult:
    with fitting():
        repeats = len(fit_summaries(cohort, Encoder.fit(cohort.values, cohort.columns)).features)
    run = partial(BlendFits.run, cohort, study, rule, validated=validated)
    plain = run(workers.for_part(0, 2) if repeats else workers)
    informed = run(workers.for_part(1, 2), summarise=fit_summaries) if repeats else None
    blend = _chosen(plain, informed, NOTHING)
    tests = plain.splits.testing(NOTHING) if validated else []
    folds = [(_chosen(plain, informed, name), np.flatnonzero(rows)) for name, rows in tests]
    members = plain.fits[NOTHING].members
    settings = {n: settings_of(n, study, members) for n in blend.scorers if n != COX}
    fitted = int((plain.splits.fitting(NOTHING) & cohort.known).sum())
    results = _tested(folds, cohort, rule, workers)
    result = FitResult(blend, _with_pairs(rule, blend), stated, settings, cohort, results, fitted)
    if informed is None:
        return result
    unknown = _tested(folds, replace(cohort, histories=None), rule, workers)
    return replace(result, without_history=unknown)


def _chosen(
    plain: BlendFits, informed: BlendFits | None, left_out: LeftOut
) -> Blend | HistoryBlend:
    """The choice is made again without each tested fold, so that validation is not flattered."""
    blend, rows, risks = plain.blend(left_out)
    if informed is None or not len((summaries := informed.fits[left_out].summaries).features):
        return blend
    other, _, other_risks = informed.blend(left_out)
    cohort = summaries.extend_cohort(plain.cohort.take(rows))
    if _evidence(cohort, risks, other_risks) < _LEAST_EVIDENCE:
        return blend
    other = _level_across_visits(other, cohort, other_risks)
    guards = replace(other.guards, most_distant=_LEEWAY * other.guards.most_distant)
    return HistoryBlend(blend, replace(other, guards=guards), summaries)


def _level_across_visits(blend: Blend, cohort: Cohort, risks: Floats) -> Blend:
    """Calibrate along the history's length, which is the last column before any indicator.

    The classifiers shrink its effect like any other, which leaves first visits' risks off.
    """
    preprocessor = blend.preprocessor
    with fitting():
        scaled = preprocessor.scale(cohort.values)
        rows, column = preprocessor.fill(scaled.rows, scaled.not_done), scaled.rows.shape[1] - 1
        slope, shift = fit_logistic(
            np.column_stack([rows[:, column], np.ones(len(rows))]),
            cohort.labels.astype(np.float64),
            penalties=np.full(2, _TILT_PRECISION),
            offsets=logit(risks),
            counts=effective(cohort.row_weights),
        )
    line = replace(blend.recalibration, intercept=blend.recalibration.intercept + float(shift))
    return replace(blend, recalibration=line, tilt=slope * (np.arange(rows.shape[1]) == column))


def _evidence(cohort: Cohort, risks: Floats, better: Floats) -> float:
    """The fall in log loss where histories are known, over its standard error by patient."""
    assert cohort.histories is not None
    old, new = (np.log(np.where(cohort.labels, each, 1 - each)) for each in (risks, better))
    gains = np.bincount(cohort.patients, cohort.row_weights * cohort.histories.known * (new - old))
    return float(gains.sum() / max(float(np.linalg.norm(gains)), 1e-300))


def _tested(
    folds: list[tuple[Blend | HistoryBlend, Ints]], cohort: Cohort, rule: Rule, workers: Workers
) -> list[FoldResult]:
    """Cross-validate the whole procedure, the weights and the last calibration included."""
    tasks = [
        partial(blend.predict_raw, cohort.values[rows], take(cohort.histories, rows))
        for blend, rows in folds
    ]
    raws = replace(workers, progress=None).run(tasks) if tasks else []
    return [
        FoldResult(rows, raw, _with_pairs(rule, blend))
        for (blend, rows), raw in zip(folds, raws, strict=True)
    ]


def _with_pairs(rule: Rule, blend: Blend | HistoryBlend) -> Rule:
    return replace(rule, pairs=tuple(Pair(name, "platt") for name in blend.scorers))
