"""How often a model answers and how often it is right, in validation and in service."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class AnswerCounts:
    """Answers of one predicted class, or of all."""

    answered: int
    correct: int
    """An estimate, under censoring or sampling weights."""
    share: float
    """Of all the rows validated."""
    accuracy: float | None
    """None when nobody was answered, or no outcome of those is known."""
    low: float | None
    high: float | None
    """A 90% interval for the accuracy, widened where patients have several rows."""

    def refutes(self, threshold: float) -> bool:
        """Whether the answers were right less often than this, by more than chance explains."""
        return self.high is not None and self.high < threshold


@dataclass(frozen=True)
class Figures:
    """Cross-validated results at one threshold, or at one for each class."""

    threshold: float | None
    """None where the classes' thresholds differ."""
    overall: AnswerCounts
    classes: dict[str, AnswerCounts]
    """By predicted class."""
    unanswered: dict[str, int]
    """By reason."""
    thresholds: dict[str, float]
    """By class."""


@dataclass(frozen=True)
class Rate:
    """`count` out of `total`, with a 90% interval. The rest is null when `total` is 0.

    Under censoring or sampling weights, `value` is weighted, and `count` is `value` times `total`.
    """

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


@dataclass(frozen=True)
class Sets:
    """How `possible_classes` fared, among the patients whom no guard refused."""

    size: float | None
    """The mean number of classes."""
    coverage: Rate
    """Patients whose own class was among them."""
    classes: dict[str, Rate]
    """The same, by true class."""


@dataclass(frozen=True)
class Incidence:
    """What happened in a cohort by a horizon, by the Aalen-Johansen estimate.

    Where the features foretell who is censored, the estimate is weighted to allow for that.
    """

    horizon: float
    event: float
    competing: float | None
    """Null if the study names no competing event."""
    censored: int
    """Rows whose follow-up ended sooner, with neither. They count through weights."""


def figures_at(validation: Sequence[Figures], threshold: float) -> Figures:
    """Return the figures at the highest validated threshold that is not above this one."""
    return validation[bisect_right(validation, threshold, key=lambda f: f.threshold or 0.0) - 1]
