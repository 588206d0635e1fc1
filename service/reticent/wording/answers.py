"""Warnings about one patient's answer, and the phrases that the page and the card share."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from reticent.text import counted


class PatientWarning(NamedTuple):
    code: str
    words: str
    feature: str | None = None
    """The subject of ``words``. The page puts the feature's label in its place."""
    features: Sequence[str] = ()
    """Listed after ``words``, and likewise by their labels on the page."""

    @property
    def message(self) -> str:
        said = self.words if self.feature is None else f"{self.feature} {self.words}"
        return f"{said}: {', '.join(self.features)}" if self.features else said


NOT_LOW_RISK = "This does not mean low risk."
NOT_DONE = "not done"
TESTS_SHOWN = 3
DOUBTS = frozenset({"threshold_refuted", "class_rarely_called", "competing_likely"})


def imputed(feature: str) -> PatientWarning:
    return PatientWarning("imputed", "is missing and was imputed", feature)


def not_done(feature: str) -> PatientWarning:
    return PatientWarning("not_done", f'is blank, which counted as "{NOT_DONE}"', feature)


def maybe_done(feature: str) -> PatientWarning:
    words = f'has no usable result, so the risk is an average over "done" and "{NOT_DONE}"'
    return PatientWarning("maybe_done", words, feature)


def required_missing(feature: str) -> PatientWarning:
    return PatientWarning("required_missing", "is required and missing", feature)


def most_unusual(feature: str, *, unseen: bool = False) -> PatientWarning:
    words = "is the feature least like the training patients"
    if unseen:
        words = "has a category that the model does not know"
    return PatientWarning("most_unusual", words, feature)


def too_many_missing(names: Sequence[str], most: int) -> PatientWarning:
    words = f"too many features are missing ({len(names)}; at most {most})"
    return PatientWarning("too_many_missing", words, None, names)


def too_little_known(names: Sequence[str]) -> PatientWarning:
    words = "the known values say too little about the risk without"
    return PatientWarning("too_little_known", words, None, names)


def competing_likely(name: str) -> PatientWarning:
    words = f"this answer does not mean staying well: {name} is likelier than having neither event"
    return PatientWarning("competing_likely", words)


def span_of(years: float) -> str:
    """Return "4 years", or "6 months" or "30 days" for less than one."""
    for unit, count, slack in (("month", 12 * years, 0.01), ("day", 365.25 * years, 0.06)):
        if years < 1 and round(count) and abs(count - round(count)) < slack:
            return counted(round(count), unit)
    return counted(years, "year")


def percent(chance: float) -> str:
    """Never 0% or 100%, which would read as certain."""
    return "under 1%" if chance < 0.01 else "over 99%" if chance > 0.99 else f"{chance:.0%}"


def percent_between(chance: float, cutoffs: tuple[float, float]) -> str:
    """With a decimal where a risk between the cut-offs would otherwise seem to be on one."""
    low, high = cutoffs
    if not low < chance < high or percent(chance) not in map(percent, cutoffs):
        return percent(chance)
    inward = math.floor if high - chance < chance - low else math.ceil
    return f"{inward(1000 * chance) / 10:.1f}%"


def rounded_down(estimate: float) -> str:
    """No estimate may read as higher than it is, or as certainty."""
    thousandths = math.floor(round(1000 * estimate, 6))
    return f"{thousandths / 1000:g}" if thousandths < 1000 else "over 0.999"


def zone_name(*, positive: bool) -> str:
    """A study's own words, such as "likely to progress", are untrue of a rule-in risk of 15%."""
    return "Higher risk" if positive else "Lower risk"


def no_test_settles(labels: Sequence[str]) -> str:
    names = "; ".join(labels)
    return f"No one missing value is likely to settle this. Those that matter most: {names}."
