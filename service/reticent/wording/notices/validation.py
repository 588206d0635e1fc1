"""Plain words about what validation found, for training's output and for each answer."""

import math
from collections.abc import Mapping, Sequence

from reticent.errors import quoted
from reticent.schemas.notices import Notice
from reticent.schemas.validation import AnswerCounts
from reticent.text import counted
from reticent.wording.notices import coded, noted
from reticent.wording.notices.patients import PatientWarning

_FEW_ANSWERS = 10
HARDLY_CALLED = ("class_never_called", "class_rarely_called")
_GRAVEST_FIRST = ("threshold_refuted", *HARDLY_CALLED, "threshold_missed")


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
    label: str, answers: AnswerCounts, threshold: float, *, proved: bool, weighted: bool
) -> PatientWarning | None:
    """Return the warning that an answer of this class must carry, if any."""
    if answers.refutes(threshold):
        return PatientWarning("threshold_refuted", _refutation(label, answers, threshold, weighted))
    if (answers.answered < _FEW_ANSWERS or answers.accuracy is None) and not proved:
        return PatientWarning(
            "class_rarely_called",
            f"Validation gave too few {label} answers at threshold {threshold:g} "
            f"({answers.answered}) to check how often they are right.",
        )
    return None


def withheld(label: str, answers: AnswerCounts, lowest: float, *, weighted: bool) -> PatientWarning:
    """``answers`` are validation's at the ``lowest`` threshold that it refuted."""
    return PatientWarning(
        "threshold_refuted",
        f"{_refutation(quoted(label), answers, lowest, weighted)} So that class is withheld there "
        "and above, where the risk overstates its chance.",
    )


def hardly_called(label: str, threshold: float, answers: int) -> Notice:
    how = f"only {counted(answers, 'time')}" if answers else "for nobody"
    never = "almost never" if answers else "never"
    return Notice(
        "class_rarely_called" if answers else "class_never_called",
        f"The model {never} answers {label} at threshold {threshold:g}: "
        f"in validation it did so {how}. A low count of {label} here does not mean that few "
        "patients will be, so look at the risks.",
    )


def hardly_called_among(by_class: Mapping[str, Notice]) -> Notice:
    """One warning in place of those of several classes."""
    return Notice(
        min((notice.code for notice in by_class.values()), key=_GRAVEST_FIRST.index),
        f"In validation at this threshold, the model seldom or never answered "
        f"{', '.join(by_class)}. Few answers of a class do not mean that few patients have it, so "
        "look at the possible classes.",
    )


def shortfall(
    label: str, answers: AnswerCounts, threshold: float, *, weighted: bool
) -> Notice | None:
    """Say how a class's answers in validation were not what the threshold suggests."""
    if answers.refutes(threshold):
        said = _refutation(quoted(label), answers, threshold, weighted)
        return Notice("threshold_refuted", f"{said} These answers carry a warning.")
    if not answers.answered:
        return Notice(
            "class_never_called",
            f"The model never confidently called {quoted(label)} at threshold {threshold:g}, so "
            "an 'unpredictable' patient may well be of that class.",
        )
    if answers.answered < _FEW_ANSWERS:
        return Notice(
            "class_rarely_called",
            f"The model called {quoted(label)} fewer than {_FEW_ANSWERS} times at threshold "
            f"{threshold:g}, too few to check how often it is right.",
        )
    if answers.accuracy is not None and answers.accuracy < threshold:
        return Notice(
            "threshold_missed",
            f"In validation, {quoted(label)} answers were right {_record(answers, weighted)}. "
            f"That is under the threshold {threshold:g}, but could be chance.",
        )
    return None


def as_one_warning(shortfalls: Sequence[Notice], flags: str | None) -> Notice:
    """Join the classes' shortfalls under the gravest one's code, and name ``flags`` to try."""
    ordered = sorted(shortfalls, key=lambda notice: _GRAVEST_FIRST.index(notice.code))
    sentences = [notice.message for notice in ordered]
    if flags and any(notice.code != "threshold_missed" for notice in ordered):
        sentences.append(f"For a rule-out and a rule-in zone, train with {flags}.")
    return Notice(ordered[0].code, " ".join(sentences))


@coded
def group_failed(sentence: str) -> str:
    return sentence


@noted
def groups_checked(sentences: Sequence[str]) -> str:
    return " ".join(sentences)


def _refutation(label: str, answers: AnswerCounts, threshold: float, weighted: bool) -> str:
    return (
        f"In validation, {label} answers at threshold {threshold:g} were right "
        f"{_record(answers, weighted)}, which is less often than the threshold says."
    )


def _record(answers: AnswerCounts, weighted: bool) -> str:
    if weighted:  # the answers are counted, but how many were right is not
        given = counted(answers.answered, "answer")
        return f"an estimated {answers.accuracy:.1%} of the time ({given})"
    times = "time" if answers.correct == 1 else "times"
    return f"{answers.correct} {times} in {answers.answered} ({answers.accuracy:.1%})"
