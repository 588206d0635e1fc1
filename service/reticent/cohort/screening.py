"""Warnings about columns that would flatter a model: ids, leaks of the outcome, copied rows."""

import re

import numpy as np

from reticent.arrays import Bools, Floats
from reticent.cohort.cohort import Cohort
from reticent.messages import notice
from reticent.metrics.ranking import auc
from reticent.schemas.features import Column
from reticent.schemas.notices import Notice

_ID_WORDS = re.compile(
    r"(?:^|[^a-z])(?:id|rid|pid|ptid|mrn|nr|no|number|code|index|subject|patient|record|unnamed)"
    r"(?:[^a-z]|$)|(?:patient|subject|subj|record|case|sample)id"
)
# The best single measurements in real diagnosis reach an AUC of about 0.97; a yes/no column
# that good is a copy of the outcome with a few slips.
_LEAK_AUC = 0.99
_LEAK_AUC_OF_GROUPS = 0.95
_ENOUGH_ROWS = 30


def screen(cohort: Cohort) -> list[Notice]:
    """Look for trouble in a cohort. Nothing is changed, so nothing here reaches a model."""
    notices = []
    for column, values in zip(cohort.columns, cohort.values.T, strict=True):
        known = values[~np.isnan(values)]
        if len(np.unique(known)) < 2:
            notices.append(notice.constant_column(column.name))
        elif column.type == "numeric" and _looks_like_id(column.name, known):
            notices.append(notice.looks_like_id(column.name))
        if how := _leak(column, values[cohort.known], cohort.labels[cohort.known]):
            notices.append(notice.looks_like_leak(column.name, how))
    return notices + _copied_rows(cohort)


def _looks_like_id(name: str, values: Floats) -> bool:
    if (values != np.floor(values)).any():
        return False
    distinct = len(np.unique(values))
    words = re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()
    if _ID_WORDS.search(words) and distinct >= max(20, len(values) / 20):
        return True
    in_order = bool((values[1:] >= values[:-1]).all())
    return distinct >= _ENOUGH_ROWS and distinct >= (0.9 if in_order else 0.98) * len(values)


def _leak(column: Column, values: Floats, labels: Bools) -> str | None:
    missing = np.isnan(values)
    if _groups_give_away(missing.astype(np.float64), labels):
        return "whether it is filled in all but settles the class"
    values, labels = values[~missing], labels[~missing]
    if min(labels.sum(), (~labels).sum()) < 5:
        return None
    if column.type == "categorical" or len(np.unique(values)) == 2:
        return "its value all but settles the class" if _groups_give_away(values, labels) else None
    area = auc(values, labels) or 0.0
    if max(area, 1 - area) >= _LEAK_AUC:
        return f"it separates the classes by itself, with an AUC of {max(area, 1 - area):.3f}"
    return None


def _groups_give_away(values: Floats, labels: Bools) -> bool:
    """Whether a few groups sort the classes, or one holds most of a class and none of the other."""
    _, group, sizes = np.unique(values, return_inverse=True, return_counts=True)
    if not 1 < len(sizes) <= len(values) / 5:
        return False
    positives = np.bincount(group, weights=labels)
    if (auc((positives / sizes)[group], labels) or 0.0) >= _LEAK_AUC_OF_GROUPS:
        return True
    counts = np.array([sizes - positives, positives])
    totals = counts.sum(axis=1, keepdims=True)
    return bool(
        totals.min() >= _ENOUGH_ROWS and ((counts > totals / 2) & (counts[::-1] == 0)).any()
    )


def _copied_rows(cohort: Cohort) -> list[Notice]:
    """Identical rows under different patients, where the values are too fine for chance."""
    values = np.nan_to_num(cohort.values, nan=np.inf)
    rows = len(np.unique(values, axis=0))
    copies = len(np.unique(np.column_stack([values, cohort.patients]), axis=0)) - rows
    possible = sum(np.log(len(np.unique(column))) for column in values.T)
    finest = max(len(np.unique(column)) for column in values.T)
    if copies < 0.05 * len(values) or finest < _ENOUGH_ROWS or possible < 2 * np.log(rows):
        return []
    return [notice.copied_rows(copies)]
