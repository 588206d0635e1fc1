"""One set of fits that calibrates a model and cross-validates it too.

Fits are named by the folds that they leave out. The fit without folds 1 and 2 scores fold 2 to
calibrate the model that is tested on fold 1, and scores fold 1 for the model tested on fold 2.
Five folds thus need 16 fits where plain nesting needs 36, and no model meets its test fold.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from reticent.arrays import Bools, Ints, join, take
from reticent.classifiers import fitting
from reticent.cohort.cohort import Cohort
from reticent.cohort.encoding import Encoder
from reticent.cohort.study import Study
from reticent.errors import DataError
from reticent.model.ballot import Ballot
from reticent.model.calibration import Calibration
from reticent.model.decision import Decisions, decide
from reticent.model.fit import Fit, Measures
from reticent.model.guards import Guards, Oddities, Spread
from reticent.model.parallel import Workers
from reticent.model.refits import check_rows
from reticent.model.rules import Pair, Rule, keep_best, merit
from reticent.model.splits import NOTHING, LeftOut, Splits
from reticent.model.thresholds import Thresholds


@dataclass(frozen=True)
class Trial:
    """A model's votes on a fold that it knew nothing of, and the rule as that model chose it."""

    rows: Ints
    ballot: Ballot
    rule: Rule
    thresholds: Thresholds | None = None
    """The model's own, where they differ by class."""

    def decide(self, threshold: float | Thresholds | None) -> Decisions:
        level = self.thresholds if threshold is None else threshold
        assert level is not None
        return decide(self.ballot, self.rule, level)


def decide_all(trials: Sequence[Trial], threshold: float | Thresholds | None) -> Decisions:
    """Decide every tested row, in the order of the cohort. None is each trial's own thresholds."""
    order = join([trial.rows for trial in trials]).argsort()
    return take(join([trial.decide(threshold) for trial in trials]), order)


@dataclass(frozen=True)
class CrossFit:
    cohort: Cohort
    study: Study
    splits: Splits
    fit: Fit
    """The one that leaves no fold out."""
    measured: dict[LeftOut, Measures]
    """Each fit's measures of all the rows that it was not fitted on."""
    used: dict[LeftOut, Bools]
    """The features that each fit kept."""

    @classmethod
    def run(
        cls, cohort: Cohort, study: Study, rule: Rule, workers: Workers, *, validated: bool = True
    ) -> Self:
        """Unless ``validated``, leave out the fits that only ``trials`` needs."""
        check_rows(len(cohort.labels), study)
        splits = Splits.draw(cohort, study, study.seed)
        # A rule that chooses its pairs by validation needs one more level to be validated itself.
        nesting = validated + rule.keeps_best
        needed = splits.needed(nesting)
        for left_out in needed:
            require_both_classes(cohort.labels[splits.fitting(left_out)])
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
        labels = join([self.cohort.labels[rows] for _, rows in groups])
        oddities, used = held_out.oddities, self.used[left_out]
        if self.study.select_features:
            oddities = join([self._oddities(name, rows, used) for name, rows in groups])
        guards = Guards.fit(oddities, self.cohort.columns, used)
        return Calibration.learn(
            held_out.scores, labels, pairs, guards, mondrian=self.study.mondrian
        )

    def settle(self, rule: Rule, left_out: LeftOut = NOTHING) -> Rule:
        """Let a rule that chooses its pairs do so, by validation within the remaining folds."""
        if not rule.keeps_best:
            return rule
        tests = self.splits.testing(left_out)
        votes = join([self._ballot(rule.pairs, name, rows).votes for name, rows in tests])
        labels = join([self.cohort.labels[rows] for _, rows in tests])
        return keep_best(rule, {pair: merit(votes[pair], labels) for pair in rule.pairs})

    def trials(self, rule: Rule) -> list[Trial]:
        """Cross-validate the whole procedure: encoding, fitting, calibration, choice of pairs."""
        trials = []
        for left_out, rows in self.splits.testing(NOTHING):
            settled = self.settle(rule, left_out)
            ballot = self._ballot(settled.pairs, left_out, rows)
            trials.append(Trial(np.flatnonzero(rows), ballot, settled))
        return trials

    def _ballot(self, pairs: tuple[Pair, ...], left_out: LeftOut, rows: Bools) -> Ballot:
        return self.calibration(pairs, left_out).ballot(self._measures(left_out, rows))

    def _oddities(self, left_out: LeftOut, rows: Bools, used: Bools) -> Oddities:
        """Measure held-out rows in the features of the model that their distances will guard.

        Each fit selects its own, and distances in two features set no limit for thirty.
        """
        known = self.cohort.values[self.splits.fitting(left_out)]
        with fitting():
            encoder = Encoder.fit(known, self.cohort.columns, used)
            fit = Fit(encoder, Spread.fit(encoder.encode(known)[0]), {})
            return fit.measure(self.cohort.values[rows]).oddities

    def _measures(self, left_out: LeftOut, rows: Bools) -> Measures:
        return take(self.measured[left_out], rows[~self.splits.fitting(left_out)])


def _fit_and_measure(
    cohort: Cohort, study: Study, rule: Rule, rows: Bools, *, keep: bool, tested: bool
) -> tuple[Fit | None, Measures, Bools]:
    with fitting():
        fit = Fit.learn(cohort.take(rows), study, rule)
        return (
            fit if keep else None,
            fit.measure(cohort.values[~rows], refit=tested),
            fit.encoder.used,
        )


def require_both_classes(labels: Bools) -> None:
    if labels.all() or not labels.any():
        raise DataError(
            "The rarer class has too few patients to be split this many ways. Use the cross "
            "framework, more folds, or a rule other than r2."
        )
