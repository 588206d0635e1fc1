"""Warnings about one patient's answer."""

from collections.abc import Sequence
from typing import NamedTuple

from reticent.wording.names import NOT_DONE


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


DOUBTS = frozenset({"threshold_refuted", "class_rarely_called", "competing_likely"})


HISTORY_UNKNOWN = PatientWarning(
    "history_unknown", "no usable history was given, so the risk is from this visit alone"
)
HISTORY_IGNORED = PatientWarning(
    "history_ignored", "this model uses no history, so the earlier visits were ignored"
)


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


def history_incomplete(names: Sequence[str]) -> PatientWarning:
    words = "the risk allows for any course of what no earlier visit measured"
    return PatientWarning("history_incomplete", words, None, names)


def unusual_history(feature: str) -> PatientWarning:
    words = "has a history unlike those of the training patients"
    return PatientWarning("unusual_history", words, feature)


def too_many_missing(names: Sequence[str], most: int) -> PatientWarning:
    words = f"too many features are missing ({len(names)}; at most {most})"
    return PatientWarning("too_many_missing", words, None, names)


def too_little_known(names: Sequence[str]) -> PatientWarning:
    words = "the known values say too little about the risk without"
    return PatientWarning("too_little_known", words, None, names)


def competing_likely(name: str) -> PatientWarning:
    words = f"this answer does not mean staying well: {name} is likelier than having neither event"
    return PatientWarning("competing_likely", words)
