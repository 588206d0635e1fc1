"""Each score's rank among those that came before it, for conformal test martingales."""

import math

import numpy as np
from numpy.typing import NDArray

from reticent.arrays import Floats, Ints

_BITS = 7
_BASE = 2**_BITS
_AT_ONCE = _BASE**2  # so that a code has two digits at most


class RunningRanks:
    """Conformal p-values for a stream that comes in pieces, at a cost that follows each piece.

    Earlier scores are kept in sorted runs, each at least twice as long as the next, so that a
    score is searched for in, and merged into, a logarithmic number of them.
    """

    def __init__(self) -> None:
        self._seen = 0
        self._runs: list[tuple[Floats, NDArray[np.uint32]]] = []
        """Distinct scores (m,), and how many scores (m + 1,) lie below each."""

    def p_values(self, scores: Floats, tie_breaks: Floats) -> Floats:
        """Rank each score among itself and all earlier ones, from 0 (lowest) to 1.

        With exchangeable scores and uniform ``tie_breaks``, these are independent and uniform.
        """
        found = np.empty(len(scores))
        for start in range(0, len(scores), _AT_ONCE):
            part = slice(start, start + _AT_ONCE)
            found[part] = self._rank(scores[part], tie_breaks[part])
        return found

    def _rank(self, scores: Floats, tie_breaks: Floats) -> Floats:
        distinct, codes = _coded(scores)
        smaller, equal = _earlier_counts(codes, len(distinct))
        below, same = self._count_known(distinct)
        smaller += below.take(codes)
        equal += (same + 1).take(codes)
        ranks = np.arange(self._seen + 1, self._seen + len(scores) + 1)
        self._seen += len(scores)
        self._remember(distinct, np.bincount(codes, minlength=len(distinct)))
        return np.asarray((smaller + tie_breaks * equal) / ranks)

    def _count_known(self, distinct: Floats) -> tuple[Ints, Ints]:
        """Count the scores of earlier pieces that are smaller than each, and that are equal."""
        smaller, equal = np.zeros((2, len(distinct)), dtype=np.intp)
        for known, below in self._runs:
            left = known.searchsorted(distinct)
            right = left + (known.take(left, mode="clip") == distinct)
            smaller += below.take(left)
            equal += below.take(right) - below.take(left)
        return smaller, equal

    def _remember(self, distinct: Floats, counts: Ints) -> None:
        while self._runs and len(self._runs[-1][0]) <= 2 * len(distinct):
            known, below = self._runs.pop()
            both = np.append(known, distinct)
            order = both.argsort(kind="stable")  # which merges two sorted runs in one pass
            both = both.take(order)
            firsts = np.flatnonzero(np.append(True, both[1:] != both[:-1]))
            counts = np.add.reduceat(np.append(np.diff(below), counts).take(order), firsts)
            distinct = both.take(firsts)
        self._runs.append((distinct, np.append(0, counts.cumsum()).astype(np.uint32)))


def _coded(scores: Floats) -> tuple[Floats, Ints]:
    """Return sorted values, and each score's place among them. Small whole numbers need no sort."""
    low, high = scores.min(), scores.max()
    if high < low + _BASE and (scores == scores.round()).all():
        return low + np.arange(high - low + 1), (scores - low).astype(np.intp)
    return np.unique(scores, return_inverse=True)


def _earlier_counts(codes: Ints, size: int) -> tuple[Ints, Ints]:
    """Count, for each of n codes below ``size``, the earlier ones that are smaller, and equal."""
    if size == 2:  # as for whether a value is missing
        ones = codes.cumsum() - codes
        zeros = np.arange(len(codes)) - ones
        return codes * zeros, zeros + codes * (ones - zeros)
    if size <= _BASE:
        return _earlier_digits(codes, size)
    high, low = codes >> _BITS, codes & (_BASE - 1)
    smaller, _ = _earlier_digits(high, (size - 1 >> _BITS) + 1)
    # Among those with one high digit the low one decides, so leave out those with a lower one.
    order = high.astype(np.uint8).argsort(kind="stable")
    found = np.empty((2, len(codes)), dtype=np.intp)
    found[0, order], found[1, order] = _earlier_digits(low.take(order), _BASE)
    others = _in_earlier_rows(high, low, _BASE)
    return smaller + found[0] - others[0], found[1] - others[1]


def _earlier_digits(digits: Ints, size: int) -> tuple[Ints, Ints]:
    """The digits are cut into short rows, and only those within a row are compared one by one."""
    count, width = len(digits), min(4 * math.isqrt(size) + 4, len(digits))
    rows = -(-count // width)
    smaller, equal = _in_earlier_rows(np.arange(rows).repeat(width)[:count], digits, size)
    padded = np.zeros(rows * width, dtype=np.uint8)
    padded[:count] = digits
    columns = padded.reshape(rows, width).T.copy()
    near = np.zeros((2, width, rows), dtype=np.uint8)
    for step in range(1, width):
        near[0, step:] += (columns[:-step] < columns[step:]).view(np.uint8)
        near[1, step:] += (columns[:-step] == columns[step:]).view(np.uint8)
    return smaller + near[0].T.ravel()[:count], equal + near[1].T.ravel()[:count]


def _in_earlier_rows(rows: Ints, digits: Ints, size: int) -> tuple[Ints, Ints]:
    """Count, for each of n digits, the smaller ones and the equal ones in rows before its own."""
    cells = rows * size + digits
    table = np.bincount(cells, minlength=(rows.max() + 1) * size).reshape(-1, size)
    equal = table.cumsum(axis=0) - table
    smaller = equal.cumsum(axis=1) - equal
    return smaller.take(cells), equal.take(cells)
