"""What would flatter a model: features that were recorded after the outcome, and copied rows."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from reticent.arrays import Bools, Floats, Ints, Labels
from reticent.cohort.columns import names
from reticent.cohort.keys import count_patients
from reticent.errors import quoted
from reticent.metrics.ranking import auc, separation
from reticent.metrics.survival import CENSORED, EVENT, FollowUp
from reticent.schemas.features import Column
from reticent.schemas.notices import Notice
from reticent.wording.notices import doubts

# The best single measurements in real diagnosis reach an AUC of about 0.99, and the best yes-or-no
# tests about 0.96. A name such as final_dx is evidence too, and then less is enough.
_LEAK_AUC, _LEAK_AUC_OF_GROUPS, _LEAK_AUC_BY_NAME = 0.997, 0.975, 0.95
# Of several classes, the mean share of each that a feature's groups can place rightly.
_LEAK_RECALL, _LEAK_RECALL_BY_NAME = 0.95, 0.9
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
    classes: tuple[str, ...]
    labels: Labels
    labelled: Bools
    """Whose label is known."""
    patients: Ints
    follow_up: FollowUp | None

    @property
    def contrasts(self) -> list[Bools]:
        """Who has the event or, of several classes, each one."""
        labels = range(len(self.classes)) if len(self.classes) > 2 else [1]
        return [self.labels == label for label in labels]


def leaks(columns: Sequence[Column], values: Floats, known: Known) -> Iterator[Notice]:
    timing = _gives_the_time(columns, values, known.follow_up)
    easy = _most_features_separate(values, known)
    ways = _ways_to_tell if len(known.classes) == 2 else _ways_to_tell_several
    indicators = _indicators(values, known)
    for position, (column, cells) in enumerate(zip(columns, values.T, strict=True)):
        if position == timing or _rises_with_follow_up(column, cells, known.follow_up):
            yield doubts.looks_like_leak(column.name, "it gives away the follow-up time")
        elif known.follow_up is None and any(
            _is_follow_up(column, cells, known.name, members) for members in known.contrasts
        ):
            yield doubts.looks_like_follow_up(column.name)
        elif position in indicators:
            yield doubts.looks_like_leak(
                column.name, "it is one of several that spell out the class"
            )
        elif how := next(filter(None, ways(column, cells, known, easy=easy)), None):
            yield doubts.looks_like_leak(column.name, how)


def _most_features_separate(values: Floats, known: Known) -> bool:
    """Then the classes are far apart, and no one measurement stands out as a leak."""
    weak = 0
    for cells in values.T:
        usable = known.labelled & ~np.isnan(cells)
        weak += _least_separation(cells[usable], known.labels[usable]) < _LEAK_AUC_BY_NAME
        if 2 * weak >= values.shape[1]:
            return False
    return True


def _least_separation(values: Floats, labels: Labels) -> float:
    """The AUC between the two classes that the values tell apart least."""
    classes = [values[labels == label] for label in np.flatnonzero(np.bincount(labels))]
    areas = (
        _separation_if_high(
            np.concatenate([one, other]), np.arange(len(one) + len(other)) >= len(one)
        )
        for one, other in combinations(classes, 2)
    )
    least = 1.0 if len(classes) > 1 else 0.5
    for area in areas:
        if (least := min(least, area)) < _LEAK_AUC_BY_NAME:  # no lower figure is of use
            break
    return least


def _separation_if_high(values: Floats, labels: Bools) -> float:
    """Or a half, without sorting, where both classes lie well on both sides of a middle value.

    A pair on opposite sides of it is ranked one way for sure, which bounds the AUC the other way.
    """
    sample = np.sort(values[:: len(values) // 100 + 1])
    low, high = values < sample[len(sample) // 2], values > sample[len(sample) // 2]
    crossed = min(_share(low, one) * _share(high, ~one) for one in (labels, ~labels))
    return 0.5 if crossed > 1.01 - _LEAK_AUC_BY_NAME else separation(values, labels)


def _ways_to_tell(
    column: Column, values: Floats, known: Known, *, easy: bool
) -> Iterator[str | None]:
    """With follow-up, a leak tells how it ended, whether or not that was before the horizon."""
    outcomes = [(known.labels == 1, known.labelled)]
    if known.follow_up:
        endings, everyone = known.follow_up.endings, np.ones(len(values), dtype=bool)
        outcomes += [(endings == EVENT, everyone), (endings != CENSORED, everyone)]
    named = names.is_hindsight(column.name, known.name)
    filled, patients = ~np.isnan(values), known.patients
    written = filled & (values != column.category("")) if column.categories else filled
    for labels, rows in outcomes:
        yield _by_being_filled(written[rows], labels[rows], patients[rows])
        usable = rows & filled
        cells, events, whose = values[usable], labels[usable], patients[usable]
        yield _by_a_filler(cells, events, whose, named=named)
        if named or not easy or _has_groups(column, cells):
            yield _by_value(column, cells, events, whose, named=named)


def _ways_to_tell_several(
    column: Column, values: Floats, known: Known, *, easy: bool
) -> Iterator[str | None]:
    """A sign may rightly mark out one class, so a leak is what tells them all apart."""
    named = names.is_hindsight(column.name, known.name)
    filled = ~np.isnan(values)
    written = filled & (values != column.category("")) if column.categories else filled
    shares = np.array([written[members].mean() for members in known.contrasts])
    having = np.flatnonzero(shares > _SLIPS * shares.max())
    if _by_being_filled(written, np.isin(known.labels, having), known.patients):
        some = " or ".join(quoted(known.classes[label]) for label in having)
        yield f"it is filled in only for patients with {some}"
    values, labels, patients = values[filled], known.labels[filled], known.patients[filled]
    sizes = [count_patients(patients[labels == label]) for label in range(len(known.classes))]
    if min(sizes) < 5:
        return
    levels = len(np.unique(values))
    if column.type == "categorical" or levels <= 2 * len(sizes):
        recall = _recall_of_groups(values, labels) if levels <= len(values) / 5 else 0.0
        if recall >= (_LEAK_RECALL_BY_NAME if named else _LEAK_RECALL):
            yield "its value all but settles the class"
        elif _recodes_classes(column, values, labels, known, named=named):
            yield "its value follows from the class"
    elif named or not (easy or min(sizes) < _ENOUGH):
        area = _least_separation(values, labels)
        if area >= (_LEAK_AUC_BY_NAME if named else _LEAK_AUC):
            yield f"it separates every two classes by itself, with an AUC of {area:.3f} or more"


def _shares_by_class(values: Floats, labels: Labels) -> Floats:
    """(classes, levels) The share of each class that has each value."""
    levels, level = np.unique(values, return_inverse=True)
    counts = [np.bincount(level[labels == k], minlength=len(levels)) for k in np.unique(labels)]
    return np.array([each / each.sum() for each in counts])


def _recall_of_groups(values: Floats, labels: Labels) -> float:
    shares = _shares_by_class(values, labels)
    return float(shares.max(axis=0).sum() / len(shares))


def _recodes_classes(
    column: Column, values: Floats, labels: Labels, known: Known, *, named: bool
) -> bool:
    """Whether each class has one value, as "demented" has beside the kinds of dementia.

    If that sets just one class apart, it may be a sign, unless the name says otherwise.
    """
    shares = _shares_by_class(values, labels)
    usual, classes = np.unique(shares.argmax(axis=1), return_counts=True)
    if len(usual) < 2 or shares.max(axis=1).mean() < 1 - _SLIPS:
        return False
    words = (f" {names.words(name)} " for name in known.classes if names.words(name))
    named = named or any(word in f" {names.words(column.name)} " for word in words)
    return named or len(usual) > 2 or bool(classes.min() > 1)


def _indicators(values: Floats, known: Known) -> list[int]:
    """Find a column of yes and no for every one of several classes, or for all but one."""
    if len(known.classes) == 2:
        return []
    found, contrasts = {}, known.contrasts
    for position, cells in enumerate(values.T):
        if len(levels := np.unique(cells)) == 2:
            for label, members in enumerate(contrasts):
                if ((cells == levels[0]) == members).sum() in (0, len(cells)):
                    found[position] = label
    return list(found) if len(set(found.values())) >= len(contrasts) - 1 else []


def _by_being_filled(filled: Bools, labels: Bools, patients: Ints) -> str | None:
    """A test that is ordered on suspicion is also done in patients who prove well."""
    if filled.all() or labels.all() or not labels.any():
        return None
    for members, who, least in ((labels, "with", 0.0), (~labels, "without", 0.5)):
        share = _share(filled, members)
        if share > least and _share(filled, ~members) <= _SLIPS * share:
            from scipy.special import bdtr

            others = count_patients(patients[filled & ~members])
            if bdtr(others, count_patients(patients[filled]), 1 - members.mean()) < _NO_CHANCE:
                return f"it is filled in only for patients {who} the event"
    uneven = abs(_share(filled, labels) - _share(filled, ~labels)) > 0.5
    if uneven and _area_of_groups(filled.astype(np.float64), labels) >= _LEAK_AUC_BY_NAME:
        return "whether it is filled in all but settles the class"
    return None


def _share(rows: Bools, members: Bools) -> float:
    return float(np.count_nonzero(rows & members) / np.count_nonzero(members))


def _by_a_filler(values: Floats, labels: Bools, patients: Ints, *, named: bool) -> str | None:
    """A cause of death may be 0 or "none" for the living. One sign alone may just be specific."""
    levels, counts = np.unique(values[~labels], return_counts=True)
    if not (len(levels) and labels.any()):
        return None
    others = values != levels[counts.argmax()]
    most = _share(others, labels) > 0.75 and values[others].min() < values[others].max()
    if (named or most) and _by_being_filled(others, labels, patients):
        return "only patients with the event have any value but one"
    return None


def _by_value(
    column: Column, values: Floats, labels: Bools, patients: Ints, *, named: bool
) -> str | None:
    fewer = min(count_patients(patients[labels]), count_patients(patients[~labels]))
    if fewer < 5:
        return None
    if _has_groups(column, values):
        least = _LEAK_AUC_BY_NAME if named else _LEAK_AUC_OF_GROUPS if fewer >= _ENOUGH else 1.0
        if _area_of_groups(values, labels) >= least:
            return "its value all but settles the class"
        cleared = _share_in_pure_groups(values, ~labels)
        if named and fewer >= _ENOUGH and max(cleared, _share_in_pure_groups(values, labels)) > 0.5:
            return "most patients of one class have values that nobody of the other has"
        if cleared > 0.5 and count_patients(patients[labels]) >= _NO_TEST_FINDS_ALL:
            return "most patients without the event have values that nobody with it has"
        return None
    area = _separation_if_high(values, labels)
    if area >= _LEAK_AUC_BY_NAME if named else area >= _LEAK_AUC and fewer >= _ENOUGH:
        return f"it separates the classes by itself, with an AUC of {area:.3f}"
    return None


def _has_groups(column: Column, values: Floats) -> bool:
    others = values[values != values[:1]]
    return column.type == "categorical" or bool(len(others) and (others == others[0]).all())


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


def _is_follow_up(column: Column, values: Floats, outcome: str, events: Bools) -> bool:
    """Whether this is the time that goes with an outcome which was given as plain classes."""
    timelike = names.is_time(column.name, outcome)
    if not (timelike or names.is_follow_up(column.name) or names.may_be_follow_up(column.name)):
        return False
    filled = ~np.isnan(values)
    times, labels = values[filled], events[filled]
    if column.type != "numeric" or len(np.unique(times)) < 5 or times.min() < 0:
        return False
    if names.is_follow_up(column.name):
        return True
    if times.min() > 1900 and times.max() < 2100:  # years of the calendar
        return False
    events_sooner = (auc(-times, labels) or 0.0) - 0.5
    chance = 3 * np.sqrt((1 / max(labels.sum(), 1) + 1 / max((~labels).sum(), 1)) / 12)
    # A duration may be that of the symptoms, and a time with few values that of a visit.
    plainly = timelike and "time" in names.words(column.name) and len(np.unique(times)) >= _ENOUGH
    return (plainly and names.is_status(outcome)) or events_sooner > max(chance, 0.1)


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


def with_copies_joined(values: Floats, patients: Ints) -> Ints:
    """Give one number to patients who share a row, where the values are too fine for chance."""
    cells = np.where(np.isnan(values), np.inf, values)
    cells += 0.0  # or -0.0 would have other bytes
    _, checksum, uses = np.unique(
        cells.view(np.uint64).sum(axis=1), return_inverse=True, return_counts=True
    )
    originals, firsts = np.arange(len(cells)), dict[bytes, int]()
    for row in np.flatnonzero(uses[checksum] > 1).tolist():
        originals[row] = firsts.setdefault(cells[row].tobytes(), row)
    copies = np.flatnonzero(patients != patients[originals])
    if not len(copies):
        return patients
    rarity, finest = np.zeros(len(values)), 0
    for column in cells.T:
        levels, level, counts = np.unique(column, return_inverse=True, return_counts=True)
        rarity += np.where(np.isinf(column), 0.0, -np.log(counts[level] / len(column)))
        finest = max(finest, len(levels))
    # If the columns were independent, this many rows would have a twin among the others.
    distinct = originals == np.arange(len(cells))
    by_chance = np.minimum(distinct.sum() * np.exp(-rarity), 1.0)
    copies = copies[by_chance[copies] < 0.5]
    if finest < _FINE or len(copies) <= 5 * by_chance[distinct][by_chance[distinct] < 0.5].sum():
        return patients
    return _connected(patients[copies], patients[originals[copies]], patients.max() + 1)[patients]


def _connected(ones: Ints, others: Ints, count: int) -> Ints:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(len(ones)), (ones, others)), shape=(count, count))
    return np.asarray(connected_components(links, directed=False)[1], dtype=np.intp)
