"""One version's records as a stream: first all of them, and after that only what has changed."""

import time
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import numpy as np
from sqlalchemy import ColumnElement, Select, func, select

from reticent.arrays import Bools, join, take
from reticent.monitoring import changes
from reticent.monitoring.columns import Ids, are_in, as_ids, as_texts, in_steps, read_columns
from reticent.monitoring.pages import PackedPage, Page, PageReader, in_order
from reticent.records.db.ids import first_id_at
from reticent.records.db.tables import erased_rows, outcomes, predictions, withdrawals
from reticent.schemas.times import now

_RECOUNT_SECONDS = 600
_ROWS_PER_PAGE = 2**13
_VALUES_PER_PAGE = 2**19  # which come as one text, and neither database gives one of over 1 GB
_NONE = as_ids([])
_P = predictions.c


class RecordFeed:
    """It keeps what it has read, so that it can start again without the database.

    It reads in short queries, so that it never keeps SQLite from clearing an erasure.
    """

    def __init__(self, reader: PageReader, since: str = "") -> None:
        self._reader, self._store, self._since = reader, reader.store, since
        width = len(reader.saved.model.metadata.columns)
        self._page_rows = min(_ROWS_PER_PAGE, _VALUES_PER_PAGE // width)
        self._pages: list[PackedPage] = []
        """Each has the records after the last of the page before it, up to its own last."""
        self._settled = since
        """No record up to this id is expected to come late."""
        self._is_rewound = False
        self._withdrawn, self._erased = _NONE, self._read_ids(select(erased_rows.c.id))
        self._changes: changes.Changes | None = None
        self._counted_at = time.monotonic()
        self._reports_from: datetime | None = None
        self._recent_reports: set[tuple[str, int]] = set()
        self._reported = [_NONE]

    def revise(self) -> Ids | None:
        """Drop what has been removed, and take note of withdrawals.

        Return None if all that was given still holds. Otherwise return the ids that no longer
        count, and ``read`` will then give every record again.
        """
        with self._store.reading() as connection:
            current = changes.count_changes(connection, self._reader.saved.name)
        before, self._changes = self._changes, current
        if before == current and time.monotonic() < self._counted_at + _RECOUNT_SECONDS:
            return None
        lost = []
        if before and before.restored != current.restored:  # which can change any outcome
            lost, self._pages = [page.column("ids") for page in self._pages], []
        elif before and (before == current or before.removed != current.removed):
            lost = list(self._recount())
        lost += self._note_withdrawals()
        if not lost:
            return None
        self._is_rewound = True
        return np.unique(np.concatenate(lost))

    def read(self) -> Iterator[Page]:
        """Yield the records that count and have not been given. Call ``revise`` first."""
        horizon = now() - changes.LATENESS
        self._note_reports(horizon)  # first, so that a record that is read after it is current
        late = list(self._late())
        if self._is_rewound:
            self._is_rewound = False
            yield from (self._counting(page.unpacked()) for page in self._pages)
        else:
            yield from map(self._counting, late)
        yield from map(self._counting, self._new())
        self._settled = max(first_id_at(horizon), self._settled)

    def take_reported(self) -> Ids:
        """Return the records that count, and whose outcome is new or changed since last asked."""
        found, self._reported = np.unique(np.concatenate(self._reported)), [_NONE]
        counts = np.zeros(len(found), dtype=bool)
        for page, here in self._pages_with(found):
            ids = page.column("ids")
            counts[here] = are_in(found[here], ids[~page.column("ignored")])
        return found[counts & ~are_in(found, self._withdrawn)]

    def _counting(self, page: Page) -> Page:
        counts = ~(page.ignored | are_in(page.ids, self._withdrawn))
        return page if counts.all() else take(page, counts)

    def _new(self) -> Iterator[Page]:
        ours = self._reader.of_version
        with self._store.reading() as connection:
            last = connection.scalar(select(func.max(_P.id)).where(ours)) or ""
        while (after := self._start_of(len(self._pages))) < last:
            page = self._reader.read(self._between(after, last), self._page_rows)
            if page is None:
                return
            self._reported.append(page.ids[page.reported])
            if self._pages and self._pages[-1].count + len(page.ids) <= self._page_rows:
                self._pages[-1] = PackedPage.of(join([self._pages[-1].unpacked(), page]))
            else:
                self._pages.append(PackedPage.of(page))
            yield page

    def _late(self) -> Iterator[Page]:
        for number, page in enumerate(self._pages):
            if page.last > self._settled:
                after = max(self._start_of(number), self._settled)
                yield from self._add(number, self._ids(self._between(after, page.last)))

    def _add(self, number: int, ids: Ids) -> list[Page]:
        """Read those of these records that a page lacks, and put them in it."""
        missing = ids[~are_in(ids, self._pages[number].column("ids"))]
        # By the primary key alone, or SQLite would search all of the version's records.
        found = (self._reader.read(_P.id.in_(as_texts(some))) for some in in_steps(missing))
        if added := list(filter(None, found)):
            self._reported += [page.ids[page.reported] for page in added]
            whole = in_order(join([self._pages[number].unpacked(), *added]))
            self._pages[number] = PackedPage.of(whole)
        return added

    def _recount(self) -> Iterator[Ids]:
        """Mend each page that differs from the records, and yield the ids that it has lost.

        A removal does not say what it took, so each page is counted in the index. A record that
        came late can hide a loss from the count, so recent and erased ones are looked at anyway.
        """
        self._counted_at = time.monotonic()
        known, self._erased = self._erased, self._read_ids(select(erased_rows.c.id))
        erased = self._erased[~are_in(self._erased, known)]
        suspects = {page.last for page, _ in self._pages_with(erased)}
        spans = [self._between(self._start_of(n), page.last) for n, page in enumerate(self._pages)]
        for number, span in reversed(list(enumerate(spans))):
            page = self._pages[number]
            with self._store.reading() as connection:
                count = connection.scalar(select(func.count()).where(span))
            if count == page.count and page.last <= self._settled and page.last not in suspects:
                continue
            ids, before = self._ids(span), page.column("ids")
            added = self._add(number, ids)
            if added or not are_in(before, ids).all():
                whole = self._pages[number].unpacked()
                left = take(whole, are_in(whole.ids, ids))
                self._pages[number : number + 1] = [PackedPage.of(left)] if len(left.ids) else []
                yield before[~are_in(before, ids)]

    def _note_withdrawals(self) -> list[Ids]:
        """Return the ids that are newly withdrawn, or nothing if no record here has changed."""
        w, version = withdrawals.c, changes.of_withdrawn(_P.id, self._reader.of_version)
        standing = select(w.prediction_id.label("id")).where(w.undone.is_(None), version > "")
        before, self._withdrawn = self._withdrawn, self._read_ids(standing)
        changed = np.setxor1d(before, self._withdrawn)
        if not any(are_in(changed, p.column("ids")).any() for p, _ in self._pages_with(changed)):
            return []
        self._reported.append(changed)
        return [np.setdiff1d(self._withdrawn, before)]

    def _note_reports(self, horizon: datetime) -> None:
        since, self._reports_from = self._reports_from, horizon
        o = outcomes.c
        query = select(o.prediction_id, o.revision).where(o.time >= (since or horizon))
        with self._store.reading() as connection:
            found = set(map(tuple, connection.execute(query)))
        new, self._recent_reports = found - self._recent_reports, found
        if since:
            self._reported.append(as_ids([name for name, _ in new]))

    def _pages_with(self, ids: Ids) -> Iterator[tuple[PackedPage, Bools]]:
        """Yield the pages on which any of these ids would be, and which of them."""
        numbers = as_ids([page.last for page in self._pages]).searchsorted(ids)
        for number in np.unique(numbers[numbers < len(self._pages)]).tolist():
            yield self._pages[number], numbers == number

    def _start_of(self, number: int) -> str:
        return self._pages[number - 1].last if number else self._since

    def _between(self, after: str, last: str) -> ColumnElement[bool]:
        return self._reader.of_version & (_P.id > after) & (_P.id <= last)

    def _ids(self, which: ColumnElement[bool]) -> Ids:
        return self._read_ids(select(_P.id).where(which))

    def _read_ids(self, query: Select[Any]) -> Ids:
        found = read_columns(self._store, query)
        return np.unique(as_ids(found[0]["id"])) if found else _NONE
