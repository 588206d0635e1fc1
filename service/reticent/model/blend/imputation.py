"""What a patient's missing values might be, given the known ones.

The scaled columns are taken to be jointly normal. A patient with gaps becomes a fixed set of
weighted complete patients, their *draws*. No random number is used after training.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from reticent.arrays import Bools, Floats, Ints, Matrix, project

DRAWS = 32
_FEW_DRAWS, _FEW_GAPS = 8, 2  # one or two missing numbers need no more
_EM_STEPS = 8
_EM_ROWS, _EM_WORK = 5_000, 2e9  # rows, and the sum of their gaps cubed, that one step may take
_LEAST_CHANCE = 1e-3
_CELLS_AT_ONCE = 2_000_000


class Completed(NamedTuple):
    """n patients as r complete rows. A patient without gaps is one row."""

    means: Floats
    """(n, k) With each gap at its conditional mean."""
    draws: Floats
    """(r, k) Patient by patient."""
    counts: Ints
    """(n,) How many draws each has."""
    weights: Floats
    """(r,) A patient's sum to 1."""

    @classmethod
    def without_gaps(cls, rows: Floats) -> "Completed":
        return cls(rows, rows, np.ones(len(rows), dtype=np.intp), np.ones(len(rows)))


class _Gaps(NamedTuple):
    """g patients who each lack m columns, and the distribution of those."""

    patients: Ints
    columns: Ints
    """(g, m)"""
    means: Floats
    """(g, m)"""
    covariances: Floats
    """(g, m, m)"""


@dataclass(frozen=True)
class Imputer:
    mean: Floats
    precision: Matrix
    """(k, k) The inverse of the covariance."""
    lows: Floats
    highs: Floats
    """(k,) The range seen in training, which no draw leaves."""
    features: Ints
    """(k,) The feature behind each column. A category's indicators stand side by side."""
    discrete: Bools
    """(k,) Whether a column is only ever at its low or its high."""
    points: Matrix
    """(draws, k) Standard normal values. Column j serves a patient's j-th gap."""
    few_points: Matrix

    @classmethod
    def fit(cls, rows: Floats, features: Ints, seed: int) -> Self:
        """Every column of ``rows`` must have a known value."""
        lows, highs = np.nanmin(rows, axis=0), np.nanmax(rows, axis=0)
        discrete = ((rows == lows) | (rows == highs) | np.isnan(rows)).all(axis=0)
        mean, precision = _fit_normal(rows, seed)
        points = normal_points(DRAWS, rows.shape[1], seed)
        few_points = normal_points(_FEW_DRAWS, _FEW_GAPS, seed)
        return cls(mean, precision, lows, highs, features, discrete, points, few_points)

    def fill(self, rows: Floats) -> Floats:
        """Put each gap at its conditional mean."""
        means = rows.copy()
        for gaps in conditionals(rows, self.mean, self.precision):
            means[gaps.patients[:, None], gaps.columns] = self._within(gaps.means, gaps.columns)
        return means

    def complete(self, rows: Floats) -> Completed:
        missing = np.isnan(rows)
        if not np.count_nonzero(missing):
            return Completed.without_gaps(rows)
        lacking, counts = missing.sum(axis=1), np.ones(len(rows), dtype=np.intp)
        many = (lacking > _FEW_GAPS) | (missing & self.discrete).any(axis=1)
        kinds = [(self.few_points, (lacking > 0) & ~many)]
        kinds += [(self.points, many)] if many.any() else []
        for points, chosen in kinds:
            counts[chosen] = len(points)
        means, draws, starts = rows.copy(), rows.repeat(counts, axis=0), counts.cumsum() - counts
        weights = (1 / counts).repeat(counts)
        for points, chosen in kinds:
            for gaps in conditionals(rows, self.mean, self.precision, chosen):
                means[gaps.patients[:, None], gaps.columns] = self._within(gaps.means, gaps.columns)
                places = starts[gaps.patients, None] + np.arange(len(points))
                values, weights[places] = self._draw(gaps, points)
                draws[places[:, :, None], gaps.columns[:, None, :]] = values
        return Completed(means, draws, counts, weights)

    def chances(self, means: Floats, columns: Ints) -> Floats:
        """Read discrete columns' conditional means as the chances of their highs."""
        lows = self.lows[columns]
        shares = (means - lows) / np.maximum(self.highs[columns] - lows, 1e-300)
        return shares.clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE)

    def _within(self, values: Floats, columns: Ints) -> Floats:
        return np.minimum(np.maximum(values, self.lows[columns]), self.highs[columns])

    def _draw(self, gaps: _Gaps, points: Floats) -> tuple[Floats, Floats | float]:
        """Return the values (g, draws, m) and their weights (g, draws)."""
        count = gaps.columns.shape[1]
        # One gap is the commonest case by far, and its root needs no factorisation.
        roots = np.sqrt(gaps.covariances) if count == 1 else np.linalg.cholesky(gaps.covariances)
        offsets = np.matvec(roots[:, None], np.ascontiguousarray(points[:, :count]))
        draws = self._within(gaps.means[:, None, :] + offsets, gaps.columns[:, None, :])
        if not (discrete := self.discrete[gaps.columns][:, None]).any():
            return draws, 1 / len(points)
        chosen, corrections = self._draw_categories(gaps, offsets)
        values = np.where(
            chosen, self.highs[gaps.columns][:, None], self.lows[gaps.columns][:, None]
        )
        weights = np.where(discrete, corrections, 1.0).prod(axis=2)
        return np.where(discrete, values, draws), weights / weights.sum(axis=1, keepdims=True)

    def _draw_categories(self, gaps: _Gaps, offsets: Floats) -> tuple[Bools, Floats]:
        """Return which columns each draw has at their highs, and what to weigh that by.

        Each category gets about its share of the draws, and at least one: a gene that one patient
        in a hundred carries may hold most of the risk. The weights make the shares exact. Going by
        the highest offsets keeps a category related to the patient's other missing values.
        """
        features, chances = self.features[gaps.columns], self.chances(gaps.means, gaps.columns)
        together, count = features[:, :, None] == features[:, None, :], offsets.shape[1]
        # A yes-or-no feature has one column, and its other category is what is left over.
        alone, levels = together.sum(axis=2) == 1, np.maximum(together.sum(axis=2), 2)
        chances /= np.where(alone, 1.0, (together * chances[:, None]).sum(axis=2))
        least = np.minimum(1 / count, 0.5 / levels)
        widths = (1 - levels * least) * chances + least
        ends = (np.tril(together) * widths[:, None]).sum(axis=2)
        leading = np.take_along_axis(offsets, together.argmax(axis=2)[:, None, :], axis=2)
        ranks = (-leading).argsort(axis=1, kind="stable").argsort(axis=1, kind="stable")
        places = (ranks + 0.5) / count
        chosen = ((ends - widths)[:, None] <= places) & (places < ends[:, None])
        drawn = chosen.mean(axis=1).clip(0.5 / count, 1 - 0.5 / count)
        otherwise = np.where(alone, (1 - chances) / (1 - drawn), 1.0)
        return chosen, np.where(chosen, (chances / drawn)[:, None], otherwise[:, None])


def conditionals(
    rows: Floats, mean: Floats, precision: Floats, among: Bools | bool = True
) -> Iterator[_Gaps]:
    """Yield the normal distribution of each patient's gaps, for patients with equally many."""
    missing = np.isnan(rows)
    counts = missing.sum(axis=1) * among
    for count in sorted(set(counts.tolist()) - {0}):
        alike, step = np.flatnonzero(counts == count), max(1, _CELLS_AT_ONCE // count**2)
        for start in range(0, len(alike), step):
            patients = alike[start : start + step]
            absent = missing[patients]
            columns = absent.nonzero()[1].reshape(len(patients), count)
            block = precision[columns[:, :, None], columns[:, None, :]]
            covariances = np.asarray(1 / block if count == 1 else np.linalg.inv(block))
            pulls = project(np.where(absent, 0.0, rows[patients] - mean), precision)
            shifts = np.matvec(covariances, pulls[absent].reshape(len(patients), count))
            yield _Gaps(patients, columns, mean[columns] - shifts, covariances)


def normal_points(count: int, width: int, seed: int) -> Floats:
    """Return (count, width) values whose columns have mean 0 and variance 1 exactly.

    The first column holds the normal quantiles, and the others shuffles of them. Each run of
    ``count`` - 1 columns is made uncorrelated, so that few points give a sum its true variance.
    """
    from scipy.special import ndtri

    quantiles, random = ndtri((np.arange(count) + 0.5) / count), np.random.default_rng(seed)
    runs = []
    for _ in range(0, width, count - 1):
        shuffles = [random.permutation(quantiles) for _ in range(count - 1)]
        runs.append(np.linalg.qr(np.column_stack([np.ones(count), *shuffles]))[0][:, 1:])
    return np.ascontiguousarray(np.hstack(runs)[:, :width] * np.sqrt(count))


def _fit_normal(rows: Floats, seed: int) -> tuple[Floats, Floats]:
    """Return the mean and the precision, by expectation maximisation.

    Correlations are shrunk as if by one more independent patient for each column, which keeps
    them invertible with more columns than patients, and with indicators that sum to one.
    """
    width = rows.shape[1]
    mean, variances = np.nanmean(rows, axis=0), np.maximum(np.nanvar(rows, axis=0), 1e-6)
    rows = rows[np.random.default_rng(seed).permutation(len(rows))[:_EM_ROWS]]
    gap_counts = np.isnan(rows).sum(axis=1)
    rows = rows[: max(int((np.cumsum(gap_counts**3.0) <= _EM_WORK).sum()), 50)]
    precision = np.diag(1 / variances)
    for _ in range(_EM_STEPS if gap_counts.any() else 1):
        filled, unexplained = rows.copy(), np.zeros(width * width)
        for gaps in conditionals(rows, mean, precision):
            filled[gaps.patients[:, None], gaps.columns] = gaps.means
            cells = gaps.columns[:, :, None] * width + gaps.columns[:, None, :]
            unexplained += np.bincount(cells.ravel(), gaps.covariances.ravel(), width * width)
        mean = filled.mean(axis=0)
        scatter = (filled - mean).T @ (filled - mean) + unexplained.reshape(width, width)
        precision = np.linalg.inv((scatter + width * np.diag(variances)) / (len(rows) + width))
        precision = (precision + precision.T) / 2
    return mean, precision
