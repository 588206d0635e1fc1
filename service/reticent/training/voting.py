"""One set of fits that calibrates a model and cross-validates it too.

Fits are named by the folds that they leave out. The fit without folds 1 and 2 scores fold 2 to
calibrate the model that is tested on fold 1, and scores fold 1 for the model tested on fold 2.
Five folds thus need 16 fits where plain nesting needs 36, and no model meets its test fold.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from reticent.arrays import Bools, Floats, effective, join, take
from reticent.classifiers import fitting
from reticent.cohort.cohort import Cohort
from reticent.cohort.encoding import Encoder
from reticent.metrics.ranking import auc
from reticent.model.guards import GuardInputs, Guards, Spread
from reticent.model.predictor import Pair, RawPredictions
from reticent.model.rules import THRESHOLDS, Rule, in_tie_order
from reticent.model.voting.model import (
    Calibration,
    ClassifierOutputs,
    Ensemble,
    FittedClassifiers,
    check_sampling,
)
from reticent.model.voting.refits import Transduction, check_rows
from reticent.schemas.thresholds import Thresholds
from reticent.study.schema import Study, classifier_settings
from reticent.training.custom import fit_custom
from reticent.training.feature_selection import encode_cohort
from reticent.training.parallel import Workers
from reticent.training.results import FitResult, FoldResult, settings_of
from reticent.training.splits import NOTHING, LeftOut, Splits, require_every_class
from reticent.training.tuning import tune, with_settings
from reticent.uncertainty import Votes

_FEW_ANSWERS = 10


@dataclass(frozen=True)
class CrossFit:
    cohort: Cohort
    study: Study
    splits: Splits
    fit: FittedClassifiers
    """The one that leaves no fold out."""
    measured: dict[LeftOut, ClassifierOutputs]
    """Each fit's measures of all the rows that it was not fitted on."""
    used: dict[LeftOut, Bools]
    """The features that each fit kept."""

    @classmethod
    def run(
        cls, cohort: Cohort, study: Study, rule: Rule, workers: Workers, *, validated: bool = True
    ) -> Self:
        """Unless ``validated``, leave out the fits that only ``fold_results`` needs."""
        check_rows(len(cohort.labels), study)
        check_sampling(cohort, study)
        splits = Splits.draw(cohort, study, study.seed)
        # A rule that chooses its pairs by validation needs one more level to be validated itself.
        nesting = validated + rule.keeps_best
        needed = splits.needed(nesting)
        for left_out in needed:
            require_every_class(cohort.labels[splits.fitting(left_out) & cohort.known])
        task = partial(_fit_and_measure, cohort, study, rule)
        results = workers.run(
            [partial(task, splits.fitting(n), keep=not n, tested=len(n) <= nesting) for n in needed]
        )
        fits, measured, used = (
            dict(zip(needed, part, strict=True)) for part in zip(*results, strict=True)
        )
        return cls(cohort, study, splits, fits[NOTHING], measured, used)

    def calibration(self, pairs: tuple[Pair, ...], left_out: LeftOut = NOTHING) -> Calibration:
        groups = self.splits.calibrating(left_out)
        held_out = join([replace(self._measures(name, rows), refits=None) for name, rows in groups])
        cohort = self._in_order(groups)
        guard_inputs, used = held_out.guard_inputs, self.used[left_out]
        if self.study.select_features:
            guard_inputs = join([self._guard_inputs(name, rows, used) for name, rows in groups])
        guards = Guards.fit(guard_inputs, self.cohort.columns, used)
        return Calibration.fit(held_out.scores, cohort, pairs, guards, mondrian=self.study.mondrian)

    def choose_pairs(self, rule: Rule, left_out: LeftOut = NOTHING) -> Rule:
        """Let a rule that chooses its pairs do so, by validation within the remaining folds."""
        if not rule.keeps_best:
            return rule
        tests = self.splits.testing(left_out)
        votes = join([self._predict_raw(rule.pairs, name, rows).votes for name, rows in tests])
        cohort = self._in_order(tests)
        return keep_best(
            rule, {p: merit(votes[p], cohort.labels, cohort.weights) for p in rule.pairs}
        )

    def fold_results(self, rule: Rule) -> list[FoldResult]:
        """Cross-validate the whole procedure: encoding, fitting, calibration, choice of pairs."""
        fold_results = []
        for left_out, rows in self.splits.testing(NOTHING):
            chosen = self.choose_pairs(rule, left_out)
            raw = self._predict_raw(chosen.pairs, left_out, rows)
            fold_results.append(FoldResult(np.flatnonzero(rows), raw, chosen))
        return fold_results

    def _in_order(self, groups: Sequence[tuple[LeftOut, Bools]]) -> Cohort:
        return self.cohort.take(join([np.flatnonzero(rows) for _, rows in groups]))

    def _predict_raw(
        self, pairs: tuple[Pair, ...], left_out: LeftOut, rows: Bools
    ) -> RawPredictions:
        return self.calibration(pairs, left_out).predict_raw(self._measures(left_out, rows))

    def _guard_inputs(self, left_out: LeftOut, rows: Bools, used: Bools) -> GuardInputs:
        """Measure held-out rows in the features of the model that their distances will guard.

        Each fit selects its own, and distances in two features set no limit for thirty.
        """
        known = self.cohort.values[self.splits.fitting(left_out)]
        with fitting():
            encoder = Encoder.fit(known, self.cohort.columns, used)
            fit = FittedClassifiers(encoder, Spread.fit(encoder.encode(known)[0]), {})
            return fit.measure(self.cohort.values[rows]).guard_inputs

    def _measures(self, left_out: LeftOut, rows: Bools) -> ClassifierOutputs:
        return take(self.measured[left_out], rows[~self.splits.fitting(left_out)])


def _fit_and_measure(
    cohort: Cohort, study: Study, rule: Rule, rows: Bools, *, keep: bool, tested: bool
) -> tuple[FittedClassifiers | None, ClassifierOutputs, Bools]:
    with fitting():
        fit = fit_classifiers(cohort.take(rows), study, rule)
        measured = fit.measure(cohort.values[~rows], refit=tested)
    return fit if keep else None, measured, fit.encoder.used


def fit_classifiers(cohort: Cohort, study: Study, rule: Rule) -> FittedClassifiers:
    with fitting():
        encoder, rows = encode_cohort(cohort, study)
        tuned = tune(cohort, rows, study, rule) if study.tune else {}
        study = with_settings(study, tuned)
        known, weights = cohort.known, cohort.weights
        scorers = {
            name: fit_custom(name, study, cohort, encoder, rows)
            if name in study.custom_classifiers
            else classifier_settings(study, name).fit(rows, cohort.labels, study.seed, weights)
            for name in rule.classifiers
        }
        counts = take(cohort.effective_weights, known)
        transduction = Transduction.of(rows[known], cohort.labels[known], study, rule, counts)
        return FittedClassifiers(encoder, Spread.fit(rows), scorers, transduction, tuned)


def fit_ensemble(
    cohort: Cohort, study: Study, rule: Rule, workers: Workers, stated: Thresholds, validated: bool
) -> FitResult:
    fits = CrossFit.run(cohort, study, rule, workers, validated=validated)
    chosen, fit = fits.choose_pairs(rule), fits.fit
    if fit.transduction:  # refit only what the chosen pairs need
        old, training = fit.transduction, fit.transduction.training
        refits = Transduction.of(training.rows, training.labels, old.study, chosen, old.weights)
        fit = replace(fit, transduction=refits)
    tuned = with_settings(study, fit.tuned)
    return FitResult(
        Ensemble(fit, fits.calibration(chosen.pairs), chosen.risk_pairs),
        chosen,
        stated,
        {name: settings_of(name, tuned) for name in chosen.classifiers},
        cohort,
        fits.fold_results(rule) if validated else [],
        int((fits.splits.fitting(NOTHING) & cohort.known).sum()),
    )


def keep_best(rule: Rule, merits: Mapping[Pair, float]) -> Rule:
    """Keep, for each classifier, the method with the best AUC among the patients it answers."""
    best = [
        max((pair for pair in rule.pairs if pair.classifier == name), key=merits.__getitem__)
        for name in rule.classifiers
    ]
    return replace(rule, pairs=in_tie_order(best), keeps_best=False)


def merit(votes: Votes, labels: Bools, weights: Floats | None = None) -> float:
    """Return the mean, over the usual thresholds, of the AUC among the answered.

    A cautious method may answer too few of a class to have an AUC. It then counts with its
    accuracy, drawn toward the threshold, which is all that silence claims. A method that answers
    many must beat that.
    """
    merits, counts = [], np.ones(len(labels)) if weights is None else effective(weights)
    for threshold in THRESHOLDS:
        answered = votes.reaches(threshold)
        outcomes, sizes = labels[answered], counts[answered]
        if min(effective(sizes[rows]).sum() for rows in (outcomes, ~outcomes)) >= _FEW_ANSWERS:
            merits.append(auc(votes.signed_estimate[answered], outcomes, sizes) or 0.0)
        else:
            right = sizes @ (votes.positive[answered] == outcomes)
            merits.append((right + _FEW_ANSWERS * threshold) / (sizes.sum() + _FEW_ANSWERS))
    return float(np.mean(merits))
