"""How many patients a model answers in cross-validation, and how often it is right."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from reticent.arrays import Bools, Ints
from reticent.cohort.cohort import Cohort
from reticent.model.crossfit import Trial, decide_all
from reticent.model.decision import REASONS, Decisions

_TAIL = 0.05


@dataclass(frozen=True)
class Tally:
    """Answers of one predicted class, or of both."""

    answered: int
    correct: int
    share: float
    """Of all the rows validated."""
    accuracy: float | None
    """None when nobody was answered."""
    low: float | None
    high: float | None
    """A 90% interval for the accuracy, widened where patients have several rows."""


@dataclass(frozen=True)
class Figures:
    """Cross-validated results at one threshold."""

    threshold: float
    overall: Tally
    classes: dict[str, Tally]
    """By predicted class."""
    unanswered: dict[str, int]
    """By reason."""


def validate(cohort: Cohort, trials: Sequence[Trial], threshold: float) -> tuple[Figures, ...]:
    """Return figures at every hundredth from 0 to 1, and at ``threshold``.

    Between them, the trials test every row of the cohort once.
    """
    return tuple(
        summarise(cohort, decide_all(trials, level), level)
        for level in sorted({threshold, *(hundredths / 100 for hundredths in range(101))})
    )


def figures_at(validation: Sequence[Figures], threshold: float) -> Figures:
    """Return the figures at the highest validated threshold that is not above this one."""
    return validation[bisect_right(validation, threshold, key=lambda f: f.threshold) - 1]


def summarise(cohort: Cohort, decisions: Decisions, threshold: float) -> Figures:
    right = decisions.positive == cohort.labels
    reasons = np.bincount(decisions.reason, minlength=len(REASONS))
    return Figures(
        threshold,
        tally(decisions.answered, right, cohort.patients),
        {
            name: tally(decisions.answered & (decisions.positive == label), right, cohort.patients)
            for label, name in enumerate(cohort.classes)
        },
        {reason: int(count) for reason, count in zip(REASONS, reasons, strict=True) if reason},
    )


def tally(answered: Bools, right: Bools, patients: Ints) -> Tally:
    count, correct = int(answered.sum()), int(right[answered].sum())
    if not count:
        return Tally(0, 0, 0.0, None, None, None)
    low, high = _interval(right[answered], patients[answered])
    return Tally(count, correct, count / len(answered), correct / count, low, high)


def _interval(right: Bools, patients: Ints) -> tuple[float, float]:
    """Clopper and Pearson's interval, on an effective sample size (Korn and Graubard 1998).

    Visits of one patient tend to be right or wrong together, so they count for less than their
    number. With one row per patient this is the plain exact interval.
    """
    from scipy.special import betaincinv

    accuracy = float(right.mean())
    residuals = np.bincount(patients, weights=right - accuracy)
    variance = float(residuals @ residuals) / len(right) ** 2
    if variance > 0:
        size = min(accuracy * (1 - accuracy) / variance, len(right))
    else:
        size = len(np.unique(patients))
    hits, misses = size * accuracy, size * (1 - accuracy)
    low = float(betaincinv(hits, misses + 1, _TAIL)) if hits else 0.0
    high = float(betaincinv(hits + 1, misses, 1 - _TAIL)) if misses else 1.0
    return round(low, 6), round(high, 6)
