"""How a model of several classes did: its chances, its answers and its sets of possible classes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from reticent.arrays import Bools, Floats, Ints, Labels
from reticent.cohort.cohort import Cohort
from reticent.evaluation.measures.comparators import RIDGE, log_losses
from reticent.evaluation.measures.performance import HeldOut, Performance
from reticent.evaluation.measures.resampling import Estimate, Resampler
from reticent.evaluation.measures.risks import (
    LEAST_OF_A_CLASS,
    calibration_groups,
    calibration_slope,
    observed_over_expected,
)
from reticent.model.decision import Decisions

BANDS: Floats = np.array([0.05, 0.2, 0.4, 0.6, 0.8, 0.95])
"""Of a calibration plot. Equal groups would nearly all lie at 0, where most chances are."""


@dataclass(frozen=True)
class ClassQuality:
    """Of one class's chance, against the rest."""

    skill: Estimate | None
    auc: Estimate | None
    slope: Estimate | None
    ratio: Estimate | None
    """Observed over expected."""


@dataclass(frozen=True)
class ChanceQuality:
    skill: Estimate | None
    """The share of log loss removed, from that of giving everyone these patients' class shares."""
    classes: list[ClassQuality]


@dataclass(frozen=True)
class SetResults:
    """Among the patients whom no guard turned away."""

    size: Estimate | None
    sizes: Ints
    """(K,) The rows with one possible class, with two, and so on."""
    shares: Floats
    """(K,) The same as shares, of the population if the rows are weighted."""
    coverage: Estimate | None
    classes: list[Estimate | None]
    """The coverage of each class's own patients."""
    promised: float
    """The mean threshold that the sets were made to reach."""


@dataclass(frozen=True)
class ClassResults:
    """Of one rule at its folds' own thresholds. Each figure is measured when it is first wanted."""

    held_out: HeldOut
    ridge: Floats | None = None
    """(n, K) The chances of the regression for comparison, which is judged on the same rows."""

    @property
    def cohort(self) -> Cohort:
        return self.held_out.cohort

    @property
    def rule(self) -> str:
        return next(iter(self.held_out.fold_results))

    @cached_property
    def decisions(self) -> Decisions:
        return self.held_out.decide(self.rule, None)

    @property
    def chances(self) -> Floats:
        assert self.decisions.chances is not None
        return self.decisions.chances

    @cached_property
    def given(self) -> Bools:
        """The rows that no guard turned away."""
        return np.asarray(~np.isnan(self.chances[:, 0]))

    @cached_property
    def patients(self) -> list[int]:
        """Of each class, among those."""
        return list(self.cohort.take(self.given).class_patients.values())

    def has_both_sides(self, label: int, least: int = LEAST_OF_A_CLASS) -> bool:
        """Whether so many patients are of this class, and so many are not."""
        return min(self.patients[label], sum(self.patients) - self.patients[label]) >= least

    @cached_property
    def quality(self) -> ChanceQuality:
        return self._judge(self.chances)

    @cached_property
    def ridge_quality(self) -> ChanceQuality | None:
        return None if self.ridge is None else self._judge(self.ridge)

    @cached_property
    def gains(self) -> list[Estimate | None]:
        """Its skill less the regression's, in the same resamples: overall, then for each class."""
        labels, ridge, resampler = self.cohort.labels, self.ridge, self.held_out.resampler
        if ridge is None:
            return [None] * (len(self.patients) + 1)

        def gain(own: Floats, theirs: Floats, truth: Labels) -> Estimate | None:
            saved = log_losses(theirs, truth) - log_losses(own, truth)
            return _share_of_loss(saved, truth, self.given, resampler)

        return [gain(self.chances, ridge, labels)] + [
            gain(self.chances[:, k], ridge[:, k], labels == k) if self.has_both_sides(k) else None
            for k in range(len(self.patients))
        ]

    @cached_property
    def calibration(self) -> dict[str, list[list[tuple[float, Estimate]]]]:
        """By model and class, the mean chance and the observed share in each band."""
        return {
            model: [self._bands(chances, label) for label in range(len(self.patients))]
            for model, chances in ((self.rule, self.chances), (RIDGE, self.ridge))
            if chances is not None
        }

    def _bands(self, chances: Floats, label: int) -> list[tuple[float, Estimate]]:
        risks, own = chances[:, label], self.cohort.labels == label
        bands = BANDS.searchsorted(risks)
        sizes = np.bincount(bands[self.given], minlength=len(BANDS) + 1)
        rows = self.given & (sizes[bands] >= LEAST_OF_A_CLASS)
        return calibration_groups(risks, own, rows, bands, self.held_out.resampler)

    @cached_property
    def answers(self) -> Performance:
        thresholds = self.held_out.cutoffs(self.rule)
        return self.held_out.performance(self.rule, thresholds.common if thresholds else None)

    @cached_property
    def sets(self) -> SetResults:
        return self._sets(self.answers)

    @cached_property
    def by_threshold(self) -> list[tuple[Performance, SetResults]]:
        """At the usual thresholds, and at its own."""
        usual, own = self.held_out.rule(self.rule).usual_thresholds, self.answers
        others = [self.held_out.performance(self.rule, n) for n in usual if n != own.threshold]
        found = [(own, self.sets), *((result, self._sets(result)) for result in others)]
        return sorted(found, key=lambda each: (each[0].threshold is None, each[0].threshold))

    @property
    def confusion(self) -> Ints:
        """(K, K + 1) Rows by true class and by answer, of which the last is none."""
        count, decisions = len(self.patients), self.decisions
        answers = np.where(decisions.answered, decisions.called, count)
        cells = self.cohort.labels * (count + 1) + answers
        return np.bincount(cells, minlength=count * (count + 1)).reshape(count, -1)

    def _judge(self, chances: Floats) -> ChanceQuality:
        labels, rows, resampler = self.cohort.labels, self.given, self.held_out.resampler
        classes = []
        for label, risks in enumerate(chances.T):
            judged = risks, labels == label, rows, resampler
            skill = auc = slope = None
            if self.has_both_sides(label):
                skill, slope = _skill(*judged), calibration_slope(*judged)
                auc = resampler.auc(risks, labels == label, rows)
            classes.append(ClassQuality(skill, auc, slope, observed_over_expected(*judged)))
        return ChanceQuality(_skill(chances, labels, rows, resampler), classes)

    def _sets(self, result: Performance) -> SetResults:
        decisions = self.held_out.decide(self.rule, result.threshold)
        resampler = self.held_out.resampler
        labels, rows, count = self.cohort.labels, self.given, len(self.patients)
        assert decisions.possible is not None
        sizes = decisions.possible.sum(axis=1)
        held = decisions.possible[np.arange(len(labels)), labels]
        levels = np.take(result.levels, decisions.called)
        totals = np.bincount(sizes[rows], resampler.weights[rows], count + 1)[1:]
        members = [labels == label for label in range(count)]
        return SetResults(
            resampler.mean(sizes, rows),
            np.bincount(sizes[rows], minlength=count + 1)[1:],
            totals / (totals.sum() or 1.0),
            resampler.share(held, rows),
            [resampler.share(held, rows & own, among=own) for own in members],
            round(resampler.average(levels, rows) if rows.any() else min(result.levels), 3),
        )


def _skill(chances: Floats, labels: Labels, rows: Bools, resampler: Resampler) -> Estimate | None:
    left = _share_of_loss(log_losses(chances, labels), labels, rows, resampler)
    return left and Estimate(1 - left.value, 1 - left.high, 1 - left.low)


def _share_of_loss(
    losses: Floats, labels: Labels, rows: Bools, resampler: Resampler
) -> Estimate | None:
    """Their sum, over the log loss of each resample's own class shares."""
    chosen, members = losses[rows], labels[rows, None] == np.unique(labels)

    def share(counts: Floats) -> Floats:
        sizes = counts @ members
        whole = -np.nansum(sizes * np.log(sizes / sizes.sum(axis=1, keepdims=True)), axis=1)
        return np.asarray(counts @ chosen / np.where(whole > 0, whole, np.nan))

    return resampler.estimate(rows, share)
