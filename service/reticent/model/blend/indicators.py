"""Indicators of missingness, for tests whose being ordered says something about the outcome.

Such a test is done, not done, or unavailable: it may have been done, but there is no usable result.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from reticent.arrays import Floats, Ints, Matrix, even_draws, is_unavailable, sigmoid
from reticent.metrics.logistic import fit_logistic

_MOST_ROWS = 2_000  # behind the chances that each test is done
_PENALTY = 1.0
_MOST_OPEN, _MOST_PATTERNS = 256, 8  # while a patient's tests are gone through, and at the end


@dataclass(frozen=True)
class Indicators:
    """One more column for each of m features, which says whether it is blank."""

    features: Ints
    shares: Floats
    """(m,) Of the training rows that tell, those in which it was not done."""
    weights: Matrix
    """(m, 1 + k + m) The log-odds of a blank, from 1, the k columns and the earlier indicators."""

    @classmethod
    def none(cls) -> Self:
        return cls(np.empty(0, dtype=np.intp), np.empty(0), np.empty((0, 0)))

    @classmethod
    def fit(cls, features: Ints, values: Floats, rows: Floats, axes: Floats) -> Self:
        """``rows`` have no gaps, and are read along their main ``axes``, which bounds the cost."""
        told, count = ~is_unavailable(values[:, features]), len(features)
        blank = (np.isnan(values[:, features]) & told).astype(np.float64)
        shares = blank.sum(axis=0) / np.maximum(told.sum(axis=0), 1)
        blank = np.where(told, blank, shares)
        sample = slice(None, None, -(-len(rows) // _MOST_ROWS))
        known = np.column_stack([np.ones(len(rows)), rows @ axes.T])[sample]
        weights = np.zeros((count, 1 + rows.shape[1] + count))
        for position in range(count):
            design = np.hstack([known, blank[sample, :position]])
            penalties = np.append(1e-2, np.full(design.shape[1] - 1, _PENALTY))
            used = told[sample, position]
            fit = fit_logistic(design[used], blank[sample, position][used], penalties=penalties)
            level, along, earlier = np.split(fit, [1, known.shape[1]])
            line = np.concatenate([level, along @ axes, earlier])
            weights[position, : len(line)] = line
        return cls(features, shares, weights)

    def read(self, values: Floats) -> Floats:
        """Return (n, m): 1 for a test that was not done, 0 if it was, and NaN if unavailable."""
        cells = values.take(self.features, axis=1)
        return np.where(is_unavailable(cells), np.nan, np.isnan(cells)) if cells.size else cells

    def patterns(self, row: Floats, not_done: Floats) -> tuple[Floats, Floats]:
        """Return the ways (p, m) that one patient's tests may have been ordered, and their chances.

        ``row`` has no gaps. Whether the other tests were done counts as evidence too.
        """
        patterns, chances = np.empty((1, 0)), np.ones(1)
        for weights, state in zip(self.weights, not_done.tolist(), strict=True):
            level, of_row, of_earlier = np.split(weights, [1, 1 + len(row)])
            log_odds = level + of_row @ row + patterns @ of_earlier[: patterns.shape[1]]
            states = np.array([0.0, 1.0] if np.isnan(state) else [state])
            chances = (chances[:, None] * sigmoid(log_odds[:, None] * (2 * states - 1))).ravel()
            patterns = np.column_stack(
                [patterns.repeat(len(states), axis=0), np.tile(states, len(patterns))]
            )
            patterns, chances = _thinned(patterns, chances / chances.sum(), _MOST_OPEN)
        return _thinned(patterns, chances, _MOST_PATTERNS)

    def every_pattern(self, rows: Floats, not_done: Floats) -> tuple[Ints, Floats, Floats]:
        """As ``patterns`` for n patients, after whose each pattern is. Most have just one."""
        patients = np.arange(len(rows))
        if not np.isnan(not_done).any():
            return patients, not_done, np.ones(len(rows))
        found = [
            self.patterns(row, each) if np.isnan(each).any() else (each[None], np.ones(1))
            for row, each in zip(rows, not_done, strict=True)
        ]
        patterns, chances = zip(*found, strict=True)
        owners = patients.repeat([len(each) for each in chances])
        return owners, np.concatenate(patterns), np.concatenate(chances)

    def append(self, rows: Floats, not_done: Floats) -> Floats:
        return with_indicators(rows, not_done, self.shares)


def with_indicators(rows: Floats, blank: Floats, shares: Floats | float) -> Floats:
    """Append them as the encoder would a yes-or-no feature: centred, and with a step of two."""
    return np.hstack([rows, 2 * (blank - shares)])


def _thinned(patterns: Floats, chances: Floats, most: int) -> tuple[Floats, Floats]:
    """Keep an even sample, from the pattern with the fewest blanks to that with the most."""
    if len(patterns) <= most:
        return patterns, chances
    order = patterns.sum(axis=1).argsort(kind="stable")
    kept, counts = np.unique(order[even_draws(chances[order], most)], return_counts=True)
    return patterns[kept], counts / most
