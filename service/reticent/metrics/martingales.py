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
STRIDE = 4
_STAKED_AT_ONCE = 0.2
_PATIENCE = 200  # observations, over which the prior on change points is nearly flat
_NEGLIGIBLE = -100.0

_ODDS_RATIOS = np.array([1.3, 2.0, 3.0, 8.0])[:, None]
_IMPOSSIBLE = 1e15  # the payoff for what the null rules out; finite, so that JSON can hold it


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
    stakes = -(-seen // STRIDE)
    waited = np.maximum(stakes - 1, 0) * STRIDE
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
        first = -seen % STRIDE
        reserves = reserve(np.arange(seen + first, seen + count + STRIDE, STRIDE))
        stakes = np.log(-np.diff(reserves) / bets) - totals[:, first:count:STRIDE]
        stakes = np.column_stack([np.broadcast_to(self._staked, bets), stakes])
        staked = np.logaddexp.accumulate(stakes, axis=1)
        self._seen, self._total, self._staked = (
            seen + count,
            totals[:, -1].copy(),
            staked[:, -1].copy(),
        )
        placed = (np.arange(count) - first) // STRIDE + 1
        return _log_sum([*(totals[:, 1:] + staked.take(placed, axis=1)), np.log(reserves)[placed]])


class MissCapital:
    """The capital from sharing 1 among the ``miss_bets`` on one promise, all placed at once."""

    def __init__(self, promised: float) -> None:
        payoffs = miss_bets(np.array([False, True]), np.array([promised]))
        self._loss, self._gain = payoffs[:, :1], payoffs[:, 1:]
        self._hits = self._misses = 0

    def extend(self, missed: Bools, floor: float) -> Floats:
        """Return the log capital (n,), or minus infinity if all of it is surely below ``floor``."""
        hits, misses, count = self._hits, self._misses, int(np.count_nonzero(missed))
        self._hits, self._misses = hits + len(missed) - count, misses + count
        if (hits * self._loss + self._misses * self._gain).max() < floor:
            return np.full(len(missed), -np.inf)
        totals = (hits + (~missed).cumsum()) * self._loss + (misses + missed.cumsum()) * self._gain
        return _log_sum(list(totals - np.log(len(totals))))


def held(path: Floats, played: Bools, before: float = 0.0) -> Floats:
    """Spread a log capital over all n observations: it stands still where it was not ``played``."""
    return np.append(before, path).take(played.cumsum())


def _log_sum(logs: list[Floats]) -> Floats:
    top = reduce(np.maximum, logs)  # taken out, so that no exponential overflows
    # The floor is far below the last bit of the sum, and exp is many times slower in underflow.
    terms = (np.exp(np.maximum(row - top, _NEGLIGIBLE)) for row in logs)
    return np.asarray(top + np.log(sum(terms)))
