"""Patients' earlier visits, as training, a table, a request and a chart all hand them over."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from reticent.arrays import Bools, Floats, Ints
from reticent.schemas.history import MOST_VISITS

_ROWS_AT_ONCE = 2_000


class Earlier(NamedTuple):
    """One patient's k earlier visits, in any order."""

    years_before: Floats
    values: Floats
    """(k, d)"""


class Measurements(NamedTuple):
    """r visits, row by row and oldest first. Each row's own visit is its last."""

    counts: Ints
    """(n,)"""
    years_before: Floats
    values: Floats

    @property
    def firsts(self) -> Ints:
        return np.asarray(self.counts.cumsum() - self.counts)

    def previous(self, values: Floats) -> Floats:
        """Return, for each of these values (r, f), the last known one of its row before it."""
        places = np.where(np.isnan(values), -1, np.arange(len(values))[:, None])
        before = np.roll(np.maximum.accumulate(places), 1, axis=0)
        before[0] = -1
        of_row = before >= self.firsts.repeat(self.counts)[:, None]
        return np.where(of_row, np.take_along_axis(values, before, axis=0), np.nan)

    def measured_before(self) -> Bools:
        """(n, f) Whether each feature has a value from before the row's own visit."""
        earlier = ~np.isnan(self.values) & (self.years_before > 0)[:, None]
        return np.asarray(np.logical_or.reduceat(earlier, self.firsts))

    def without_empty_visits(self) -> "Measurements":
        """A row's own visit stays."""
        kept = np.asarray(~np.isnan(self.values).all(axis=1))
        kept[self.counts.cumsum() - 1] = True
        counts = np.add.reduceat(kept, self.firsts, dtype=np.intp)
        return Measurements(counts, self.years_before[kept], self.values[kept])


class Coverage(NamedTuple):
    usable: Bools
    """(n,) Otherwise the history is as good as unknown."""
    visits: Ints
    """(n,) The row's own, and the earlier ones that have one of the features."""
    measured: Bools
    """(n, f) At any of those earlier visits."""


@dataclass(frozen=True)
class Histories:
    """The visits before each of n rows. A patient's rows share one run of the m visits."""

    times: Floats
    """(m,) In years. They rise within a run."""
    visits: Floats
    """(m, d) What was measured at each."""
    starts: Ints
    stops: Ints
    """(n,) A row's earlier visits are those from its start to before its stop."""
    now: Floats
    """(n,) On the clock of ``times``. NaN where the history is unknown."""
    current: Floats
    """(n, d) What was measured at the row's own visit. A value carried forward is NaN here."""

    @classmethod
    def unknown(cls, values: Floats) -> Self:
        none = np.zeros(len(values), dtype=np.intp)
        return cls(np.empty(0), values[:0], none, none, np.full(len(values), np.nan), values)

    @classmethod
    def of_table(cls, patients: Ints, times: Floats, values: Floats) -> Self:
        """Give each row its patient's earlier rows. One without a time has, and is, no history.

        Rows of one patient and time are one visit, which has the mean of their values.
        """
        dated = np.flatnonzero(~np.isnan(times))
        # Sorted by value too, so that the order of tied rows changes no bit of their mean.
        order = dated[np.lexsort((*values[dated].T, times[dated], patients[dated]))]
        new_patient = np.diff(patients[order], prepend=patients[order[:1]] - 1) != 0
        new_visit = new_patient | (np.diff(times[order], prepend=np.nan) != 0)
        visit, firsts = new_visit.cumsum() - 1, np.flatnonzero(new_visit)
        starts, stops = np.zeros((2, len(times)), dtype=np.intp)
        starts[order], stops[order] = visit[new_patient][new_patient.cumsum() - 1], visit
        visits = _means(values[order], firsts) if len(firsts) < len(order) else values[order]
        starts = np.maximum(starts, stops - MOST_VISITS)
        return cls(times[order[firsts]], visits, starts, stops, times, values)

    @classmethod
    def of_patients(cls, current: Floats, earlier: Sequence[Earlier | None]) -> Self:
        """None is an unknown history. A visit that is not before the current one is left out."""
        given = [each or Earlier(np.empty(0), current[:0]) for each in earlier]
        rows = np.arange(len(current))
        patients = np.append(rows, rows.repeat([len(each.years_before) for each in given]))
        now = [np.nan if each is None else 0.0 for each in earlier]
        times = np.concatenate([now, *(-each.years_before for each in given)])
        values = np.concatenate([current, *(each.values for each in given)])
        return cls.of_table(patients, times, values)[rows]

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        offsets = np.cumsum([0, *(len(part.times) for part in parts[:-1])])
        return cls(
            np.concatenate([part.times for part in parts]),
            np.concatenate([part.visits for part in parts]),
            np.concatenate([part.starts + n for part, n in zip(parts, offsets, strict=True)]),
            np.concatenate([part.stops + n for part, n in zip(parts, offsets, strict=True)]),
            np.concatenate([part.now for part in parts]),
            np.concatenate([part.current for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.now)

    def __getitem__(self, rows: Ints | Bools | slice) -> Self:
        kept = {name: getattr(self, name)[rows] for name in ("starts", "stops", "now", "current")}
        return replace(self, **kept)

    @property
    def known(self) -> Bools:
        return ~np.isnan(self.now)

    @property
    def counts(self) -> Ints:
        """How many earlier visits each row has."""
        return self.stops - self.starts

    @property
    def lengths(self) -> Floats:
        """The years since each row's earliest visit, and 0 if it has no earlier one."""
        lengths, later = np.zeros(len(self)), self.counts > 0
        lengths[later] = self.now[later] - self.times[self.starts[later]]
        return lengths

    def of_row(self, row: int) -> Earlier | None:
        """Oldest first."""
        if np.isnan(self.now[row]):
            return None
        run = slice(self.starts[row], self.stops[row])
        return Earlier((self.now[row] - self.times[run]).round(9), self.visits[run])

    def blocks(self) -> Iterator[tuple[slice, Self]]:
        """So few rows at a time that their ``measurements`` fit in memory."""
        for start in range(0, len(self), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            yield rows, self[rows]

    def coverage(self, features: Ints, look_back: float) -> Coverage:
        """Say how much of each row's history in these years tells of these features."""
        counts, usable = np.empty(len(self), dtype=np.intp), self.known
        measured = np.empty((len(self), len(features)), dtype=bool)
        for rows, block in self.blocks():
            found = block.measurements(features, look_back)
            counts[rows], measured[rows] = found.counts, found.measured_before()
            usable[rows] = block.is_usable(found, look_back)
        return Coverage(usable, counts, measured)

    def is_usable(self, found: Measurements, look_back: float) -> Bools:
        """A patient whose recent visits have none of the features is still no newcomer."""
        usable, blank = self.known, np.flatnonzero((found.counts == 1) & (self.counts > 0))
        usable[blank] &= (self.now[blank] - self.times[self.stops[blank] - 1]).round(9) > look_back
        return usable

    def measurements(self, features: Ints, look_back: float) -> Measurements:
        """Spell out every row's visits in these years, as far as they have any of the features."""
        counts = self.counts + 1
        lasts = counts.cumsum() - 1
        earlier = np.ones(counts.sum(), dtype=bool)
        earlier[lasts] = False
        places = (np.arange(len(earlier)) + (self.stops - lasts).repeat(counts))[earlier]
        years, values = np.zeros(len(earlier)), np.empty((len(earlier), len(features)))
        # Rounded, so that the same visits are the same on any clock.
        years[earlier] = (self.now.repeat(self.counts) - self.times[places]).round(9)
        values[earlier] = self.visits[places[:, None], features]
        values[lasts] = self.current[:, features]
        values[years > look_back] = np.nan
        return Measurements(counts, years, values).without_empty_visits()


def _means(values: Floats, firsts: Ints) -> Floats:
    """Of the known values in each run of rows. Where those are all equal, it is exactly that."""
    known = ~np.isnan(values)
    least = np.fmin.reduceat(values, firsts)
    above = np.where(known, values - least.repeat(np.diff(firsts, append=len(values)), axis=0), 0)
    counts = np.add.reduceat(known, firsts, dtype=np.intp)
    return np.asarray(least + np.add.reduceat(above, firsts) / counts.clip(1))
