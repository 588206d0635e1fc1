"""Plain words about what validation found, for training's output and for each answer."""

import math
from collections.abc import Sequence

from reticent.errors import quoted
from reticent.messages.answers import PatientWarning
from reticent.schemas.notices import Notice
from reticent.schemas.validation import AnswerCounts, Figures
from reticent.text import counted

_FEW_ANSWERS = 10


def out_of_reach(threshold: float, highest: float, *, certified: bool = False) -> Notice | None:
    if threshold <= highest and (highest or not certified):
        return None
    floor = math.floor(highest * 1000) / 1000
    best = f"the highest estimate that this model's calibration patients allow is {floor:.3f}"
    if certified:
        best = f"the highest that is certified is {highest:g}" if highest else "none is certified"
    message = f"No patient can reach the threshold {threshold:g}: {best}."
    return Notice("threshold_out_of_reach", message)


def doubt_about(
    label: str, answers: AnswerCounts, threshold: float, *, proved: bool
) -> PatientWarning | None:
    """Return the warning that an answer of this class must carry, if any."""
    if _refuted(answers, threshold):
        return PatientWarning(
            "threshold_refuted",
            f"In validation, {label} answers at threshold {threshold:g} were right "
            f"{_record(answers)}, which is less often than the threshold says.",
        )
    if (answers.answered < _FEW_ANSWERS or answers.accuracy is None) and not proved:
        return PatientWarning(
            "class_rarely_called",
            f"Validation gave too few {label} answers at threshold {threshold:g} "
            f"({answers.answered}) to check how often they are right.",
        )
    return None


def hardly_called(label: str, threshold: float, answers: int) -> Notice:
    how = f"only {counted(answers, 'time')}" if answers else "for nobody"
    return Notice(
        "class_rarely_called" if answers else "class_never_called",
        f"The model {'almost ' * bool(answers)}never answers {label} at threshold {threshold:g}: "
        f"in validation it did so {how}. A low count of {label} here does not mean that few "
        "patients will be, so look at the risks.",
    )


def review(validation: Sequence[Figures], highest: float, flags: str | None) -> list[Notice]:
    """Warn wherever the figures are not what a user would assume, and name ``flags`` to try."""
    notices = []
    for label in validation[0].classes:
        counts = {figures.thresholds[label]: figures.classes[label] for figures in validation}
        notices += _shortfalls(label, counts) + _silences(label, counts, flags)
    beyond = [out_of_reach(min(figures.thresholds.values()), highest) for figures in validation]
    return notices + list(filter(None, beyond))[:1]


def _shortfalls(label: str, counts: dict[float, AnswerCounts]) -> list[Notice]:
    notices = []
    for threshold, answers in counts.items():
        if answers.accuracy is None or answers.accuracy >= threshold:
            continue
        code, verdict = (
            ("threshold_refuted", "Chance does not explain that, so these answers carry a warning.")
            if _refuted(answers, threshold)
            else ("threshold_missed", "With this many answers, that could be chance.")
        )
        message = (
            f"The rule falls short of the threshold {threshold:g}: its {quoted(label)} answers "
            f"were right {_record(answers)}. {verdict}"
        )
        notices.append(Notice(code, message))
    return notices


def _silences(label: str, counts: dict[float, AnswerCounts], flags: str | None) -> list[Notice]:
    remedy = f" For a rule-out and a rule-in zone, train with {flags}." if flags else ""
    never = [threshold for threshold, answers in counts.items() if not answers.answered]
    rarely = [t for t, answers in counts.items() if 0 < answers.answered < _FEW_ANSWERS]
    notices = []
    if never:
        message = (
            f"The model never confidently called {quoted(label)} at threshold {_either(never)}. "
            f"There, an 'unpredictable' patient may well be of that class.{remedy}"
        )
        notices.append(Notice("class_never_called", message))
    if rarely:
        message = (
            f"The model called {quoted(label)} fewer than {_FEW_ANSWERS} times at threshold "
            f"{_either(rarely)}, too few to check how often it is right.{'' if never else remedy}"
        )
        notices.append(Notice("class_rarely_called", message))
    return notices


def _refuted(answers: AnswerCounts, threshold: float) -> bool:
    return answers.high is not None and answers.high < threshold


def _record(answers: AnswerCounts) -> str:
    times = "time" if answers.correct == 1 else "times"
    return f"{answers.correct} {times} in {answers.answered} ({answers.accuracy:.1%})"


def _either(thresholds: Sequence[float]) -> str:
    return " or ".join(f"{threshold:g}" for threshold in thresholds)
