"""Counting answers, with intervals."""

from collections.abc import Sequence

import numpy as np

from reticent.arrays import Bools, Floats, Ints, Labels, effective, take
from reticent.schemas.validation import AnswerCounts, Rate, Sets, Zone, Zones

_TAIL = 0.05
_ALL = slice(None)


def zones(
    answered: Bools,
    positive: Bools,
    labels: Bools,
    patients: Ints,
    weights: Floats | None = None,
    sampling: Floats | None = None,
) -> Zones:
    """The weights are as in ``count_answers``."""

    def rate(hits: Bools, rows: Bools, among: Bools | slice = _ALL) -> Rate:
        found = count_answers(rows[among], hits[among], patients[among], take(weights, among))
        return as_rate(found)

    out, into = answered & ~positive, answered & positive
    rule_out, between, rule_in = (
        Zone(float(np.average(rows, weights=sampling)), rate(labels, rows))
        for rows in (out, ~answered, into)
    )
    negatives = ~labels if weights is None else ~labels & (weights > 0)
    return Zones(
        rule_out, between, rule_in, rate(~out, labels, labels), rate(~into, negatives, negatives)
    )


def count_sets(
    possible: Bools,
    labels: Labels,
    patients: Ints,
    classes: Sequence[str],
    sampling: Floats | None = None,
) -> Sets:
    """``possible`` is (n, K), and has no class for a patient whom a guard refused."""
    given, held = np.asarray(possible.any(axis=1)), possible[np.arange(len(labels)), labels]
    overall, *by_class = (
        as_rate(count_answers(given[rows], held[rows], patients[rows], take(sampling, rows)))
        for rows in (given, *(labels == label for label in range(len(classes))))
    )
    size = None
    if given.any():
        size = float(np.average(possible[given].sum(axis=1), weights=take(sampling, given)))
    return Sets(size, overall, dict(zip(classes, by_class, strict=True)))


def as_rate(counts: AnswerCounts) -> Rate:
    return Rate(counts.correct, counts.answered, counts.accuracy, counts.low, counts.high)


def count_answers(
    answered: Bools,
    right: Bools,
    patients: Ints,
    weights: Floats | None = None,
    sampling: Floats | None = None,
) -> AnswerCounts:
    """With ``weights``, every answer is counted, and how many are right is estimated.

    The share answered needs no outcome, so only the part of them that is ``sampling`` moves it.
    """
    count, weights = int(answered.sum()), np.ones(len(right)) if weights is None else weights
    share, known = count / max(len(answered), 1), answered & (weights > 0)
    if sampling is not None and count:
        share = float(np.average(answered, weights=sampling))
    if not known.any():
        return AnswerCounts(count, 0, share, None, None, None)
    accuracy = float(np.average(right[known], weights=weights[known]))
    # A few early events can be all that is known of a group, and must not pass for all of it.
    most = float(effective(weights)[known].sum())
    low, high = _interval(accuracy, right[known], patients[known], weights[known], most)
    return AnswerCounts(count, round(accuracy * count), share, accuracy, low, high)


def _interval(
    accuracy: float, right: Bools, patients: Ints, weights: Floats, most: float
) -> tuple[float, float]:
    """The exact interval, on an effective sample size (Korn and Graubard 1998).

    Visits of one patient tend to be right or wrong together, so they count for less than their
    number, as do unequal weights. With one row per patient this is the plain exact interval.
    """
    residuals = np.bincount(patients, weights=weights * (right - accuracy))
    variance = float(residuals @ residuals) / weights.sum() ** 2
    size = accuracy * (1 - accuracy) / variance if variance > 0 else len(np.unique(patients))
    low, high = exact_interval(accuracy, min(size, most), _TAIL)
    return round(low, 6), round(high, 6)


def exact_interval(share: float, size: float, tail: float) -> tuple[float, float]:
    """Clopper and Pearson's interval, with ``tail`` outside each end."""
    from scipy.special import betaincinv

    hits, misses = size * share, size * max(1 - share, 0.0)  # weights can sum to just over 1
    low = float(betaincinv(hits, misses + 1, tail)) if hits else 0.0
    return low, float(betaincinv(hits + 1, misses, 1 - tail)) if misses else 1.0
