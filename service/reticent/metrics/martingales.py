"""Test martingales, on arrays. docs/explanation/alarms.md has the argument.

A gambler starts with a capital of 1 and places bets that are at best fair while nothing is wrong.
The chance that the capital ever reaches c is then at most 1 / c (Ville's inequality). Capital is
kept as a natural logarithm, and its value after n observations depends on those n alone.
"""

from functools import reduce

import numpy as np

from reticent.arrays import Bools, Floats, Ints

# A change is supposed to begin at every fourth observation only, which costs a delay of about two
# and saves three quarters of the slowest step.
_STRIDE = 4
_STAKED_AT_ONCE = 0.2
_PATIENCE = 200  # observations, over which the prior on change points is nearly flat
_NEGLIGIBLE = -100.0

_SHIFTS = np.array([-3.0, -1.0, 1.0, 3.0])[:, None]
_SPREADS = np.array([-1.5, 1.5])[:, None]
_TAIL_STAKE = 0.1
_STEPS = ((0.05, 0.2), (0.15, 2.0))  # the width of an end, and the density bet on there
_LEAST_P_VALUE = 1e-300  # a tie-break of exactly 0 would pay infinitely

_ODDS_RATIOS = np.array([1.3, 2.0, 3.0, 8.0])[:, None]
_IMPOSSIBLE = 1e15  # the payoff for what the null rules out; finite, so that JSON can hold it


def earlier_counts(scores: Floats) -> tuple[Ints, Ints]:
    """Count, for each of n scores, the earlier ones that are smaller and that are equal.

    The scores' dense ranks are split bit by bit from the top, as in a wavelet matrix. Ranks that
    agree so far stand together in order of arrival, and one with a 1 in the next bit exceeds those
    before it in its group with a 0. That is one pass per bit: O(n log n), and O(n) for a yes or no.
    """
    distinct, ranks = np.unique(scores, return_inverse=True)
    ranks, places = ranks.astype(np.int32), np.arange(len(scores), dtype=np.int32)
    arrivals, smaller, group_starts = places, np.zeros_like(places), np.zeros_like(places)
    for bit in reversed(range(max(len(distinct) - 1, 0).bit_length())):
        ones = (ranks & (1 << bit)) != 0
        zeros = np.flatnonzero(~ones)
        zeros_before = places - np.cumsum(ones, dtype=np.int32) + ones
        zeros_before_group = zeros_before.take(group_starts)
        smaller = smaller + ones * (zeros_before - zeros_before_group)
        # All the zeros move to the front, which splits each group in two.
        ones_start = len(zeros) + group_starts - zeros_before_group
        group_starts = ones * ones_start + ~ones * zeros_before_group
        order = np.concatenate([zeros, np.flatnonzero(ones)])
        ranks, arrivals = ranks.take(order), arrivals.take(order)
        smaller, group_starts = smaller.take(order), group_starts.take(order)
    counts = np.empty((2, len(scores)), dtype=np.intp)
    counts[:, arrivals] = smaller, places - group_starts
    return counts[0], counts[1]


class RunningRanks:
    """Conformal p-values for a stream that comes in pieces, at a cost that follows each piece.

    Earlier scores are kept in sorted runs, each at least twice as long as the next, so that a
    score is searched for in, and merged into, a logarithmic number of them.
    """

    def __init__(self) -> None:
        self._seen = 0
        self._runs: list[tuple[Floats, Ints]] = []
        """Distinct scores (m,), and how many scores (m + 1,) lie below each."""

    def p_values(self, scores: Floats, tie_breaks: Floats) -> Floats:
        """Rank each score among itself and all earlier ones, from 0 (lowest) to 1.

        With exchangeable scores and uniform ``tie_breaks``, these are independent and uniform.
        """
        smaller, equal = earlier_counts(scores)
        distinct, places, counts = np.unique(scores, return_inverse=True, return_counts=True)
        for known, below in self._runs:
            left, right = (below[known.searchsorted(distinct, side)] for side in ("left", "right"))
            smaller, equal = smaller + left[places], equal + (right - left)[places]
        ranks = np.arange(self._seen + 1, self._seen + len(scores) + 1)
        self._seen += len(scores)
        self._remember(distinct, counts)
        return (smaller + tie_breaks * (equal + 1)) / ranks

    def _remember(self, distinct: Floats, counts: Ints) -> None:
        while self._runs and len(self._runs[-1][0]) <= 2 * len(distinct):
            known, below = self._runs.pop()
            distinct, places = np.unique(np.append(known, distinct), return_inverse=True)
            counts = np.bincount(places, np.append(np.diff(below), counts)).astype(np.intp)
        self._runs.append((distinct, np.append(0, counts.cumsum())))


def rank_bets(p_values: Floats) -> Floats:
    """Return the log payoffs (14, n) of bets against uniform p-values. Each integrates to 1.

    They bet on a shift down or up, large or small; on less or more spread; on a few extreme
    values at either end; and on either end emptying or filling, as when a category's share moves.
    """
    ends = np.maximum([p_values, 1 - p_values], _LEAST_P_VALUE)
    extremes = np.log(1 - _TAIL_STAKE + _TAIL_STAKE * ends**-0.75 / 4)
    steps = [
        np.where(ends < width, np.log(density), np.log((1 - density * width) / (1 - width)))
        for width, density in _STEPS
    ]
    spreads = _tilted(np.abs(2 * p_values - 1), _SPREADS)
    return np.concatenate([_tilted(p_values, _SHIFTS), spreads, extremes, *steps])


def miss_bets(missed: Bools, promised: Floats) -> Floats:
    """Return the log payoffs (4, n) of bets that hits are rarer than the ``promised`` chance.

    Each is the likelihood ratio for a miss having some multiple of the promised odds. Its mean is
    1 if the promise is met exactly and less if it is exceeded. A promise of 0 leaves it at 1.
    """
    payoffs = np.where(missed, _ODDS_RATIOS, 1.0) / (promised + (1 - promised) * _ODDS_RATIOS)
    payoffs = np.where(promised > 0, payoffs, 1.0)
    return np.log(np.where(missed & (promised >= 1), _IMPOSSIBLE, payoffs))


def thinned(log_payoffs: Floats, shares: Floats) -> Floats:
    """Stake only a share of each bet.

    If a share is inverse to the chance that its observation is made, every kind of observation
    counts as often as it happens, and fair bets stay fair.
    """
    return np.where(shares < 1, np.log1p(shares * np.expm1(log_payoffs)), log_payoffs)


def reserve(seen: Ints) -> Floats:
    """Return the capital that is still unstaked when ``seen`` observations have been made.

    It is the tail of the prior on change points. It falls so slowly that a change after n quiet
    observations needs only about log n more evidence than one at the start.
    """
    stakes = -(-seen // _STRIDE)
    waited = np.maximum(stakes - 1, 0) * _STRIDE
    return np.where(stakes > 0, (1 - _STAKED_AT_ONCE) / (1 + np.log1p(waited / _PATIENCE)), 1.0)


class RunningCapital:
    """The capital from sharing 1 among k bets and all times to start them, piece by piece.

    A stake placed at time s is worth exp(total[n] - total[s]) at time n, where total is the running
    sum of log payoffs. The sum over s is therefore one more running sum (Shiryaev's statistic).
    """

    def __init__(self) -> None:
        self._seen = 0
        self._total: Floats | float = 0.0
        self._staked: Floats | float = -np.inf

    def extend(self, log_payoffs: Floats) -> Floats:
        """Return the log capital (n,) after each of n more observations' payoffs (k, n)."""
        (bets, count), seen = log_payoffs.shape, self._seen
        totals = np.column_stack([np.broadcast_to(self._total, bets), log_payoffs]).cumsum(axis=1)
        first = -seen % _STRIDE
        reserves = reserve(np.arange(seen + first, seen + count + _STRIDE, _STRIDE))
        stakes = np.log(-np.diff(reserves) / bets) - totals[:, first:count:_STRIDE]
        stakes = np.column_stack([np.broadcast_to(self._staked, bets), stakes])
        staked = np.logaddexp.accumulate(stakes, axis=1)
        self._seen, self._total, self._staked = (
            seen + count,
            totals[:, -1].copy(),
            staked[:, -1].copy(),
        )
        placed = (np.arange(count) - first) // _STRIDE + 1
        return _log_sum([*(totals[:, 1:] + staked.take(placed, axis=1)), np.log(reserves)[placed]])


class CapitalFromStart:
    """The capital from sharing 1 among k bets that all start at once, piece by piece."""

    def __init__(self) -> None:
        self._total: Floats | float = 0.0

    def extend(self, log_payoffs: Floats) -> Floats:
        bets = len(log_payoffs)
        totals = np.column_stack([np.broadcast_to(self._total, bets), log_payoffs]).cumsum(axis=1)
        self._total = totals[:, -1].copy()
        return _log_sum(list(totals[:, 1:] - np.log(bets)))


def held(path: Floats, played: Bools, before: float = 0.0) -> Floats:
    """Spread a log capital over all n observations: it stands still where it was not ``played``."""
    return np.append(before, path).take(played.cumsum())


def _log_sum(logs: list[Floats]) -> Floats:
    top = reduce(np.maximum, logs)  # taken out, so that no exponential overflows
    # The floor is far below the last bit of the sum, and exp is many times slower in underflow.
    terms = (np.exp(np.maximum(row - top, _NEGLIGIBLE)) for row in logs)
    return np.asarray(top + np.log(sum(terms)))


def _tilted(uniform: Floats, slopes: Floats) -> Floats:
    """Return the log of densities on 0 to 1 that are proportional to exp(slope * u)."""
    return np.asarray(slopes * uniform + np.log(slopes / np.expm1(slopes)))
