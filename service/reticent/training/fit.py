"""Fitting a predictor of any rule, with the held-out results that say how well it predicts."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from reticent.arrays import Floats
from reticent.cohort.cohort import Cohort
from reticent.model.decision import decide
from reticent.model.prognosis import Prognosis, make_monotone
from reticent.model.rules import Rule, in_framework
from reticent.schemas.thresholds import Thresholds
from reticent.study.schema import Study
from reticent.training.blend.fit import fit_blend
from reticent.training.competing import fit_competing
from reticent.training.custom import check_custom
from reticent.training.parallel import Workers
from reticent.training.results import FitResult, FoldResult, decide_all
from reticent.training.thresholds.certification import Certifier, set_aside
from reticent.training.thresholds.cutoffs import (
    Targets,
    can_meet,
    choose_thresholds,
    stated_thresholds,
)
from reticent.training.thresholds.groups import with_group_cutoffs, with_group_sets
from reticent.training.voting import fit_ensemble

_FITTERS = {"risk": fit_blend, "votes": fit_ensemble}


def fit_model(
    cohort: Cohort, study: Study, rule: Rule, workers: Workers, *, validated: bool = True
) -> FitResult:
    """As ``fit_horizons``, for the default horizon."""
    return fit_horizons(cohort, study, rule, workers, validated=validated)[0]


def fit_horizons(
    cohort: Cohort, study: Study, rule: Rule, workers: Workers, *, validated: bool = True
) -> list[FitResult]:
    """Return a result for each of the cohort's horizons, or just one if it has none.

    Unless ``validated``, no fold is tested where the predictor and thresholds do not need it.
    """
    rule = rule.for_outcome(cohort.outcome, study)
    check_custom(study, cohort)
    rule, views = in_framework(rule, study.framework), cohort.by_horizon
    (stated,) = {stated_thresholds(view, study, rule) for view in views}
    if rule.policy.proof:
        training, aside = set_aside(cohort, study)
        # A proof is of first visits, so it could say nothing of a risk that a history has moved.
        bases = fit_horizons(replace(training, histories=None), study, rule.unproved(), workers)
        proofs = zip(bases, aside.by_horizon, strict=True)
        return [certified(base, view, study) for base, view in proofs]
    fit, validated = _FITTERS[rule.policy.decides_by], validated or any(study.targets)
    results = [
        fit(view, study, rule, workers.for_part(part, len(views)), stated, validated)
        for part, view in enumerate(views)
    ]
    results = _as_one_prognosis(results, study)
    if rule.policy.cutoffs and any(study.targets):
        return [with_cutoffs(result, study.targets, stated) for result in results]
    if study.sensitivity:
        return [with_group_sets(result, study.sensitivity) for result in results]
    return results


def _as_one_prognosis(results: list[FitResult], study: Study) -> list[FitResult]:
    """Make the risks rise with the horizon, in every fold as in service, and add the competing."""
    cohort, predictors = results[0].tested, tuple(result.predictor.current for result in results)
    competing = fit_competing(cohort, predictors, study)
    if len(results) == 1 and competing is None:
        return results
    tested = _monotone([result.fold_results for result in results], cohort.horizons)
    withheld = _monotone([result.without_history for result in results], cohort.horizons)
    return [
        replace(
            result,
            predictor=Prognosis(cohort.horizons, predictors, competing, position),
            fold_results=tested[position],
            without_history=withheld[position],
        )
        for position, result in enumerate(results)
    ]


def _monotone(
    by_horizon: Sequence[Sequence[FoldResult]], horizons: Sequence[float]
) -> list[list[FoldResult]]:
    found: list[list[FoldResult]] = [[] for _ in by_horizon]
    for fold in zip(*by_horizon, strict=True):
        raws = make_monotone([f.raw for f in fold], [f.rule.risk_pairs for f in fold], horizons)
        for results, result, raw in zip(found, fold, raws, strict=True):
            results.append(replace(result, raw=raw))
    return found


def with_cutoffs(result: FitResult, targets: Targets, stated: Thresholds) -> FitResult:
    """Choose cut-offs on the held-out risks, and make them hold for the final blend's too.

    With a few yes-or-no features, many patients are alike. The folds scatter their risks, and a
    cut-off may fall inside the scatter, but the final blend puts them all on one side of it.
    They must also hold for patients whose history is unknown, and at first visits.
    """
    routes = [(result.fold_results, result.tested.histories)]
    if result.without_history:
        routes.append((list(result.without_history), None))
    risks = []
    for folds, histories in routes:
        raw = result.predictor.predict_raw(result.tested.values, histories)
        risks += [decide_all(folds, 0.0).risk[:, 0], decide(raw, result.rule, 0.0).risk[:, 0]]
    risks += _at_first_visits(risks, result.tested, targets)
    thresholds = choose_thresholds(risks, result.tested, targets, stated)
    pooled = replace(result, thresholds=thresholds, final_risks=risks[1])
    return with_group_cutoffs(pooled, risks, targets)


def _at_first_visits(risks: Sequence[Floats], cohort: Cohort, targets: Targets) -> list[Floats]:
    """Less is known then, so more who have the event look safe. Too few can set no cut-off."""
    if cohort.histories is None:
        return []
    firsts = (np.where(cohort.histories.counts == 0, each, np.nan) for each in risks[:2])
    return [each for each in firsts if can_meet(each, cohort, targets)]


def certified(base: FitResult, aside: Cohort, study: Study) -> FitResult:
    """Prove what can be proved of a fitted model, on patients who had no part in it."""
    rule, stated = base.rule, base.thresholds
    certifier = Certifier.plan(rule, base.fold_results, base.tested, len(aside.labels), stated)
    raw = base.predictor.predict_raw(aside.values)
    repeated = base.tested.patient_count < len(base.tested.labels) and bool(study.visits)
    certificate = replace(certifier.certify(raw, aside), first_visits=repeated)
    return replace(
        base,
        rule=rule.certified(certificate),
        tested=aside,
        fold_results=certifier.fold_results(aside, raw, study),
        shortfalls=tuple(certifier.shortfalls(certificate, aside, stated, study)),
    )
