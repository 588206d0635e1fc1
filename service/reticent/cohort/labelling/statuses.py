"""A status on each row: whether follow-up ended with the event, a competing one or neither."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from reticent.arrays import Ints
from reticent.cohort.columns import names
from reticent.cohort.columns.spellings import is_stock_word, usual_spellings
from reticent.cohort.labelling.classes import evident_positive, negative_name
from reticent.errors import DataError, listed, quoted
from reticent.metrics.survival import CENSORED, COMPETING, EVENT, FollowUp
from reticent.schemas.notices import Notice
from reticent.study.schema import Study
from reticent.tables import Table
from reticent.text import fold_value
from reticent.wording.notices import doubts

_MOST_STATUSES = 12
_DEATH = re.compile(r"(?<!not )(?<!no )\b(?:dead|deaths?|died|deceased)\b")
_CENSORING = re.compile(
    r"\b(?:censor\w*|cens|alive|living|lost|ltfu|withdr\w+|drop\w*|moved|emigr\w+|refused"
    r"|end|ongoing|active|completed?|stable|well|free|none|no event|last contact|admin\w*)\b"
)
_PILE = 5  # events at the very last time


class Statuses(NamedTuple):
    endings: Ints
    classes: tuple[str, str]
    notices: list[Notice]


def read_statuses(
    table: Table, name: str, texts: Sequence[str], study: Study, *, training: bool
) -> Statuses:
    """Whatever is neither the event nor a competing one is censoring."""
    given = table.as_labelled(name, study.competing)
    spellings, competing = usual_spellings(texts), set(map(fold_value, given))
    has = f"column {quoted(name)} has {listed(sorted(spellings.values()))}"
    if len(spellings) > _MOST_STATUSES:
        raise DataError(
            f"Column {quoted(name)} has {len(spellings)} different values. Is it the status?"
        )
    others = sorted(spellings.keys() - competing)
    event = _event(table, name, others, study.positive)
    if event is None:
        raise DataError(f"Say with --positive which value is the event: {has}.")
    # Another site may have had no competing event, but in training that is a slip.
    for value in (event, *(given if training else ())):
        if fold_value(value) not in spellings:
            raise DataError(f"No row has the status {quoted(value)}: {has}.")
    meanings = dict.fromkeys(competing, COMPETING) | {fold_value(event): EVENT}
    endings = {text: meanings.get(fold_value(text), CENSORED) for text in set(texts)}
    censoring = [spellings[key] for key in others if key not in meanings]
    positive, rows = spellings[fold_value(event)], Counter(map(fold_value, texts))
    # A status that one or two rows have changes no risk, and may be somebody's own words.
    common = [value for value in censoring if rows[fold_value(value)] > 2]
    return Statuses(
        np.array([endings[text] for text in texts], dtype=np.intp),
        (negative_name(positive, censoring, competes=bool(competing)), positive),
        [] if study.keeps(name) else doubtful_censoring(name, common, sorted_out=bool(given)),
    )


def _event(table: Table, name: str, values: list[str], stated: str | None) -> str | None:
    """Statuses may go by their codes. Of 0 and 1, the event is 1 unless the labels say."""
    labels = table.labels_of(name)
    if stated is None and labels.keys() == {"0", "1"}:
        by_label = {fold_value(label): code for code, label in labels.items()}
        stated = by_label.get(_evident_event(list(map(fold_value, labels.values()))) or "", "1")
    return table.as_labelled(name, [stated])[0] if stated else _evident_event(values)


def _evident_event(values: list[str]) -> str | None:
    if len(values) != 2:
        return None
    events = [value for value in values if not re.fullmatch("cens(?:ored)?", value)]
    return events[0] if len(events) == 1 else evident_positive(*values)


def doubtful_censoring(name: str, values: Sequence[str], *, sorted_out: bool) -> list[Notice]:
    """Doubt a status that may be a competing event.

    If the user has ``sorted_out`` the statuses, only a word for death is doubted.
    """
    suspects = [value for value in values if _DEATH.search(names.words(value))]
    if len(values) > 1 and not sorted_out:
        unexplained = (value for value in values if not _CENSORING.search(names.words(value)))
        suspects += [value for value in unexplained if fold_value(value) != "0"]
    return [doubts.doubtful_censoring(name, values, suspects[0])] if suspects else []


def doubtful_event(
    name: str, classes: tuple[str, str], follow_up: FollowUp, study: Study
) -> list[Notice]:
    """Doubt an event that was only taken to be the 1, the yes or the larger number."""
    other, event = classes
    if study.positive or not (is_stock_word(event) or event.isdigit()):
        return []
    if names.may_flag_no_event(name):
        return [doubts.doubtful_event(name, event, other, "the column's name allows both")]
    last = follow_up.endings[follow_up.years == follow_up.years.max()] == EVENT
    if last.sum() >= _PILE and last.mean() > 0.9 and (follow_up.endings == CENSORED).any():
        why = "those with the longest follow-up all have it, as at the end of a study"
        return [doubts.doubtful_event(name, event, other, why)]
    return []
