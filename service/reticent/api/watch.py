"""Monitoring inside a server, where it must not crowd out predictions."""

import asyncio
import time
from contextlib import suppress
from functools import partial

from fastapi.concurrency import run_in_threadpool

from reticent.errors import StoreError
from reticent.model.catalogue import Catalogue
from reticent.model.storage import SavedModel
from reticent.records.monitoring import Monitoring, monitor
from reticent.records.store import Store

_REST_PER_WORK = 20
_QUICK_SECONDS = 0.25
_SCRAPE_SECONDS = 3


class Watch:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._turn = asyncio.Lock()
        self._reports: list[Monitoring] = []
        self._round: asyncio.Task[None] | None = None
        self._rest_until = 0.0

    async def report(self, saved: SavedModel) -> Monitoring:
        """Read the records afresh, one report at a time."""
        async with self._turn:
            return await run_in_threadpool(partial(monitor, self._store, saved))

    async def latest(self, catalogue: Catalogue) -> list[Monitoring]:
        """For a scrape: reports on the served versions, which with many records may be older."""
        if (self._round is None or self._round.done()) and time.monotonic() >= self._rest_until:
            self._round = asyncio.create_task(self._report_on_all(catalogue))
        if self._round is not None:
            await asyncio.wait([self._round], timeout=_SCRAPE_SECONDS)
        served = {(name, saved.version) for name, saved in catalogue.models.items()}
        return [report for report in self._reports if (report.model, report.version) in served]

    async def _report_on_all(self, catalogue: Catalogue) -> None:
        started = time.monotonic()
        with suppress(StoreError):  # which a gauge of its own shows
            self._reports = [await self.report(saved) for saved in catalogue.models.values()]
            work = time.monotonic() - started
            self._rest_until = started + _REST_PER_WORK * max(work - _QUICK_SECONDS, 0)
