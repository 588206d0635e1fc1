"""Refused credentials in the access log, written so that a flood of them cannot fill the disk."""

import asyncio
import time
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from reticent.errors import StoreError
from reticent.records import ANONYMOUS, Caller
from reticent.records.access.log import write_access
from reticent.records.db.store import Store
from reticent.serving.concurrency import SingleFlight

_WINDOW_SECONDS = 60
_MOST_KINDS = 200
_PATIENCE_SECONDS = 1


class _Kind(NamedTuple):
    caller: Caller
    route: str
    cause: str


_OTHERS = _Kind(Caller(ANONYMOUS), "other", "too_many_to_list")


class RefusalLog:
    """The first of each kind in a minute is written at once, and its repeats as one count."""

    def __init__(self, store: Store) -> None:
        self._store, self._began = store, time.monotonic()
        self._repeats: Counter[_Kind] = Counter()
        self._unwritten: Counter[_Kind] = Counter()
        self._flight = SingleFlight(self._write)

    async def add(self, caller: Caller, route: str, cause: str) -> None:
        kind = _Kind(replace(caller, request_id=None), route, cause)
        if kind in self._repeats:
            self._repeats[kind] += 1
        elif len(self._repeats) + len(self._unwritten) >= _MOST_KINDS:
            self._repeats[_OTHERS] += 1
        else:
            self._repeats[kind] = 0
            self._unwritten[_Kind(caller, route, cause)] += 1
            await asyncio.wait([self._flight.next_run()], timeout=_PATIENCE_SECONDS)

    async def flush(self, *, closing: bool = False) -> None:
        """Write the repeats once their minute is over, and whatever could not be written before."""
        if closing or time.monotonic() >= self._began + _WINDOW_SECONDS:
            self._unwritten += self._repeats
            self._repeats, self._began = Counter(), time.monotonic()
        if self._unwritten:
            with suppress(StoreError):
                await self._flight.next_run()

    async def _write(self) -> None:
        counts = self._unwritten.copy()
        await asyncio.to_thread(self._commit, counts)
        self._unwritten -= counts

    def _commit(self, counts: Counter[_Kind]) -> None:
        with self._store.writing() as connection:
            for (caller, route, cause), count in counts.items():
                write_access(connection, caller, "refuse", count, route=route, cause=cause)
