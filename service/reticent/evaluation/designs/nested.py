"""Nested validation (Pereira 2020, Figure 1), stratified and by patient.

The outer folds test rules. Inside each one's training patients, repeated cross-validation tests the
pairs and chooses r2's. One set of fits serves every method, rule and threshold.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from reticent.arrays import Bools, Floats, Ints, join, take
from reticent.classifiers.cox import COX
from reticent.cohort.cohort import Cohort
from reticent.cohort.inputs.histories import Histories
from reticent.errors import DataError, ReticentError
from reticent.evaluation.measures.comparators import (
    COMPARATORS,
    EXISTING,
    LOGISTIC,
    RIDGE,
    comparator_result,
    cox_risks,
    existing_risks,
    ridge_risks,
)
from reticent.evaluation.measures.pairs import EVERY_PAIR, PairResults, measure_pair
from reticent.evaluation.measures.performance import HeldOut, predict_fold
from reticent.model.predictor import Pair, RawPredictions
from reticent.model.rules import RULES, Rule, parse_rule
from reticent.model.voting.model import check_sampling
from reticent.model.voting.refits import check_rows
from reticent.schemas.thresholds import Thresholds
from reticent.study.schema import Study
from reticent.training.fit import fit_model, with_cutoffs
from reticent.training.parallel import Workers
from reticent.training.results import FitResult, FoldResult
from reticent.training.splits import assign_folds
from reticent.training.thresholds.cutoffs import Targets, stated_thresholds, usual_targets
from reticent.training.voting import CrossFit, keep_best, merit

OUTER_FOLDS = 5
REPEATS, QUICK_REPEATS = 10, 1
MANY_PATIENTS = 1_000
"""From here on, a quick evaluation's inner validation shares fits. The outer folds never do."""

_NO_TIMES = "The study has no times to the event; --follow-up or a [visits] section gives them."


@dataclass(frozen=True)
class Evaluation:
    held_out: HeldOut
    external: HeldOut | None
    """Another cohort, predicted by models of the whole of this one."""
    pairs: PairResults
    repeats: int
    selected: Floats
    """(d,) The share of fits that kept each feature."""
    skipped: dict[str, str]
    """The rules and comparators that could not be assessed, and why."""
    targets: Targets
    """What the blend's cut-offs were chosen for: the study's wishes, or else the usual ones."""
    cox: Floats | None
    """(n, horizons) Cox regression's held-out risks."""
    shares_fits: bool


@dataclass(frozen=True)
class _Split:
    """Patients to train on, and the values of others. Those others' outcomes are not here."""

    training: Cohort
    everyone: Cohort
    """The training patients with any that the study drops, from whom Cox learns too."""
    rows: Ints
    values: Floats
    histories: Histories | None

    def predict(self, fit: FitResult, cutoffs: Thresholds | None = None) -> FoldResult:
        found = predict_fold(fit.predictor, self.values, self.histories, fit.rule, cutoffs)
        return replace(found, rows=self.rows)


@dataclass(frozen=True)
class _Run:
    """One inner cross-validation."""

    measures: dict[Pair, Floats]
    merits: dict[Pair, float]
    used: list[Bools]
    raw: RawPredictions | None
    """The first run's model is the one that training would save, and votes on the test rows."""
    others: dict[str, FoldResult | str]
    """From fits of their own, or why there is none."""
    cox: Floats | None


def evaluate(
    cohort: Cohort, study: Study, workers: Workers, repeats: int, external: Cohort | None = None
) -> Evaluation:
    check_rows(len(cohort.labels), study)
    check_sampling(cohort, study)
    asked = parse_rule(study.rule)
    stated = stated_thresholds(cohort, study, asked)
    by_class = stated.common is None and not any(study.targets)
    # An outer fold trains on four fifths of the patients, and guards turn a few of those away.
    usual = usual_targets(*(0.75 * count for count in cohort.class_patients.values()))
    targets = study.targets if any(study.targets) or (by_class and asked.name == "blend") else usual
    rules = [
        rule for rule in {**RULES, asked.name: asked}.values() if rule.policy.decides_by == "votes"
    ]
    folds = assign_folds(cohort, OUTER_FOLDS, study.seed)
    shared = repeats == QUICK_REPEATS and cohort.patient_count >= MANY_PATIENTS
    whole = replace(cohort, shares_fits=shared)
    splits = [_outer_split(whole, folds == fold) for fold in range(OUTER_FOLDS)]
    plan = [(split, repeat) for split in splits for repeat in range(repeats)]
    if external is not None:
        rows, everyone = np.arange(len(external.labels)), cohort.with_censored or cohort
        plan.append((_Split(whole, everyone, rows, external.values, external.histories), 0))
    runs = _run_all(plan, study, targets, stated, workers)
    inner = runs[: OUTER_FOLDS * repeats]
    by_fold = [
        _fold_results(split, inner[fold * repeats :][:repeats], rules)
        for fold, split in enumerate(splits)
    ]
    fixed = {asked.name: stated} if by_class else {}
    held_out, skipped = _gather(cohort, by_fold, fixed, study)
    if any(study.targets) and "blend" in skipped:
        raise DataError(f"An outer fold has four fifths of the patients. {skipped['blend']}")
    elsewhere = None
    if external is not None:
        fold_results = _fold_results(plan[-1][0], [runs[-1], *inner], rules)
        elsewhere, _ = _gather(external, [fold_results], fixed, study)
    pairs = PairResults({p: np.array([run.measures[p] for run in inner]) for p in EVERY_PAIR})
    selected = np.mean([used for run in inner for used in run.used], axis=0)
    cox = join([run.cox for run in inner[::repeats]])
    cox = take(cox, join([split.rows for split in splits]).argsort())
    return Evaluation(held_out, elsewhere, pairs, repeats, selected, skipped, targets, cox, shared)


def _outer_split(cohort: Cohort, tested: Bools) -> _Split:
    past = cohort.with_censored or cohort
    past = past.take(~np.isin(past.patients, cohort.patients[tested]))
    rows, histories = np.flatnonzero(tested), take(cohort.histories, tested)
    return _Split(cohort.take(~tested), past, rows, cohort.values[rows], histories)


def _run_all(
    plan: Sequence[tuple[_Split, int]],
    study: Study,
    targets: Targets,
    stated: Thresholds,
    workers: Workers,
) -> list[_Run]:
    """The blends are tasks of their own, the shortest last, so that no core waits for long."""
    firsts = [position for position, (_, repeat) in enumerate(plan) if repeat == 0]
    blends: dict[tuple[int, str], Callable[[], FoldResult]] = {
        **{(n, "blend"): partial(_blend, plan[n][0], study, targets, stated) for n in firsts},
        **{(n, "certified"): partial(_certified, plan[n][0], study) for n in firsts},
    }
    tasks: list[Callable[[], Any]] = [partial(_run, split, study, n) for split, n in plan]
    tasks += [partial(_attempt, work) for work in blends.values()]
    progress, count = workers.progress, len(plan)
    in_runs = progress and (lambda done, total: progress(done * count // total, count))
    results = replace(workers, progress=in_runs).run(tasks)
    runs: list[_Run] = results[:count]
    for (position, name), result in zip(blends, results[count:], strict=True):
        runs[position].others[name] = result
    return runs


def _run(split: _Split, study: Study, repeat: int) -> _Run:
    training, here = split.training, Workers(jobs=1)
    reseeded = study.model_copy(update={"seed": (study.seed + repeat) % 2**32})
    rule = parse_rule(study.rule)
    asked = rule.pairs if rule.policy.decides_by == "votes" else ()
    everything = Rule.voting("everything", [*EVERY_PAIR, *asked])
    fits = CrossFit.run(training, reseeded, everything, here)
    fold_results = fits.fold_results(everything)
    votes = join([fold_result.raw.votes for fold_result in fold_results])
    rows = join([fold_result.rows for fold_result in fold_results])
    labels, weights = training.labels[rows], take(training.weights, rows)
    sampling = take(training.sampling, rows)
    raw, others, cox = None, {}, None
    if repeat == 0:
        if training.outcome.dates_events:
            cox = cox_risks(split.everyone, split.values, fits.fit.encoder.used)
        raw = fits.calibration(everything.pairs).predict_raw(fits.fit.measure(split.values))
        others = {
            RIDGE: comparator_result(
                RIDGE, split.rows, ridge_risks(training, split.values, study.seed)
            ),
            COX: _NO_TIMES if cox is None else comparator_result(COX, split.rows, cox[:, 0]),
        }
        for name in filter(EXISTING.__contains__, study.custom_classifiers):
            risks = existing_risks(name, training, study, split.values)
            others[name] = comparator_result(name, split.rows, risks)
    return _Run(
        {pair: measure_pair(pair, votes[pair], labels, weights, sampling) for pair in EVERY_PAIR},
        {pair: merit(votes[pair], labels, weights) for pair in EVERY_PAIR},
        list(fits.used.values()),
        raw,
        others,
        cox,
    )


def _attempt(work: Callable[[], FoldResult]) -> FoldResult | str:
    try:
        return work()
    except ReticentError as error:
        return str(error)


def _blend(split: _Split, study: Study, targets: Targets, stated: Thresholds) -> FoldResult:
    """Its cut-offs and its groups' come from the training patients alone, as in ``train``."""
    fit_result = fit_model(split.training, study.without_targets(), RULES["blend"], Workers(jobs=1))
    try:
        fit_result = with_cutoffs(fit_result, targets, stated)
    except DataError:
        if any(study.targets):
            raise
        return split.predict(fit_result)
    return split.predict(fit_result, fit_result.thresholds)


def _certified(split: _Split, study: Study) -> FoldResult:
    fit_result = fit_model(
        split.training, study.without_targets(), RULES["certified"], Workers(jobs=1)
    )
    return split.predict(fit_result)


def _fold_results(
    split: _Split, runs: Sequence[_Run], rules: Sequence[Rule]
) -> dict[str, FoldResult | str]:
    raw = runs[0].raw
    assert raw is not None
    merits = {pair: float(np.mean([run.merits[pair] for run in runs])) for pair in EVERY_PAIR}
    fold_results: dict[str, FoldResult | str] = {
        rule.name: FoldResult(split.rows, raw, keep_best(rule, merits) if rule.keeps_best else rule)
        for rule in rules
    }
    risks = raw.votes[COMPARATORS[LOGISTIC]].probability
    assert risks is not None
    return (
        fold_results | {LOGISTIC: comparator_result(LOGISTIC, split.rows, risks)} | runs[0].others
    )


def _gather(
    cohort: Cohort,
    by_fold: Sequence[dict[str, FoldResult | str]],
    fixed: dict[str, Thresholds],
    study: Study,
) -> tuple[HeldOut, dict[str, str]]:
    """Keep what was assessed in every fold, with the rules in their usual order.

    A rule in ``fixed`` has those thresholds in every fold.
    """
    names = [
        name for name in (*RULES, "custom", *EXISTING, LOGISTIC, RIDGE, COX) if name in by_fold[0]
    ]
    found = {name: [fold[name] for fold in by_fold] for name in names}
    skipped = {name: t for name, folds in found.items() for t in folds if isinstance(t, str)}
    fold_results = {
        name: [
            replace(t, thresholds=fixed.get(name, t.thresholds))
            for t in folds
            if isinstance(t, FoldResult)
        ]
        for name, folds in found.items()
        if name not in skipped
    }
    return HeldOut(cohort, fold_results, study.seed, not any(study.targets)), skipped
