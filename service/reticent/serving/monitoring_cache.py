"""Monitoring inside a server, where it must not crowd out predictions."""

import asyncio
import time
from contextlib import suppress

from reticent.errors import StoreError
from reticent.monitoring.report import monitor
from reticent.persistence.storage import SavedModel
from reticent.records.lookup import Selection
from reticent.records.removal import count_records
from reticent.records.store import Store
from reticent.schemas.monitoring import Monitoring
from reticent.serving.errors import ApiError
from reticent.serving.helper_process import HelperProcess
from reticent.serving.registry import ModelRegistry

_FEW_RECORDS = 10_000
_REST_PER_WORK = 10
_SCRAPE_SECONDS = 3


class MonitoringCache:
    def __init__(self, store: Store, location: str, registry: ModelRegistry) -> None:
        self._store, self._location, self._registry = store, location, registry
        self._turn = asyncio.Lock()
        self._kept: dict[tuple[str, str], tuple[float, Monitoring]] = {}
        self._latest: list[Monitoring] = []
        self._round: asyncio.Task[None] | None = None

    async def report(self, saved: SavedModel) -> Monitoring:
        """One at a time. A report on many records is made in another process, and kept a while."""
        async with self._turn:
            started, key = time.monotonic(), (saved.name, saved.version)
            self._kept = {k: kept for k, kept in self._kept.items() if kept[0] > started}
            if key in self._kept:
                return self._kept[key][1]
            own = Selection(model=saved.name, version=saved.version)
            if await asyncio.to_thread(count_records, self._store, own) <= _FEW_RECORDS:
                return await asyncio.to_thread(monitor, self._store, saved)
            process = HelperProcess("monitoring_failed")
            try:
                report = await process.run(_monitor_at, self._location, saved)
            finally:
                process.close(wait=False)
            self._kept[key] = (started + _REST_PER_WORK * (time.monotonic() - started), report)
            return report

    async def latest(self) -> list[Monitoring]:
        """For a scrape, which cannot wait for many records: it then gets the reports before."""
        if self._round is None or self._round.done():
            self._round = asyncio.create_task(self._report_on_all())
        await asyncio.wait([self._round], timeout=_SCRAPE_SECONDS)
        return self._latest

    async def _report_on_all(self) -> None:
        reports = []
        for name, saved in self._registry.loaded.models.items():
            with suppress(StoreError, ApiError):  # the gauges then go missing, rather than stale
                reports.append(report := await self.report(saved))
                if report.outcomes_in:
                    earlier = await asyncio.to_thread(self._registry.find, name, report.outcomes_in)
                    reports.append(await self.report(earlier))
        self._latest = reports


def _monitor_at(location: str, saved: SavedModel) -> Monitoring:
    with Store(location, create=False) as store:
        return monitor(store, saved)
