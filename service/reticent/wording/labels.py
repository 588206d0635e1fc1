"""A model's words for its classes, in warnings that quote the labels of its table.

Training stores its warnings as text, for a reader who knows that table.
"""

import re
from dataclasses import replace

from reticent.advice import QUOTED
from reticent.errors import quoted
from reticent.schemas.notices import Notice
from reticent.wording.facts import Facts

# Whatever these quote is a class. Any other warning may quote a column of the same name.
_ABOUT_CLASSES = (
    "class_never_called",
    "class_rarely_called",
    "equation_reversed",
    "few_to_recalibrate",
    "group_failed",
    "group_too_small",
    "groups_checked",
    "not_certified",
    "not_validated_at_site",
    "positive_guessed",
    "threshold_missed",
    "threshold_refuted",
)


def in_words(message: str, facts: Facts) -> str:
    """Replace each quoted label, if the study has words for its classes."""
    if not facts.statements:
        return message
    labels = {quoted(label): label for label in facts.names.classes}

    def words(quote: re.Match[str]) -> str:
        if (label := labels.get(quote[0])) is None:
            return quote[0]
        before, after = message[: quote.start()], message[quote.end() :]
        is_answer = before.endswith("called ") or after.startswith(" answer")
        return f'"{(facts.names.answers if is_answer else facts.names.classes)[label]}"'

    return QUOTED.sub(words, message)


def reworded(notice: Notice, facts: Facts) -> Notice:
    if notice.code not in _ABOUT_CLASSES:
        return notice
    return replace(notice, message=in_words(notice.message, facts))
