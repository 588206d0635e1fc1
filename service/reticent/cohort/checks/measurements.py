"""Numbers that are no measurements: codes for missing, zeros for missing, a second unit."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from reticent.arrays import Bools, Floats, Ints
from reticent.cohort.columns import names
from reticent.cohort.columns.spellings import not_recorded
from reticent.metrics.ranking import separation
from reticent.schemas.features import Column
from reticent.schemas.notices import Notice
from reticent.text import as_text
from reticent.wording.notices import doubts

_USUAL_CODE = re.compile(r"-?(?:9*[6-9]|77+|88+|111+|222+|333+|444+|555+|666+)(?:\.9+)?|-\d")
_PLAIN_CODE = re.compile(r"(?:-9+|999+)(?:\.9+)?")
_MOST_CODES = 4
_SCALE = 10
"""With fewer different values, a column is not taken for a measured quantity."""
_NEAREST_UNIT, _BEYOND_ANY_UNIT = 1.8, 2000
_EXPLAINS = 0.75  # an AUC that a laboratory's choice of unit does not reach


def clear_codes(column: Column, values: Floats, labels: Mapping[str, str]) -> list[float]:
    """The values that can only be codes for missing. ``labels`` are the file's, by code."""
    levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    coded, unknown = _undeclared_codes(column, levels, counts), not_recorded(labels.values())
    rest = levels[~coded]
    clear = []
    for place in np.flatnonzero(coded | bool(unknown)):
        level, count, odd = float(levels[place]), counts[place], coded[place]
        text = as_text(level)
        far = odd and np.abs(rest - level).min() > np.ptp(rest)
        impossible = odd and level < 0 <= rest.min()
        plain = _PLAIN_CODE.fullmatch(text) and (far or impossible)
        if plain or (far and count == 1) or labels.get(text) in unknown:
            clear.append(level)
    return clear


def doubtful_numbers(
    columns: Sequence[Column], values: Floats, classes: Sequence[Bools]
) -> list[Notice]:
    """``classes`` says who is of each class, since that may explain two groups of values."""
    found = []
    sexes = values.T[[names.is_sex(column.name) for column in columns]]
    causes = [cells == np.nanmax(cells, initial=0) for cells in sexes]
    causes += classes
    for column, cells in zip(columns, values.T, strict=True):
        if column.type != "numeric":
            continue
        levels, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
        if (coded := _undeclared_codes(column, levels, counts)).any():
            codes, count = levels[coded].tolist(), int(counts[coded].sum())
            shared = int(np.isin(values, codes).sum()) > count
            found.append(doubts.looks_like_missing_code(column.name, codes, count, shared=shared))
        levels, counts = levels[~coded], counts[~coded]
        if share_of_false_zeros(column, cells):
            found.append(doubts.zeros_for_missing(column.name, int(counts[0]), levels[1]))
        if (column.min is None or column.max is None) and (apart := _two_groups(levels, counts)):
            top_of_lower, fewer, factor = apart
            generations = names.is_age(column.name) and factor < 8  # and not months, which is 12
            explained = any(_goes_with(cells, top_of_lower, cause) for cause in causes)
            if factor < _BEYOND_ANY_UNIT and not (generations or explained):
                found.append(doubts.second_unit(column.name, fewer, factor))
    return found


def share_of_false_zeros(column: Column, values: Floats) -> float:
    """The share of the values that are zeros which seem to stand for gaps."""
    if column.type != "numeric" or column.min is not None or not (values == 0).any():
        return 0.0
    if len(np.unique(values[values < 0][:100])) > 4 * _MOST_CODES:  # so zero is not the lowest
        return 0.0
    levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    real = ~_undeclared_codes(column, levels, counts)
    if not _zeros_are_gaps(column.name, levels[real], counts[real]):
        return 0.0
    return float(counts[real][0] / counts.sum())


def _undeclared_codes(column: Column, levels: Floats, counts: Ints) -> Bools:
    """A limit in the study says that the values at that end are real."""
    coded = _codes(levels, counts)
    if coded.any():
        upper = levels > levels[~coded].max()
        coded &= np.where(upper, column.max is None, column.min is None)
    return coded


def _codes(levels: Floats, counts: Ints) -> Bools:
    """Which of the sorted values stand at either end, far from the rest, and look like codes."""
    coded = np.zeros(len(levels), dtype=bool)
    for _ in range(2):  # a code at one end hides one at the other
        for order in (slice(None), slice(None, None, -1)):
            places = np.flatnonzero(~coded)[order]
            sizes = range(min(_MOST_CODES, len(places) - 2), 0, -1)
            left = levels[places], counts[places]
            size = next((n for n in sizes if _are_codes(*left, n)), 0)
            coded[places[:size]] = True
        if not coded.any():
            break
    return coded


def _are_codes(levels: Floats, counts: Ints, size: int) -> bool:
    """Of the first ``size`` values."""
    outer, rest, uses = levels[:size], levels[size:], int(counts[:size].sum())
    gap, span = abs(rest[0] - outer[-1]), abs(rest[-1] - rest[0])
    measured = len(rest) >= _SCALE
    if not outer.all():
        return False  # zeros have a check of their own
    if gap <= 1 and outer.min() > 0:
        return False  # such as a saturation of 98 or 99
    if uses > counts.sum() / 2 and (gap <= span or np.abs(outer).max() < 10):
        return False
    if not all(_USUAL_CODE.fullmatch(as_text(value)) for value in outer.tolist()):
        whole = size == 1 and outer[0].is_integer()
        return bool(whole and uses > 1 and gap > span * (1.5 if measured else 10))
    if outer.max() < 0 <= rest.min():
        # A change in score may thin out through 0 and -1. A count is at its fullest near 0.
        tail = gap <= 1 and counts[size - 1 : size + 1].max() < counts[size + 1 : size + 4].max()
        apart = (measured and not tail) or (gap > 1 and not (rest % 1).any())
        return bool(apart and (uses > 1 or gap > span / 2))
    if np.abs(outer).min() < 10:  # 9 beside 0 and 1, but not the tail of a count
        if uses < 2 or np.abs(outer).max() < 8 or 0 < outer.max() < rest.min():
            return False
        if gap >= max(3, span):
            return bool(measured or counts[size] > 2)
        # A rating from 1 to 5 ends abruptly, with many rows at its last level.
        rating = span == len(rest) - 1 and counts[size] >= max(5, counts.sum() / 20)
        return bool(rating and outer[0] == 9 and size <= 2 and gap + size >= 4)
    # Many rows at exactly 99 are odd even near the rest, if the values next to it are rare.
    crowded = uses >= max(3, 3 * counts[size : size + 3].max()) and gap > span / 8
    return bool(crowded or gap > span * (0.5 if uses > 1 else 2))


def _zeros_are_gaps(name: str, levels: Floats, counts: Ints) -> bool:
    """A dose has real zeros below a gap too, but is often zero and begins abruptly."""
    if len(levels) <= _SCALE or levels[0] != 0:
        return False
    if levels[1] < 5 * np.median(np.diff(levels[1 : _SCALE + 1])):
        return False
    others, share = np.repeat(levels[1:], counts[1:]), counts[0] / counts.sum()
    low, median = levels[1], np.median(others)
    if names.is_never_zero(name):
        return bool(low >= 0.05 * median and share < 0.6)
    thin_tail = np.mean(others < low + (median - low) / 3) < 0.1
    usual = share < 0.25 and thin_tail and not names.is_often_zero(name)
    return bool(usual and low >= (0.25 if counts[0] > 1 else 0.5) * median)


def _goes_with(values: Floats, top_of_lower: float, labels: Bools) -> bool:
    """A marker can be a hundred times higher in the ill, and a hormone in one sex."""
    filled = ~np.isnan(values)
    upper = (values[filled] > top_of_lower).astype(np.float64)
    return separation(upper, labels[filled]) >= _EXPLAINS


def _two_groups(levels: Floats, counts: Ints) -> tuple[float, int, float] | None:
    """Find two groups that are further apart, on a log scale, than either is wide.

    Return the top of the lower, the size of the smaller, and the factor between them.
    """
    if len(levels) < 2 * _SCALE or levels[0] < 0:
        return None
    levels, counts = levels[levels > 0], counts[levels > 0]
    if (gaps := np.diff(np.log(levels))).max() < np.log(_NEAREST_UNIT):
        return None
    logs = np.log(np.repeat(levels, counts))
    for gap, few in ((int(gaps[2:-2].argmax()) + 2, False), (int(gaps.argmax()), True)):
        low, high = np.split(logs, [counts[: gap + 1].sum()])
        width = max(float(np.subtract(*np.percentile(group, [90, 10]))) for group in (low, high))
        fewer = min(len(low), len(high))
        # Under three values, or 1% of the rows, are a tail of outliers unless they are very far.
        near = gaps[gap] >= max(np.log(_NEAREST_UNIT), width) and fewer >= len(logs) / 100
        if (near and not few) or gaps[gap] >= max(np.log(10), 4 * width):
            return float(levels[gap]), fewer, float(np.exp(np.median(high) - np.median(low)))
    return None
