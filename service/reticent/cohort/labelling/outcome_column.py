"""From a column of labels to classes: two, several, or one against the rest."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from reticent import arrays
from reticent.cohort.checks.screening import FEW_PATIENTS
from reticent.cohort.columns.spellings import usual_spellings
from reticent.cohort.labelling.class_doubts import (
    as_number,
    class_doubts,
    may_mean,
    why_a_measurement,
)
from reticent.cohort.labelling.classes import evident_positive
from reticent.cohort.labelling.labelling import Labelled
from reticent.errors import DataError, listed, quoted
from reticent.outcomes.classes import MOST_CLASSES
from reticent.schemas.notices import Notice
from reticent.schemas.predictions import UNPREDICTABLE
from reticent.study.schema import Study
from reticent.text import counted, fold_value
from reticent.wording.notices import table_notices
from reticent.wording.notices.doubts import flag

_MOST_LABELS = 200  # for one class against the rest
_FREE_TEXT = 0.2  # of the patients, with a label that hardly anyone shares


class Labels(NamedTuple):
    classes: tuple[str, ...]
    """Of two, the second is positive."""
    labels: arrays.Labels
    notices: list[Notice]
    merged: tuple[tuple[str, str], ...] = ()
    """The table's other labels, each with the class that it counts as."""


class _Column:
    """An outcome's labels after merging. A *key* is a label as it is compared."""

    def __init__(self, rows: Labelled, study: Study, meanings: Mapping[str, str]) -> None:
        self.name = rows.outcome_columns[0]
        self.meanings = {fold_value(code): label for code, label in meanings.items()}
        self.cells = usual_spellings(rows.outcomes)
        self.merged = self._merged(study.merge)
        joins = {fold_value(old): new for old, new in self.merged.items()}
        label = {text: joins.get(fold_value(text), text) for text in set(rows.outcomes)}
        self.spellings = usual_spellings(label[text] for text in rows.outcomes)
        key = {text: fold_value(new) for text, new in label.items()}
        self.keys = [key[text] for text in rows.outcomes]
        members = defaultdict(set)
        for each, patient in zip(self.keys, rows.patients.tolist(), strict=True):
            members[each].add(patient)
        self.counts = {each: len(members[each]) for each in sorted(members)}
        self.cell_of = {each: text for text, each in sorted(key.items())}

    def _merged(self, stated: Mapping[str, str]) -> dict[str, str]:
        """Several classes go by their value labels, and their codes become other names for them."""
        words = self.meanings if len(self.cells) > 2 else {}
        joins = {}
        for old, new in stated.items():
            joined = words.get(fold_value(new), new)
            joins[words.get(fold_value(old), old)] = self.cells.get(fold_value(joined), joined)
        by_key = {fold_value(old): new for old, new in joins.items()}
        return joins | {code: by_key.get(fold_value(word), word) for code, word in words.items()}

    @property
    def patients(self) -> dict[str, int]:
        return {self.spellings[key]: count for key, count in self.counts.items()}

    @property
    def summary(self) -> str:
        found = [f"{quoted(label)} ({counted(n, 'patient')})" for label, n in self.patients.items()]
        more = f" and {len(found) - MOST_CLASSES} more" if len(found) > MOST_CLASSES else ""
        return ", ".join(found[:MOST_CLASSES]) + more

    def meaning(self, key: str) -> str:
        return fold_value(self.meanings.get(key, key))

    def key_of(self, given: str) -> str:
        """A class may go by its code or its label, whichever the table holds."""
        key = fold_value(given)
        by_meaning = {self.meaning(each): each for each in self.counts}
        return key if key in self.counts else by_meaning.get(self.meaning(key), key)

    def ways_on(self, key: str, others: Sequence[str]) -> str:
        """Say how to merge a label with the one that it resembles, or how to leave it out."""
        like = next((self.spellings[other] for other in others if may_mean(key, other)), "CLASS")
        return (
            f"Count {quoted(self.spellings[key])} as another class with "
            f"{flag('merge', f'{self.spellings[key]}={like}')}, or leave its rows out with "
            f"{flag('missing', f'{self.name}={self.cell_of[key]}')}."
        )

    def labels(self, keys: Sequence[str], notices: list[Notice]) -> Labels:
        places = {key: place for place, key in enumerate(keys)}
        labels = np.array([places[key] for key in self.keys], dtype=np.intp)
        classes = tuple(self.spellings[key] for key in keys)
        merged = tuple(pair for pair in self.merged.items() if fold_value(pair[1]) in places)
        return Labels(classes, labels == 1 if len(keys) == 2 else labels, notices, merged)


def read_outcome(rows: Labelled, study: Study, meanings: Mapping[str, str], least: int) -> Labels:
    """``meanings`` are the labels of the outcome's codes, where a file or a dictionary has them."""
    column = _Column(rows, study, meanings)
    _require_classes(column, one_against_rest=bool(study.positive))
    had = {*map(column.meaning, column.cells), *column.cells, *column.meanings}
    absent = [old for old in study.merge if fold_value(old) not in had]
    notices = [table_notices.nothing_to_merge(column.name, absent)] if absent else []
    positive = _stated_positive(column, study.positive) if study.positive else None
    if len(column.counts) > 2 and not study.keeps(column.name):
        shared = {label: n for label, n in column.patients.items() if n > FEW_PATIENTS}
        notices += class_doubts(
            column.name, shared, column.cell_of, rows.table.columns, ordered=bool(study.order)
        )
    if positive and len(column.counts) > 2:
        return _against_rest(column, positive, least, notices)
    _require_patients(column, least)
    if study.order:
        keys = _in_order(column, study.order)
    elif len(column.counts) == 2:
        positive = positive or _evident_positive(column)
        if positive is None and study.prevalence:  # in such a cohort the rarer class may be either
            raise DataError(
                f"Column {quoted(column.name)} has {column.summary}. Say with --positive which "
                "of them the prevalence is of."
            )
        if positive is None:
            positive = min(reversed(column.counts), key=column.counts.__getitem__)
            notices.append(table_notices.positive_guessed(column.spellings[positive]))
        keys = sorted(column.counts, key=positive.__eq__)
    else:
        keys = list(column.counts)
        if all(as_number(key) is not None for key in keys):
            keys.sort(key=lambda key: as_number(key) or 0.0)
    if len(keys) > 2 and all(as_number(key) is not None for key in keys):
        notices.append(table_notices.numbers_as_classes(column.name, keys, bool(study.order)))
    return column.labels(keys, notices)


def _require_classes(column: _Column, *, one_against_rest: bool) -> None:
    name, counts = quoted(column.name), column.counts
    if UNPREDICTABLE in counts:
        raise DataError(
            f"Column {name} has the class {UNPREDICTABLE!r}, which is the word for giving "
            "no answer. Rename that class."
        )
    if len(counts) < 2:
        raise DataError(f"Column {name} must have two classes, but has 1: {column.summary}.")
    if len(counts) > MOST_CLASSES:
        unshared = sum(count for count in counts.values() if count <= FEW_PATIENTS)
        free = len(counts) > _MOST_LABELS or unshared > _FREE_TEXT * sum(counts.values())
        if why_a_measurement(column.name, column.patients):
            way = "If it is a measurement, add a column that puts it in classes."
        elif free:
            way = "If it is free text, add a column that puts it in classes."
        elif one_against_rest:
            return
        else:
            way = "Join some with --merge OLD=NEW, or train one against the rest with --positive."
        raise DataError(
            f"Column {name} has {len(counts):,} different values, and a model can have up to "
            f"{MOST_CLASSES} classes. Is it the outcome? {way}"
        )
    barred = [label for label in column.patients if "|" in label]
    if barred and len(counts) > 2 and not one_against_rest:
        raise DataError(
            f"Column {name} has the class {quoted(barred[0])}, but '|' separates the possible "
            f"classes in a table of predictions. Rename it with "
            f"{flag('merge', f'{barred[0]}=NAME')}."
        )


def _require_patients(column: _Column, least: int) -> None:
    rarest, *others = sorted(column.counts, key=column.counts.__getitem__)
    if column.counts[rarest] >= least:
        return
    message = (
        f"Each class needs at least {least} patients, but column {quoted(column.name)} has "
        f"{column.summary}."
    )
    if len(others) > 1:
        if why := why_a_measurement(column.name, column.patients):
            message += f" It may be a measurement and no outcome, since {why}."
        message += f" {column.ways_on(rarest, others[::-1])}"
    raise DataError(message)


def _stated_positive(column: _Column, positive: str) -> str:
    if (key := column.key_of(positive)) not in column.counts:
        raise DataError(
            f"The positive class {quoted(positive)} is not in column {quoted(column.name)}, "
            f"which has {column.summary}."
        )
    return key


def _evident_positive(column: _Column) -> str | None:
    by_meaning = {column.meaning(key): key for key in column.counts}
    if len(by_meaning) < 2:
        return evident_positive(*column.counts)
    evident = evident_positive(*by_meaning)
    # Labels that say nothing leave it to codes of 0 and 1, as they would be read without labels.
    one = by_meaning.get(column.meaning("1")) if column.meanings.keys() == {"0", "1"} else None
    return one if evident is None else by_meaning[evident]


def _in_order(column: _Column, order: Sequence[str]) -> list[str]:
    keys = list(map(column.key_of, order))
    if sorted(keys) != list(column.counts):
        raise DataError(
            f"The order must name every class once. It has {listed(order, MOST_CLASSES)}, and "
            f"column {quoted(column.name)} has {column.summary}."
        )
    return keys


def _against_rest(column: _Column, positive: str, least: int, notices: list[Notice]) -> Labels:
    """A label that hardly anyone shares may be somebody's own words, so it is not remembered."""
    counts, spellings = column.counts, column.spellings
    name, rest = spellings[positive], f"not {spellings[positive]}"
    others = [key for key in counts if key not in (positive, fold_value(rest))]
    labels = np.array([key == positive for key in column.keys])
    if min(counts[positive], sum(counts.values()) - counts[positive]) < least:
        raise DataError(
            f"{quoted(name)} and the rest each need at least {least} patients, but column "
            f"{quoted(column.name)} has {column.summary}."
        )
    small = sorted((key for key in others if counts[key] < least), key=counts.__getitem__)
    strays = [key for key in small if may_mean(key, positive)]
    if not strays and len(others) - len(small) == 1 and fold_value(rest) not in counts:
        strays = small  # the column has two classes, and slips
    if strays:
        raise DataError(
            f"Column {quoted(column.name)} has {column.summary}, and "
            f"{quoted(spellings[strays[0]])} may be a slip. "
            f"{column.ways_on(strays[0], [positive, *(k for k in others if k not in small)])} If "
            f"it belongs to the rest, pass {flag('merge', f'{spellings[strays[0]]}={rest}')}."
        )
    shared = [spellings[key] for key in others if counts[key] > FEW_PATIENTS]
    notices.append(table_notices.against_the_rest(column.name, name, rest, shared))
    if rare := sum(counts[key] for key in others if counts[key] <= FEW_PATIENTS):
        notices.append(table_notices.rare_labels(column.name, rare, rest))
    merged = {
        old: name if fold_value(new) == positive else rest
        for old, new in column.merged.items()
        if fold_value(new) in counts
    }
    merged |= dict.fromkeys(shared, rest)
    return Labels((rest, name), labels, notices, tuple(merged.items()))
