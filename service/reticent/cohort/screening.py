"""Warnings about columns that would flatter a model: ids, leaks of the outcome, copied rows."""

from collections.abc import Sequence

import numpy as np

from reticent.arrays import Bools, Floats
from reticent.cohort.cohort import Cohort
from reticent.cohort.ids import is_id_name
from reticent.cohort.measurements import doubtful_numbers
from reticent.messages import reading
from reticent.metrics.ranking import auc
from reticent.schemas.features import Column
from reticent.schemas.notices import Notice

# The best single measurements in real diagnosis reach an AUC of about 0.97; a yes/no column
# that good is a copy of the outcome with a few slips.
_LEAK_AUC = 0.99
_LEAK_AUC_OF_GROUPS = 0.95
_ENOUGH_ROWS = 30


def screen(cohort: Cohort) -> list[Notice]:
    """Look for trouble in a cohort. Nothing is changed, so nothing here reaches a model."""
    notices = screen_values(cohort.columns, cohort.values)
    for column, values in zip(cohort.columns, cohort.values.T, strict=True):
        if how := _leak(column, values[cohort.known], cohort.labels[cohort.known]):
            notices.append(reading.looks_like_leak(column.name, how))
    return notices + _copied_rows(cohort)


def screen_values(columns: Sequence[Column], values: Floats) -> list[Notice]:
    """The part of ``screen`` that needs no outcome."""
    notices = []
    for column, own in zip(columns, values.T, strict=True):
        known = own[~np.isnan(own)]
        if len(np.unique(known)) < 2:
            notices.append(reading.constant_column(column.name))
        elif column.type == "numeric" and _looks_like_id(column.name, known):
            notices.append(reading.looks_like_id(column.name))
    ids = {notice.column for notice in notices}
    return notices + [n for n in doubtful_numbers(columns, values) if n.column not in ids]


def _looks_like_id(name: str, values: Floats) -> bool:
    if (values != np.floor(values)).any():
        return False
    distinct = len(np.unique(values))
    if is_id_name(name) and distinct >= max(20, len(values) / 20):
        return True
    if distinct < _ENOUGH_ROWS or distinct < 0.9 * len(values):
        return False
    # Platelets per microlitre all differ too, but are neither in order nor evenly spread.
    low, lower, upper, high = np.percentile(values, [0, 25, 75, 100])
    evenly = abs((upper - lower) / (high - low) - 0.5) < 0.08
    return bool((values[1:] >= values[:-1]).all() or (evenly and distinct >= 0.98 * len(values)))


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
    values = np.nan_to_num(cohort.values, nan=np.inf) + 0.0  # or -0.0 would have other bytes
    contents = [row.tobytes() for row in values]
    rows = len(set(contents))
    copies = len(set(zip(contents, cohort.patients.tolist(), strict=True))) - rows
    if copies < 0.05 * len(values):
        return []
    levels = [len(np.unique(column)) for column in values.T]
    if max(levels) < _ENOUGH_ROWS or np.log(levels).sum() < 2 * np.log(rows):
        return []
    return [reading.copied_rows(copies)]
