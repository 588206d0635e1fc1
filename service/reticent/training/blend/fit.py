"""Learning a blend, and letting held-out patients decide whether it is to read histories."""

from dataclasses import replace
from functools import partial

import numpy as np

from reticent.arrays import Floats, Ints, effective, logit, take
from reticent.classifiers import fitting
from reticent.classifiers.cox import COX
from reticent.classifiers.ordinal import ORDINAL
from reticent.cohort.cohort import Cohort
from reticent.cohort.encoding import Encoder
from reticent.metrics.logistic import fit_logistic
from reticent.model.blend.history import HistoryBlend, Shift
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

_CLEARLY = 2.0  # standard errors
_SHIFT_PRECISION: Floats = np.array([5.0, 5.0])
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
    settings = {n: settings_of(n, study, members) for n in blend.scorers if n not in (COX, ORDINAL)}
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
    stages = summaries.stages(cohort.values)
    (shift, clearly), (other_shift, _) = (_shift(cohort, stages, r) for r in (risks, other_risks))
    if clearly:  # both then get their shift, so that neither wins by that alone
        risks, other_risks = shift.apply(risks, stages), other_shift.apply(other_risks, stages)
    if _loss(cohort, risks) <= _loss(cohort, other_risks):
        return HistoryBlend(blend, None, summaries, shift) if clearly else blend
    guards = replace(other.guards, most_distant=_LEEWAY * other.guards.most_distant)
    return HistoryBlend(blend, replace(other, guards=guards), summaries, other_shift)


def _shift(cohort: Cohort, stages: Floats, risks: Floats) -> tuple[Shift, bool]:
    """Calibrate along the history's length, and say whether that was clearly needed.

    Those who stay well for years are at less risk than their values show, or at more. Even as a
    summary, that effect is shrunk like any other, which would leave first visits' risks off.
    """
    known = ~np.isnan(stages)
    counts, labels = effective(cohort.row_weights * known), cohort.labels.astype(np.float64)
    centre = float(np.average(stages[known], weights=counts[known] + 1e-300))
    design = np.column_stack([np.nan_to_num(stages - centre), np.ones(len(stages))])
    with fitting():
        slope, level = fit_logistic(
            design, labels, penalties=_SHIFT_PRECISION, offsets=logit(risks), counts=counts
        ).tolist()
    scores = np.bincount(cohort.patients, counts * design[:, 0] * (labels - risks))
    clearly = abs(scores.sum()) > _CLEARLY * np.linalg.norm(scores)
    return Shift(slope, level - slope * centre), bool(clearly)


def _loss(cohort: Cohort, risks: Floats) -> float:
    """The log loss where histories are known."""
    assert cohort.histories is not None
    chances = np.where(cohort.labels, risks, 1 - risks)
    return -float((cohort.row_weights * cohort.histories.known) @ np.log(chances))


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
