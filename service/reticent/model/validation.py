"""How many patients a model answers in cross-validation, and how often it is right."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from reticent.arrays import Bools, Ints
from reticent.cohort.cohort import Cohort
from reticent.model.crossfit import Trial, decide_all
from reticent.model.decision import REASONS, Decisions
from reticent.model.rules import Rule
from reticent.model.thresholds import Thresholds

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
    """Cross-validated results at one threshold, or at one for each class."""

    threshold: float | None
    """None where the classes' thresholds differ."""
    overall: Tally
    classes: dict[str, Tally]
    """By predicted class."""
    unanswered: dict[str, int]
    """By reason."""
    thresholds: dict[str, float]
    """By class."""


@dataclass(frozen=True)
class Rate:
    """`count` out of `total`, with a 90% interval. The rest is null when `total` is 0."""

    count: int
    total: int
    value: float | None
    low: float | None
    high: float | None


@dataclass(frozen=True)
class Zone:
    share: float
    """Of all the rows."""
    events: Rate
    """How many of its rows were of the positive class."""


@dataclass(frozen=True)
class Zones:
    """Patients by answer: the negative class, unpredictable, and the positive class."""

    rule_out: Zone
    between: Zone
    rule_in: Zone
    sensitivity: Rate
    """Positive patients who were not ruled out."""
    specificity: Rate
    """Negative patients who were not ruled in."""


def validate(
    cohort: Cohort, trials: Sequence[Trial], levels: Iterable[Thresholds]
) -> tuple[Figures, ...]:
    """Between them, the trials test every row of the cohort once."""
    return tuple(summarise(cohort, decide_all(trials, level), level) for level in levels)


def common_levels(own: Thresholds) -> list[Thresholds]:
    """Every hundredth from 0 to 1, and the model's own threshold if it has just one."""
    levels = {*(hundredths / 100 for hundredths in range(101)), own.common or 0.0}
    return [Thresholds.of(level) for level in sorted(levels)]


def differing_levels(own: Thresholds, rule: Rule) -> list[Thresholds]:
    """The model's own thresholds if they differ, then a blend's cut-offs at every hundredth."""
    cutoffs = range(101) if rule.blends and not rule.certificate else ()
    levels = [own, *(Thresholds((100 - cutoff) / 100, cutoff / 100) for cutoff in cutoffs)]
    return [level for level in dict.fromkeys(levels) if level.common is None]


def figures_at(validation: Sequence[Figures], threshold: float) -> Figures:
    """Return the figures at the highest validated threshold that is not above this one."""
    return validation[bisect_right(validation, threshold, key=lambda f: f.threshold or 0.0) - 1]


def summarise(cohort: Cohort, decisions: Decisions, threshold: float | Thresholds) -> Figures:
    right, thresholds = decisions.positive == cohort.labels, Thresholds.of(threshold)
    reasons = np.bincount(decisions.reason, minlength=len(REASONS))
    return Figures(
        thresholds.common,
        tally(decisions.answered, right, cohort.patients),
        {
            name: tally(decisions.answered & (decisions.positive == label), right, cohort.patients)
            for label, name in enumerate(cohort.classes)
        },
        {reason: int(count) for reason, count in zip(REASONS, reasons, strict=True) if reason},
        thresholds.by_class(cohort.classes),
    )


def zones(answered: Bools, positive: Bools, labels: Bools, patients: Ints) -> Zones:
    def rate(hits: Bools, rows: Bools) -> Rate:
        found = tally(rows, hits, patients)
        return Rate(found.correct, found.answered, found.accuracy, found.low, found.high)

    out, into = answered & ~positive, answered & positive
    rule_out, between, rule_in = (
        Zone(float(rows.mean()), rate(labels, rows)) for rows in (out, ~answered, into)
    )
    return Zones(rule_out, between, rule_in, rate(~out, labels), rate(~into, ~labels))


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
