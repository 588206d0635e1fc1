"""What the predictions say before any outcome is known: who came, when, and with which values."""

import zlib
from collections import Counter
from collections.abc import Iterable
from datetime import date

import numpy as np

from reticent.arrays import Floats, Ints, join, take
from reticent.model.trained import TrainedModel
from reticent.monitoring.drift import DriftMonitor
from reticent.monitoring.groups import GroupCounts
from reticent.monitoring.lists import ListFinder
from reticent.monitoring.pages import Page, answer_kinds
from reticent.schemas.monitoring import DayVolume

_AT_ONCE = 2**14  # or the drift tests spend their time on calls


class Roster:
    """The patients so far, in the order of their keys."""

    def __init__(self) -> None:
        self._keys = np.empty(0, dtype=np.intp)
        self.due = np.empty(0)
        """When the first of each one's predictions falls due."""

    def admit(self, page: Page) -> Ints:
        """Return the rows that are their patient's first."""
        keys, firsts, numbers = np.unique(page.keys, return_index=True, return_inverse=True)
        places = self._keys.searchsorted(keys)
        new = places == self._keys.searchsorted(keys, "right")
        self._keys = np.insert(self._keys, places[new], keys[new])
        self.due = np.insert(self.due, places[new], np.inf)
        np.minimum.at(self.due, (places + new.cumsum() - new)[numbers], page.due)
        return np.sort(firsts[new])

    def due_of(self, keys: Ints) -> Floats:
        return self.due[self._keys.searchsorted(keys)]


class Tally:
    """Much of it depends on the order of arrival, so no record can be taken out of it again."""

    def __init__(self, model: TrainedModel, *, drift: bool) -> None:
        self._classes, self._kinds = len(model.metadata.classes), answer_kinds(model)
        self._lists = ListFinder(model.metadata.fitted_on) if drift else None
        self._days: Counter[tuple[date, bool]] = Counter()
        self._answers = np.zeros(len(self._kinds), dtype=np.intp)
        self.roster, self.drift, self.groups = Roster(), DriftMonitor(model), GroupCounts(model)
        self.predictions = self.unnamed = 0

    def extend(self, pages: Iterable[Page]) -> None:
        """A request's rows stay together, though they straddle two pages."""
        held: Page | None = None
        for page in (each for each in pages if len(each.ids)):
            held = join([held, page]) if held else page
            if len(held.ids) >= _AT_ONCE:
                last = _request_starts(held)[-1]
                self._add(take(held, slice(last)))
                held = take(held, slice(last, None))
        if held:
            self._add(held)

    @property
    def answered(self) -> dict[str, int]:
        return self._counts(slice(self._classes))

    @property
    def unanswered(self) -> dict[str, int]:
        return self._counts(slice(self._classes, -1))

    @property
    def volume(self) -> list[DayVolume]:
        days = self._days
        return [
            DayVolume(day, days[day, True] + days[day, False], days[day, True])
            for day in sorted({day for day, _ in days})
        ]

    def _counts(self, part: slice) -> dict[str, int]:
        return dict(zip(map(str, self._kinds[part]), self._answers[part].tolist(), strict=True))

    def _add(self, page: Page) -> None:
        self.predictions += len(page.ids)
        days, answered = page.times.astype("datetime64[D]"), page.answers < self._classes
        for kind in (True, False):
            found, counts = np.unique(days[answered == kind], return_counts=True)
            for day, count in zip(found.tolist(), counts.tolist(), strict=True):
                self._days[day, kind] += count
        firsts = take(page, self.roster.admit(page))
        if not len(firsts.ids):
            return
        self.unnamed += int((firsts.patients == "").sum())
        self._answers += np.bincount(firsts.answers, minlength=len(self._kinds))
        self.groups.add(firsts.values, np.minimum(firsts.answers, self._classes))
        if self._lists:
            listed = self._lists.listed(firsts.patients, firsts.times)
            self.drift.observe(firsts.values[_unsorted(firsts)], listed)


def _request_starts(page: Page) -> Ints:
    return np.flatnonzero(np.append(True, page.times[1:] != page.times[:-1]))


def _unsorted(page: Page) -> Ints:
    """Shuffle each request's patients. They came at once, so their order says nothing of time."""
    order, starts = np.arange(len(page.ids)), _request_starts(page)
    sizes = np.diff(starts, append=len(order))
    for start, size in zip(starts[sizes > 1].tolist(), sizes[sizes > 1].tolist(), strict=True):
        seed = zlib.crc32(page.patients[start].encode() or page.ids[start])
        order[start : start + size] = start + np.random.default_rng(seed).permutation(size)
    return order
