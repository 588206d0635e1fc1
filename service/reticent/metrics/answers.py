"""Counting answers, with intervals."""

import numpy as np

from reticent.arrays import Bools, Ints
from reticent.schemas.validation import AnswerCounts, Rate, Zone, Zones

_TAIL = 0.05


def zones(answered: Bools, positive: Bools, labels: Bools, patients: Ints) -> Zones:
    def rate(hits: Bools, rows: Bools) -> Rate:
        found = count_answers(rows, hits, patients)
        return Rate(found.correct, found.answered, found.accuracy, found.low, found.high)

    out, into = answered & ~positive, answered & positive
    rule_out, between, rule_in = (
        Zone(float(rows.mean()), rate(labels, rows)) for rows in (out, ~answered, into)
    )
    return Zones(rule_out, between, rule_in, rate(~out, labels), rate(~into, ~labels))


def count_answers(answered: Bools, right: Bools, patients: Ints) -> AnswerCounts:
    count, correct = int(answered.sum()), int(right[answered].sum())
    if not count:
        return AnswerCounts(0, 0, 0.0, None, None, None)
    low, high = _interval(right[answered], patients[answered])
    return AnswerCounts(count, correct, count / len(answered), correct / count, low, high)


def _interval(right: Bools, patients: Ints) -> tuple[float, float]:
    """The exact interval, on an effective sample size (Korn and Graubard 1998).

    Visits of one patient tend to be right or wrong together, so they count for less than their
    number. With one row per patient this is the plain exact interval.
    """
    accuracy = float(right.mean())
    residuals = np.bincount(patients, weights=right - accuracy)
    variance = float(residuals @ residuals) / len(right) ** 2
    if variance > 0:
        size = min(accuracy * (1 - accuracy) / variance, len(right))
    else:
        size = len(np.unique(patients))
    low, high = exact_interval(accuracy, size, _TAIL)
    return round(low, 6), round(high, 6)


def exact_interval(share: float, size: float, tail: float) -> tuple[float, float]:
    """Clopper and Pearson's interval, with ``tail`` outside each end."""
    from scipy.special import betaincinv

    hits, misses = size * share, size * (1 - share)
    low = float(betaincinv(hits, misses + 1, tail)) if hits else 0.0
    return low, float(betaincinv(hits + 1, misses, 1 - tail)) if misses else 1.0
