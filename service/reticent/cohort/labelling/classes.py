"""The two classes of a cohort, and which of them is the positive one."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from reticent.arrays import Bools, Ints
from reticent.cohort.columns.spellings import usual_spellings
from reticent.errors import DataError, quoted
from reticent.schemas.notices import Notice
from reticent.schemas.predictions import UNPREDICTABLE
from reticent.tables.numbers import readings
from reticent.text import counted, fold_value
from reticent.wording.notices import table_notices

LEAST_PATIENTS_PER_CLASS = 10

_MOST_CLASSES_NAMED = 12
_POSITIVE_WORDS = re.compile(
    r"true|t|yes|y|\+|(?:tested_)?positive|pos|present|case|event|converter|converted|cmci|pmci|ad"
    "|dementia|demented|impaired|malignant|abnormal|disease|sick|dead|died|deceased"
)
_NEGATIVE_WORDS = re.compile(
    "false|f|no|n|-|(?:tested_)?negative|neg|absent|control|none|stable|smci|benign|normal"
    "|healthy|alive|survived"
)
_GOOD_STATES = re.compile("well|survivors?|surviving|cured|recovered|(?:in )?remission")


def read_outcome(
    name: str,
    texts: Sequence[str],
    patients: Ints,
    positive: str | None,
    meanings: Mapping[str, str],
    least: int = LEAST_PATIENTS_PER_CLASS,
) -> tuple[tuple[str, str], Bools, list[Notice]]:
    """Return the negative and the positive class, and who is positive.

    ``meanings`` are the labels of the outcome's codes, where a file or a dictionary has them.
    """
    spellings = usual_spellings(texts)
    folded = {text: fold_value(text) for text in set(texts)}
    keys = np.array([folded[text] for text in texts], dtype=object)
    if UNPREDICTABLE in spellings:
        raise DataError(
            f"Column {quoted(name)} has the class {UNPREDICTABLE!r}, which is the word for giving "
            "no answer. Rename that class."
        )
    if len(spellings) > _MOST_CLASSES_NAMED:
        raise DataError(
            f"Column {quoted(name)} must have two classes, but has {len(spellings)} different "
            "values. Is it the outcome?"
        )
    counts = {key: len(np.unique(patients[keys == key])) for key in sorted(spellings)}
    summary = ", ".join(
        f"{quoted(spellings[key])} ({counted(count, 'patient')})" for key, count in counts.items()
    )
    if len(counts) != 2:
        raise DataError(
            f"Column {quoted(name)} must have two classes, but has {len(counts)}: {summary}."
        )
    if min(counts.values()) < least:
        raise DataError(
            f"Each class needs at least {least} patients, but column {quoted(name)} has {summary}."
        )
    notices = []
    chosen = _named_positive(list(counts), positive, meanings)
    if chosen is None:
        chosen = min(reversed(counts), key=counts.__getitem__)
        notices.append(table_notices.positive_guessed(spellings[chosen]))
    if chosen not in counts:
        raise DataError(
            f"The positive class {quoted(positive or '')} is not in column {quoted(name)}, "
            f"which has {summary}."
        )
    (other,) = counts.keys() - {chosen}
    return (spellings[other], spellings[chosen]), keys == chosen, notices


def _named_positive(
    keys: list[str], positive: str | None, meanings: Mapping[str, str]
) -> str | None:
    """A class may go by its code or its label, whichever the table holds."""
    labels = {fold_value(code): fold_value(label) for code, label in meanings.items()}
    by_label = {labels.get(key, key): key for key in keys}
    if positive is not None:
        given = fold_value(positive)
        return given if given in keys else by_label.get(labels.get(given, given), given)
    if len(by_label) < 2:
        return evident_positive(*keys)
    evident = evident_positive(*by_label)
    # Labels that say nothing leave it to codes of 0 and 1, as they would be read without labels.
    one = by_label.get(labels.get("1", "")) if labels.keys() == {"0", "1"} else None
    return one if evident is None else by_label[evident]


def evident_positive(first: str, second: str) -> str | None:
    """The larger of two numbers, or the one of two words that commonly names the event."""
    if all("." in readings(key) for key in (first, second)):
        return max(first, second, key=lambda key: readings(key)["."])
    for one, other in ((first, second), (second, first)):
        if _POSITIVE_WORDS.fullmatch(one) and _NEGATIVE_WORDS.fullmatch(other):
            return one
        # "not ckd" beside "ckd". But beside "not healthy", it is no event to be healthy.
        if re.fullmatch(
            rf"(?:not?|non|without)[-_ ]?{re.escape(one)}|{re.escape(one)}[-_ ]?free", other
        ):
            return other if _NEGATIVE_WORDS.fullmatch(one) or _GOOD_STATES.fullmatch(one) else one
    return None


def negative_name(event: str, censoring: Sequence[str], *, competes: bool) -> str:
    """Name the class without the event: by the table's own word, if that is true of them all."""
    if len(censoring) == 1:
        word = fold_value(censoring[0])
        untrue = competes and word in ("alive", "survived")
        if readings(word) or (_NEGATIVE_WORDS.fullmatch(word) and not untrue):
            return censoring[0]
    return f"not {event}"
