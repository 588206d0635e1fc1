"""Test martingales, on arrays. docs/explanation/alarms.md has the argument.

A gambler starts with a capital of 1 and places bets that are at best fair while nothing is wrong.
The chance that the capital ever reaches c is then at most 1 / c (Ville's inequality). Capital is
kept as a natural logarithm, and its value after n observations depends on those n alone.
"""

import math
from functools import lru_cache, reduce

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
_RANK_BETS, _WINDOW = 12, 128
_MOST_LOST = 6.4 ** (_STRIDE - 1)  # within a stride, since no rank bet pays less than 1 / 6.4

_ODDS_RATIOS = np.array([1.3, 2.0, 3.0, 8.0])[:, None]
_IMPOSSIBLE = 1e15  # the payoff for what the null rules out; finite, so that JSON can hold it


def rank_bets(p_values: Floats, played: Bools) -> Floats:
    """Return the log payoffs (12, n) of bets against uniform p-values. Each integrates to 1.

    They bet on a shift down or up, large or small; on less or more spread; on a few extreme
    values at either end; and on either end emptying or filling, as when a category's share moves.
    Both arguments are (r, n), and a payoff is that of the r observations together.
    """
    count = played.sum(axis=0, dtype=np.uint8).astype(np.float64)
    ends = np.maximum([p_values, 1 - p_values], _LEAST_P_VALUE)
    roots = np.sqrt(ends)
    extremes = 1 - _TAIL_STAKE + _TAIL_STAKE / 4 / (roots * np.sqrt(roots))
    extremes[:, ~played] = 1.0
    payoffs = [
        _tilted(_sum_rows(p_values * played), count, _SHIFTS),
        _tilted(_sum_rows(np.abs(2 * p_values - 1) * played), count, _SPREADS),
        np.log(extremes.prod(axis=1)),
    ]
    for width, density in _STEPS:
        inside = ((ends < width) & played).sum(axis=1, dtype=np.uint8)
        elsewhere = math.log((1 - density * width) / (1 - width))
        payoffs.append(inside * (math.log(density) - elsewhere) + count * elsewhere)
    return np.concatenate(payoffs)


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


class RankCapital:
    """The ``RunningCapital`` of ``rank_bets``, worked out in full only where it can be high.

    The stream is cut into windows at fixed places, so the pieces that it comes in change no bit.
    Each window's end follows from its strides alone, and these also bound the capital inside it.
    """

    def __init__(self) -> None:
        self._seen = 0
        self._total, self._staked = np.zeros(_RANK_BETS), np.full(_RANK_BETS, -np.inf)
        """These three are as in ``RunningCapital``, at the end of the last whole window."""
        self._p_values, self._played = np.empty(0), np.empty(0, dtype=bool)
        """Of the window that has begun."""

    def extend(self, p_values: Floats, played: Bools, floor: float) -> Floats:
        """Return the log capital (n,), or minus infinity where it is surely below ``floor``."""
        old, count = len(self._p_values), len(self._p_values) + len(p_values)
        whole, padding = count // _WINDOW, np.zeros(-count % _WINDOW, dtype=bool)
        p_values = np.concatenate([self._p_values, p_values, padding + 0.5]).reshape(-1, _WINDOW)
        played = np.concatenate([self._played, played, padding]).reshape(-1, _WINDOW)
        reserves, stakes = _stakes(self._seen, len(p_values))
        gained, added, ceilings = _by_strides(p_values, played, stakes)
        totals = np.column_stack([self._total, gained]).cumsum(axis=1)
        staked = np.column_stack([self._staked, added - totals[:, :-1]])
        staked = np.logaddexp.accumulate(staked, axis=1)
        worth, path = (totals + staked)[:, :-1], np.full(p_values.shape, -np.inf)
        with np.errstate(over="ignore"):
            most = (ceilings[0] + np.exp(worth + ceilings[1])).sum(axis=0)
            high = _MOST_LOST * most + reserves[:, 0] >= math.exp(floor)
        if high.any():
            parts = p_values[high], played[high], stakes[high], reserves[high]
            path[high] = _in_full(worth[:, high], *parts)
        begun = slice(whole * _WINDOW, count)
        self._p_values, self._played = p_values.ravel()[begun].copy(), played.ravel()[begun].copy()
        self._total, self._staked = totals[:, whole].copy(), staked[:, whole].copy()
        self._seen += whole * _WINDOW
        return path.ravel()[old:count]


def _by_strides(
    p_values: Floats, played: Bools, stakes: Floats
) -> tuple[Floats, Floats, tuple[Floats, Floats]]:
    """Return, by bet and window, its log payoff, and the log of its stakes as worth at its start.

    Then two ceilings at the ends of its strides: on what those stakes are worth, and on the log
    payoff so far. A window is too short for its losses to overflow. Gains may, and bound nothing.
    """
    windows, strides = stakes.shape
    shape = windows, strides, _STRIDE
    p_values = p_values.reshape(shape).T.reshape(_STRIDE, -1)
    played = played.reshape(shape).T.reshape(_STRIDE, -1)
    payoffs = rank_bets(p_values, played).reshape(_RANK_BETS, strides, windows)
    total, staked, most, peak = np.zeros((4, _RANK_BETS, windows))
    shrunk = np.ones_like(total)
    with np.errstate(over="ignore", divide="ignore"):
        for stride in range(strides):
            staked += shrunk * stakes[:, stride]
            total += payoffs[:, stride]
            shrunk = np.exp(-total)
            np.maximum(most, staked / shrunk, out=most)
            np.maximum(peak, total, out=peak)
    return total, np.log(staked), (most, peak)


@lru_cache(maxsize=4)
def _stakes(seen: int, windows: int) -> tuple[Floats, Floats]:
    """Return, by window and stride, the reserve after its stake, and each rank bet's part of it."""
    reserves = reserve(np.arange(seen, seen + windows * _WINDOW + 1, _STRIDE))
    shape = windows, _WINDOW // _STRIDE
    return reserves[1:].reshape(shape), (-np.diff(reserves) / _RANK_BETS).reshape(shape)


def _in_full(
    worth: Floats, p_values: Floats, played: Bools, stakes: Floats, reserves: Floats
) -> Floats:
    """Return the log capital throughout w windows, from each bet's log ``worth`` (12, w) before."""
    payoffs = rank_bets(p_values.reshape(1, -1), played.reshape(1, -1))
    totals = payoffs.reshape(_RANK_BETS, *p_values.shape).cumsum(axis=2)
    before = np.dstack([np.zeros_like(worth), totals[:, :, _STRIDE - 1 : -1 : _STRIDE]])
    staked = np.logaddexp(worth[:, :, None], np.log((stakes * np.exp(-before)).cumsum(axis=2)))
    unstaked = np.log(reserves).repeat(_STRIDE, axis=1)
    return _log_sum([*(totals + staked.repeat(_STRIDE, axis=2)), unstaked])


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


def _sum_rows(rows: Floats) -> Floats:
    """In one order whatever their length, which numpy's ``sum`` does not promise."""
    return np.asarray(reduce(np.add, rows))


def _tilted(total: Floats, count: Floats, slopes: Floats) -> Floats:
    """Return the log density of ``count`` values from 0 to 1, proportional to exp(slope * each)."""
    return np.asarray(slopes * total + count * np.log(slopes / np.expm1(slopes)))
