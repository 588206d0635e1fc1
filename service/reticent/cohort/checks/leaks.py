"""What would flatter a model: features that were recorded after the outcome, and copied rows."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from reticent.arrays import Bools, Floats, Ints
from reticent.cohort.columns import names
from reticent.metrics.ranking import auc, separation
from reticent.metrics.survival import CENSORED, EVENT, FollowUp
from reticent.schemas.features import Column
from reticent.schemas.notices import Notice
from reticent.wording.notices import doubts

# The best single measurements in real diagnosis reach an AUC of about 0.99, and the best yes-or-no
# tests about 0.96. A name such as final_dx is evidence too, and then less is enough.
_LEAK_AUC, _LEAK_AUC_OF_GROUPS, _LEAK_AUC_BY_NAME = 0.997, 0.975, 0.95
_ENOUGH = 20  # patients of each class; among fewer, a good test is often perfect by chance
_NO_TEST_FINDS_ALL = 100  # patients with the event
_NO_CHANCE = 1e-6
_SLIPS = 0.02
_MOST_ROWS = 5_000
_FINE = 30  # different values, for a column to be a measurement


class Known(NamedTuple):
    """What became of the rows."""

    name: str
    """The outcome's column."""
    labels: Bools
    labelled: Bools
    """Whose label is known."""
    patients: Ints
    follow_up: FollowUp | None


def leaks(columns: Sequence[Column], values: Floats, known: Known) -> Iterator[Notice]:
    timing = _gives_the_time(columns, values, known.follow_up)
    easy = _most_features_separate(values, known)
    for position, (column, cells) in enumerate(zip(columns, values.T, strict=True)):
        if position == timing or _rises_with_follow_up(column, cells, known.follow_up):
            yield doubts.looks_like_leak(column.name, "it gives away the follow-up time")
        elif known.follow_up is None and _is_follow_up(column, cells, known):
            yield doubts.looks_like_follow_up(column.name)
        elif how := next(filter(None, _ways_to_tell(column, cells, known, easy=easy)), None):
            yield doubts.looks_like_leak(column.name, how)


def _most_features_separate(values: Floats, known: Known) -> bool:
    """Then the classes are far apart, and no one measurement stands out as a leak."""
    strong, labels = 0, known.labels[known.labelled]
    for cells in values[known.labelled].T:
        filled = ~np.isnan(cells)
        strong += separation(cells[filled], labels[filled]) >= _LEAK_AUC_BY_NAME
    return bool(2 * strong > values.shape[1])


def _ways_to_tell(
    column: Column, values: Floats, known: Known, *, easy: bool
) -> Iterator[str | None]:
    """With follow-up, a leak tells how it ended, whether or not that was before the horizon."""
    outcomes = [(known.labels, known.labelled)]
    if known.follow_up:
        endings, everyone = known.follow_up.endings, np.ones(len(values), dtype=bool)
        outcomes += [(endings == EVENT, everyone), (endings != CENSORED, everyone)]
    named = names.is_hindsight(column.name, known.name)
    filled, patients = ~np.isnan(values), known.patients
    written = filled & (values != column.category("")) if column.categories else filled
    for labels, rows in outcomes:
        yield _by_being_filled(written[rows], labels[rows], patients[rows])
        usable = rows & filled
        yield _by_a_filler(values[usable], labels[usable], patients[usable], named=named)
        if named or not easy or _has_groups(column, values[usable]):
            yield _by_value(column, values[usable], labels[usable], patients[usable], named=named)


def _by_being_filled(filled: Bools, labels: Bools, patients: Ints) -> str | None:
    """A test that is ordered on suspicion is also done in patients who prove well."""
    from scipy.special import bdtr

    if filled.all() or labels.all() or not labels.any():
        return None
    for members, who, least in ((labels, "with", 0.0), (~labels, "without", 0.5)):
        share = filled[members].mean()
        if share > least and filled[~members].mean() <= _SLIPS * share:
            others = _count(patients[filled & ~members])
            if bdtr(others, _count(patients[filled]), 1 - members.mean()) < _NO_CHANCE:
                return f"it is filled in only for patients {who} the event"
    if _area_of_groups(filled.astype(np.float64), labels) >= _LEAK_AUC_BY_NAME:
        return "whether it is filled in all but settles the class"
    return None


def _by_a_filler(values: Floats, labels: Bools, patients: Ints, *, named: bool) -> str | None:
    """A cause of death may be 0 or "none" for the living. One sign alone may just be specific."""
    levels, counts = np.unique(values[~labels], return_counts=True)
    if not (len(levels) and labels.any()):
        return None
    others = values != levels[counts.argmax()]
    most = others[labels].mean() > 0.75 and len(np.unique(values[others])) > 1
    if (named or most) and _by_being_filled(others, labels, patients):
        return "only patients with the event have any value but one"
    return None


def _by_value(
    column: Column, values: Floats, labels: Bools, patients: Ints, *, named: bool
) -> str | None:
    fewer = min(_count(patients[labels]), _count(patients[~labels]))
    if fewer < 5:
        return None
    if _has_groups(column, values):
        least = _LEAK_AUC_BY_NAME if named else _LEAK_AUC_OF_GROUPS if fewer >= _ENOUGH else 1.0
        if _area_of_groups(values, labels) >= least:
            return "its value all but settles the class"
        cleared = _share_in_pure_groups(values, ~labels)
        if named and fewer >= _ENOUGH and max(cleared, _share_in_pure_groups(values, labels)) > 0.5:
            return "most patients of one class have values that nobody of the other has"
        if cleared > 0.5 and _count(patients[labels]) >= _NO_TEST_FINDS_ALL:
            return "most patients without the event have values that nobody with it has"
        return None
    area = separation(values, labels)
    if area >= _LEAK_AUC_BY_NAME if named else area >= _LEAK_AUC and fewer >= _ENOUGH:
        return f"it separates the classes by itself, with an AUC of {area:.3f}"
    return None


def _has_groups(column: Column, values: Floats) -> bool:
    return column.type == "categorical" or len(np.unique(values)) == 2


def _area_of_groups(values: Floats, labels: Bools) -> float:
    """The AUC of each group's share of events, if the groups are too few to fit noise."""
    _, group, sizes = np.unique(values, return_inverse=True, return_counts=True)
    if not 1 < len(sizes) <= min(labels.sum(), (~labels).sum()) / 2:
        return 0.5
    return separation((np.bincount(group, weights=labels) / sizes)[group], labels)


def _share_in_pure_groups(values: Floats, members: Bools) -> float:
    """Of the members, the share in the largest group that holds nobody else."""
    _, sizes = np.unique(values[~np.isin(values, values[~members])], return_counts=True)
    return float(sizes.max(initial=0) / members.sum())


def _is_follow_up(column: Column, values: Floats, known: Known) -> bool:
    """Whether this is the time that goes with an outcome which was given as two classes."""
    filled = ~np.isnan(values)
    times, labels = values[filled], known.labels[filled]
    if column.type != "numeric" or len(np.unique(times)) < 5 or times.min() < 0:
        return False
    if names.is_follow_up(column.name):
        return True
    calendar = times.min() > 1900 and times.max() < 2100
    timelike = names.is_time(column.name, known.name)
    if calendar or not (timelike or names.may_be_follow_up(column.name)):
        return False
    events_sooner = (auc(-times, labels) or 0.0) - 0.5
    chance = 3 * np.sqrt((1 / max(labels.sum(), 1) + 1 / max((~labels).sum(), 1)) / 12)
    # A duration may be that of the symptoms, and a time with few values that of a visit.
    plainly = timelike and "time" in names.words(column.name) and len(np.unique(times)) >= _ENOUGH
    return (plainly and names.is_status(known.name)) or events_sooner > max(chance, 0.1)


def _rises_with_follow_up(column: Column, values: Floats, follow_up: FollowUp | None) -> bool:
    """The same time in another unit, or the time to a related event."""
    filled = np.flatnonzero(~np.isnan(values))[:_MOST_ROWS]
    if follow_up is None or column.type != "numeric" or len(filled) < _ENOUGH:
        return False
    from scipy.stats import rankdata

    ranks = rankdata([values[filled], follow_up.years[filled]], axis=1)
    if not np.ptp(ranks, axis=1).all():
        return False
    return bool(np.corrcoef(ranks)[0, 1] > (0.3 if names.may_be_follow_up(column.name) else 0.95))


def _gives_the_time(
    columns: Sequence[Column], values: Floats, follow_up: FollowUp | None
) -> int | None:
    """Find the later of two columns whose difference is the follow-up, such as the age at exit."""
    if follow_up is None:
        return None
    values, years = values[:_MOST_ROWS].clip(-1e100, 1e100), follow_up.years[:_MOST_ROWS]
    numeric = np.array([column.type == "numeric" for column in columns], dtype=bool)
    usable = np.flatnonzero(numeric & (np.isnan(values).mean(axis=0) < 0.2))
    complete = ~np.isnan(values[:, usable]).any(axis=1)
    if not 1 < len(usable) < complete.sum() / 10:
        return None
    usable = usable[values[complete][:, usable].std(axis=0) > 0]
    cells, years = values[complete][:, usable], years[complete]
    design, target = (cells - cells.mean(axis=0)) / cells.std(axis=0), years - years.mean()
    effects = np.linalg.lstsq(design, target)[0]
    exact = (target - design @ effects).var() < 0.02 * target.var()
    if exact and effects.max(initial=0) > target.std() / 2:
        return int(usable[effects.argmax()])
    return None


def _count(patients: Ints) -> int:
    return len(np.unique(patients))


def with_copies_joined(values: Floats, patients: Ints) -> Ints:
    """Give one number to patients who share a row, where the values are too fine for chance."""
    cells = np.nan_to_num(values, nan=np.inf) + 0.0  # or -0.0 would have other bytes
    firsts: dict[bytes, int] = {}
    originals = np.array([firsts.setdefault(row.tobytes(), n) for n, row in enumerate(cells)])
    copies = np.flatnonzero(patients != patients[originals])
    if not len(copies):
        return patients
    rarity, finest = np.zeros(len(values)), 0
    for column in cells.T:
        levels, level, counts = np.unique(column, return_inverse=True, return_counts=True)
        rarity += np.where(np.isinf(column), 0.0, -np.log(counts[level] / len(column)))
        finest = max(finest, len(levels))
    # If the columns were independent, this many rows would have a twin among the others.
    distinct = np.fromiter(firsts.values(), np.intp)
    by_chance = np.minimum(len(distinct) * np.exp(-rarity), 1.0)
    copies = copies[by_chance[copies] < 0.5]
    if finest < _FINE or len(copies) <= 5 * by_chance[distinct][by_chance[distinct] < 0.5].sum():
        return patients
    return _connected(patients[copies], patients[originals[copies]], patients.max() + 1)[patients]


def _connected(ones: Ints, others: Ints, count: int) -> Ints:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(len(ones)), (ones, others)), shape=(count, count))
    return np.asarray(connected_components(links, directed=False)[1], dtype=np.intp)
