"""How a model did within one group of patients."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    """A value with its 90% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class GroupFigures:
    """Cross-validated results where `column` is `name`, at the model's own thresholds.

    Each measure is by class. Of two classes, all but the accuracy are of the positive one alone.
    A figure that would rest on fewer than 5 patients is left out, and so is such a group.
    """

    column: str
    name: str
    rows: int
    share: Figure
    """Answered."""
    accuracy: dict[str, Figure]
    """By answer."""
    sensitivity: dict[str, Figure]
    """The class's patients for whom it was not ruled out."""
    specificity: dict[str, Figure]
    """The other patients for whom it was not ruled in."""
    observed_over_expected: dict[str, Figure]
    slope: dict[str, Figure]
    """The calibration slope, whose ideal is 1 too."""
