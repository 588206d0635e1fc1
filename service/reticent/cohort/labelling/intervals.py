"""Several rows of one patient, which may be parts of one follow-up and not one each."""

from typing import NamedTuple

import numpy as np

from reticent.arrays import Bools, Floats, Ints
from reticent.cohort.columns import names
from reticent.metrics.survival import CENSORED, FollowUp
from reticent.schemas.notices import Notice
from reticent.study.schema import Study
from reticent.tables import Table
from reticent.text import fold_value
from reticent.wording.notices import doubts

_MOST = 0.9
_ADJOINING = 1.01 / 365  # years; the next interval may begin on the next day


class Succession(NamedTuple):
    """Each row that has a successor, and that successor: its patient's row with the next end."""

    earlier: Ints
    later: Ints

    @classmethod
    def of(cls, patients: Ints, ends: Floats) -> "Succession":
        order = np.lexsort((ends, patients))
        same = patients[order[:-1]] == patients[order[1:]]
        return cls(order[:-1][same], order[1:][same])


def column_of_starts(table: Table, end: str, pairs: Succession) -> str | None:
    """Find the column that begins each row where the patient's last one ended."""

    def cells(name: str, rows: Ints) -> list[str]:
        return [fold_value(text) for text in map(table.texts(name).__getitem__, rows[:200])]

    ends = cells(end, pairs.earlier)
    if not ends or np.mean(np.equal(ends, cells(end, pairs.later))) > 0.5:
        return None
    for name in table.columns:
        if name not in table.repeated and np.mean(np.equal(ends, cells(name, pairs.later))) > _MOST:
            return name
    return None


def without_id(table: Table, end: str, study: Study) -> list[Notice]:
    """Doubt a column of starts that often repeats the end of the row above."""
    ends = list(map(fold_value, table.texts(end)))
    for name in filter(names.is_start, table.columns):
        starts = list(map(fold_value, table.texts(name)))
        follows = [a == b != c for a, b, c in zip(ends, starts[1:], starts, strict=False)]
        if not study.keeps(name) and sum(follows) > max(5, len(table) / 10):
            return [doubts.intervals_without_id(name)]
    return []


def joined(
    starts: Floats, ends: Floats, endings: Ints, pairs: Succession
) -> tuple[FollowUp, Bools]:
    """Join rows that adjoin, up to the first ending. Also return the rows that were absorbed.

    The first of them has the values that were known when the follow-up began.
    """
    slack = np.maximum((ends - starts)[pairs.earlier] / 10, _ADJOINING)
    adjoining = np.abs(starts[pairs.later] - ends[pairs.earlier]) <= slack
    ends, endings, absorbed = ends.copy(), endings.copy(), np.zeros(len(ends), dtype=bool)
    if adjoining.sum() > len(adjoining) / 2:
        for earlier, later in zip(pairs.earlier[::-1], pairs.later[::-1], strict=True):
            absorbed[later] = True
            if endings[earlier] == CENSORED:
                ends[earlier], endings[earlier] = ends[later], endings[later]
    return FollowUp((ends - starts).round(9), endings), absorbed


def one_follow_up_repeated(
    name: str, follow_up: FollowUp, starts: Floats, pairs: Succession, patients: int
) -> list[Notice]:
    """Rows that count from one start are right for two eyes, and wrong for two visits.

    The eye with the event is as often the one with the shorter time, and eyes are never three.
    """
    together = starts[pairs.earlier] == starts[pairs.later]
    earlier, later = pairs.earlier[together], pairs.later[together]
    ended = follow_up.endings != CENSORED
    changes = ended[earlier] != ended[later]
    if changes.sum() >= 5 and ended[later][changes].mean() > _MOST:
        rising = follow_up.years[later] > follow_up.years[earlier]
        if rising[changes].mean() > _MOST:
            return [doubts.repeated_follow_up(name, "the event stands only in a patient's last")]
    same = (follow_up.years[earlier] == follow_up.years[later]) & ~changes
    if len(same) > patients / 5 and same.mean() > _MOST:
        return [doubts.repeated_follow_up(name, "a patient's rows all have the same time")]
    return []
