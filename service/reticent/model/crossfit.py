"""One set of fits that calibrates a model and cross-validates it too.

Fits are named by the folds that they leave out. The fit without folds 1 and 2 scores fold 2 to
calibrate the model that is tested on fold 1, and scores fold 1 for the model tested on fold 2.
Five folds thus need 16 fits where plain nesting needs 36, and no model meets its test fold.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from reticent.arrays import Bools, Ints, join, take
from reticent.classifiers import fitting
from reticent.cohort.cohort import Cohort
from reticent.cohort.study import Study
from reticent.errors import DataError
from reticent.model.calibration import Ballot, Calibration
from reticent.model.fit import Fit, Measures
from reticent.model.parallel import Workers
from reticent.model.rules import Pair, Rule, keep_best
from reticent.model.splits import NOTHING, LeftOut, Splits


@dataclass(frozen=True)
class Trial:
    """A model's votes on a fold that it knew nothing of, and the rule as that model chose it."""

    rows: Ints
    ballot: Ballot
    rule: Rule


@dataclass(frozen=True)
class CrossFit:
    cohort: Cohort
    study: Study
    splits: Splits
    fit: Fit
    """The one that leaves no fold out."""
    measured: dict[LeftOut, Measures]
    """Each fit's measures of all the rows that it was not fitted on."""

    @classmethod
    def run(cls, cohort: Cohort, study: Study, rule: Rule, workers: Workers) -> Self:
        splits = Splits.draw(cohort, study, study.seed)
        # A rule that chooses its pairs by validation needs one more level to be validated itself.
        needed = splits.needed(nesting=2 if rule.keeps_best else 1)
        for left_out in needed:
            _require_both_classes(cohort.labels[splits.fitting(left_out)])
        task = partial(_fit_and_measure, cohort, study, rule.classifiers)
        results = workers.run([partial(task, splits.fitting(n), keep=not n) for n in needed])
        fit = results[needed.index(NOTHING)][0]
        assert fit is not None
        measured = {name: measures for name, (_, measures) in zip(needed, results, strict=True)}
        return cls(cohort, study, splits, fit, measured)

    def calibration(self, pairs: tuple[Pair, ...], left_out: LeftOut = NOTHING) -> Calibration:
        groups = self.splits.calibrating(left_out)
        held_out = join([self._measures(name, rows) for name, rows in groups])
        labels = join([self.cohort.labels[rows] for _, rows in groups])
        return Calibration.learn(
            held_out, labels, pairs, self.cohort.columns, mondrian=self.study.mondrian
        )

    def settle(self, rule: Rule, left_out: LeftOut = NOTHING) -> Rule:
        """Let a rule that chooses its pairs do so, by validation within the remaining folds."""
        if not rule.keeps_best:
            return rule
        tests = self.splits.testing(left_out)
        votes = join([self._ballot(rule.pairs, name, rows).votes for name, rows in tests])
        return keep_best(rule, votes, join([self.cohort.labels[rows] for _, rows in tests]))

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

    def _measures(self, left_out: LeftOut, rows: Bools) -> Measures:
        return take(self.measured[left_out], rows[~self.splits.fitting(left_out)])


def _fit_and_measure(
    cohort: Cohort, study: Study, classifiers: Sequence[str], rows: Bools, *, keep: bool
) -> tuple[Fit | None, Measures]:
    with fitting():
        fit = Fit.learn(cohort.take(rows), study, classifiers)
        return fit if keep else None, fit.measure(cohort.values[~rows])


def _require_both_classes(labels: Bools) -> None:
    if labels.all() or not labels.any():
        raise DataError(
            "The rarer class has too few patients to be split this many ways. Use the cross "
            "framework, more folds, or a rule other than r2."
        )
