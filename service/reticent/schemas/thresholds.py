"""A threshold for each class, and the ways in which callers state them."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Annotated, Any, Self

import numpy as np
from pydantic import AfterValidator, GetCoreSchemaHandler

from reticent.arrays import DECIMALS, Floats, Labels
from reticent.errors import ThresholdError, listed
from reticent.text import as_text, fold_value

Threshold = float | Mapping[Any, float]
"""As a caller gives it: one number for all classes, or a number for any of them by its name."""


class Thresholds(tuple[float, ...]):
    """The least estimate at which each class is answered."""

    __slots__ = ()

    def __new__(cls, *levels: float) -> Self:
        return super().__new__(cls, levels)

    def __getnewargs__(self) -> tuple[float, ...]:
        return tuple(self)

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> Any:
        return handler(Annotated[tuple[float, ...], AfterValidator(lambda levels: cls(*levels))])

    @classmethod
    def of(cls, level: "float | Thresholds", classes: int = 2) -> "Thresholds":
        return level if isinstance(level, Thresholds) else cls(*[level] * classes)

    @property
    def negative(self) -> float:
        """Of two classes."""
        negative, _ = self
        return negative

    @property
    def positive(self) -> float:
        _, positive = self
        return positive

    @property
    def common(self) -> float | None:
        """The one threshold, or None where they differ."""
        return self[0] if self.count(self[0]) == len(self) else None

    @property
    def against_the_odds(self) -> bool:
        """Whether a class can be answered though it is not the likelier, as in a rule-in zone."""
        return len(self) == 2 and self.common is None and min(self) <= 0.5

    @property
    def cutoffs(self) -> tuple[float, float]:
        """The risks up to which a blend answers negative, and from which it answers positive."""
        return (1 - self.negative, self.positive) if sum(self) >= 1 - 1e-9 else (0.5, 0.5)

    def for_answers(self, called: Labels) -> Floats | float:
        """Return the threshold that each of these answers must reach."""
        return np.take(self, called) if self.common is None else self[0]

    def by_class(self, classes: Sequence[str]) -> dict[str, float]:
        return dict(zip(classes, self, strict=True))

    def words(self, classes: Sequence[str]) -> str:
        """Return "threshold 0.9", or "thresholds 0.95 for stable and 0.6 for converter"."""
        if self.common is not None:
            return f"threshold {self.common:g}"
        *others, last = (f"{level:g} for {name}" for name, level in self.by_class(classes).items())
        return f"thresholds {', '.join(others)} and {last}"


def read_thresholds(
    given: Threshold | None, classes: Sequence[str], default: Thresholds
) -> Thresholds:
    """A class that is not named keeps its ``default``."""
    if given is None:
        return default
    if not isinstance(given, Mapping):
        return Thresholds.of(_level(given), len(classes))
    thresholds = Thresholds(*(dict(enumerate(default)) | named_levels(given, classes)).values())
    if len(classes) == 2 and round(sum(thresholds), DECIMALS) < 1:
        kept = " (the class that is not named keeps its default)" if len(given) == 1 else ""
        raise ThresholdError(
            f"The two classes' thresholds must sum to at least 1{kept}, or a patient could reach "
            "both."
        )
    return thresholds


def named_levels(given: Mapping[Any, float], classes: Sequence[str]) -> dict[int, float]:
    """Return each threshold under its class's position."""
    labels = {fold_value(name): label for label, name in enumerate(classes)}
    names = [fold_value(as_text(name)) for name in given]
    if not names or len(set(names)) < len(names) or not set(names) <= set(labels):
        some = "one or both" if len(classes) == 2 else "some"
        raise ThresholdError(
            f"A threshold by class must name {some} of {listed(classes, 20)}, once each."
        )
    return {labels[name]: _level(level) for name, level in zip(names, given.values(), strict=True)}


def parse_threshold(texts: Sequence[str]) -> Threshold | None:
    """Read the values of a repeated flag or query parameter: ``0.9``, or ``CLASS=0.9`` for each."""
    parts = [text.rpartition("=") for text in texts]
    named = [name for name, equals, _ in parts if equals]
    try:
        levels = [float(level) for _, _, level in parts]
    except ValueError:
        raise ThresholdError("A threshold is a number such as 0.9, or CLASS=0.9.") from None
    if not named:
        return levels[-1] if levels else None
    if len(set(named)) < len(parts):
        raise ThresholdError("Give either one threshold, or CLASS=NUMBER once for each class.")
    return dict(zip(named, levels, strict=True))


def _level(level: object) -> float:
    if not isinstance(level, Real) or not 0 <= float(level) <= 1:
        raise ThresholdError(f"The threshold must be from 0 to 1, not {level}.")
    # As estimates are, so that a threshold computed as 1 - 0.3 is the threshold 0.7.
    return round(float(level), DECIMALS)
