"""Bets against uniform p-values, and their capital over a stream of millions.

docs/explanation/alarms.md has the argument.
"""

import math
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np

from reticent.arrays import Bools, Floats, Ints
from reticent.metrics.martingales import STRIDE, reserve

_BETS = 12
_SHIFT, _SPREAD = 1.0, 1.5  # and a large shift is three times the small one
_TAIL_STAKE = 0.1
_STEPS = ((0.05, 0.2), (0.15, 2.0))  # the width of an end, and the density bet on there

# Payoffs are multiplied within a window, and only their logs are added up between windows. With
# this floor on a p-value, no product overflows.
_WINDOW, _LEAST_P_VALUE = 24, 1e-18
_MOST_LOST = 6.4 ** (STRIDE - 1)  # within a stride, since no bet pays less than 1 / 6.4


def rank_bets(p_values: Floats, played: Bools) -> Floats:
    """Return the payoffs (12, n) of bets against uniform p-values. Each integrates to 1.

    They bet on a shift down or up, large or small; on less or more spread; on a few extreme
    values at either end; and on either end emptying or filling, as when a category's share moves.
    Both arguments are (r, n), and a payoff is that of the r observations together.
    """
    payoffs, times = np.empty((_BETS, p_values.shape[1])), np.arange(len(played) + 1)
    count, counted = _count(played), played.astype(np.float64)
    centred = p_values - 0.5
    small = np.exp(_SHIFT * reduce(np.add, centred * counted))
    wide = np.exp(_SPREAD * reduce(np.add, (2 * np.abs(centred) - 0.5) * counted))
    tilts = (_SHIFT, small), (3 * _SHIFT, small * small * small), (_SPREAD, wide)
    for pair, (slope, tilt) in zip(payoffs[:6].reshape(3, 2, -1), tilts, strict=True):
        scale = ((slope / 2 / math.sinh(slope / 2)) ** times).take(count)
        pair[0], pair[1] = scale * tilt, scale / tilt
    for three, end in zip(payoffs[6:].reshape(2, 3, -1), (p_values, 1 - p_values), strict=True):
        root = np.sqrt(np.maximum(end, _LEAST_P_VALUE))
        extreme = _TAIL_STAKE / 4 / (root * np.sqrt(root)) - _TAIL_STAKE
        three[0] = reduce(np.multiply, 1 + extreme * counted)
        for row, (width, density) in enumerate(_STEPS, 1):
            inside, elsewhere = _count((end < width) & played), (1 - density * width) / (1 - width)
            three[row] = (density**times).take(inside) * (elsewhere**times).take(count - inside)
    return payoffs


class _Window(NamedTuple):
    """By bet and window."""

    growth: Floats
    """What a capital of 1 at its start has become."""
    staked: Floats
    """What the stakes that were placed inside it have become."""


class RankCapital:
    """The ``RunningCapital`` of ``rank_bets``, worked out in full only where it can be high.

    The stream is cut into windows at fixed places, so the pieces that it comes in change no bit.
    Each window's end follows from its strides alone, and these also bound the capital inside it.
    """

    def __init__(self) -> None:
        self._seen = 0
        self._total, self._staked = np.zeros(_BETS), np.full(_BETS, -np.inf)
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
        end, most = _by_strides(p_values, played, stakes)
        totals = np.column_stack([self._total, np.log(end.growth)]).cumsum(axis=1)
        staked = np.column_stack([self._staked, np.log(end.staked) - totals[:, 1:]])
        staked = np.logaddexp.accumulate(staked, axis=1)
        worth, path = (totals + staked)[:, :-1], np.full(p_values.shape, -np.inf)
        with np.errstate(over="ignore"):
            ceiling = _MOST_LOST * (np.exp(worth) * most.growth + most.staked).sum(axis=0)
        if (high := ceiling + reserves[0] >= math.exp(floor)).any():
            parts = p_values[high], played[high], stakes[:, high], reserves[:, high]
            path[high] = _in_full(worth[:, high], *parts)
        begun = slice(whole * _WINDOW, count)
        self._p_values, self._played = p_values.ravel()[begun].copy(), played.ravel()[begun].copy()
        self._total, self._staked = totals[:, whole].copy(), staked[:, whole].copy()
        self._seen += whole * _WINDOW
        return path.ravel()[old:count]


@lru_cache(maxsize=2)  # which the tests of values that are never missing share
def _stakes(seen: int, windows: int) -> tuple[Floats, Floats]:
    """Return, by stride and window, the reserve after its stake, and each bet's part of that."""
    reserves = reserve(np.arange(seen, seen + windows * _WINDOW + 1, STRIDE))
    shape = windows, _WINDOW // STRIDE
    return reserves[1:].reshape(shape).T, (-np.diff(reserves) / _BETS).reshape(shape).T.copy()


def _by_strides(p_values: Floats, played: Bools, stakes: Floats) -> tuple[_Window, _Window]:
    """Return how w windows end, and the most that they reach at the end of any stride."""
    strides, windows = stakes.shape
    shape = windows, strides, STRIDE
    p_values = p_values.reshape(shape).T.reshape(STRIDE, -1)
    played = played.reshape(shape).T.reshape(STRIDE, -1)
    payoffs = rank_bets(p_values, played).reshape(_BETS, strides, windows)
    state, most = np.zeros((2, 2, _BETS, windows))
    state[0] = 1.0
    for stride in range(strides):
        state[1] += stakes[stride]
        state *= payoffs[:, stride]
        np.maximum(most, state, out=most)
    return _Window(*state), _Window(*most)


def _in_full(
    worth: Floats, p_values: Floats, played: Bools, stakes: Floats, reserves: Floats
) -> Floats:
    """Return the log capital throughout w windows, from each bet's log ``worth`` (12, w) before."""
    payoffs = rank_bets(p_values.T.reshape(1, -1), played.T.reshape(1, -1))
    top = np.maximum(worth.max(axis=0), 0.0)  # taken out, so that no exponential overflows
    unit, capital = np.exp(-top), np.exp(worth - top)
    sums = np.empty(p_values.T.shape)
    for step, payoff in enumerate(payoffs.reshape(_BETS, _WINDOW, -1).swapaxes(0, 1)):
        if step % STRIDE == 0:
            capital += stakes[step // STRIDE] * unit
        capital *= payoff
        sums[step] = reduce(np.add, capital) + reserves[step // STRIDE] * unit
    return np.asarray(np.log(sums) + top).T


def _count(marks: Bools) -> Ints:
    return np.asarray(reduce(np.add, marks.view(np.uint8)), dtype=np.intp)
