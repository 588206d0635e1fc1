"""Monitoring inside a server, where it must not crowd out predictions."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial

from reticent.errors import ReticentError, StoreError
from reticent.monitoring.replaced import unreported_versions
from reticent.monitoring.report import monitor
from reticent.persistence.storage import SavedModel
from reticent.records.audit.lookup import Selection, has_more_than
from reticent.records.db.store import Store
from reticent.records.reports import KeptReport, keep_report, kept_reports
from reticent.schemas.monitoring import Monitoring
from reticent.schemas.times import now
from reticent.serving.background.trackers import monitor_version
from reticent.serving.errors import ApiError
from reticent.serving.helper_process import HelperProcess
from reticent.serving.registry.registry import ModelRegistry
from reticent.serving.single_flight import SingleFlight
from reticent.wording.notices import operations

_FEW_RECORDS = 5_000
_WORTH_WAITING_FOR = 50_000
_PATIENCE_SECONDS = 1.5
_STORED_FOR = timedelta(minutes=10)
_Key = tuple[str, str]


class MonitoringCache:
    """Reports on many records are kept up by a helper process, and the last of each is stored.

    So alarms are known from the moment that a server starts, and while the records are down.
    """

    def __init__(self, store: Store, location: str, registry: ModelRegistry) -> None:
        self._store, self._location, self._registry = store, location, registry
        self._kept = kept_reports(store)
        self._stored = dict(self._kept)
        self._process = HelperProcess("monitoring_failed")
        self._flights: dict[_Key, SingleFlight[Monitoring]] = {}
        self._catching_up: set[asyncio.Task[None]] = set()
        self.update = SingleFlight(self._report_on_all).next_run

    def close(self) -> None:
        self._process.close()

    async def report(self, saved: SavedModel) -> Monitoring:
        """If a current one would take long, return the last, with a warning that says so."""
        key = saved.name, saved.version
        run, kept = self._next_run(*key), self._kept.get(key)
        if kept and kept.report.predictions > _WORTH_WAITING_FOR:
            await asyncio.wait([run], timeout=_PATIENCE_SECONDS)
            if not run.done():
                late = operations.report_not_current(kept.time)
                return replace(kept.report, warnings=[late, *kept.report.warnings])
        return await run

    def latest(self) -> list[KeptReport]:
        """For each model: its served version's, and that of the version which has its outcomes."""
        found = []
        for name, saved in self._registry.loaded.models.items():
            if kept := self._kept.get((name, saved.version)):
                found += [kept, self._kept.get((name, kept.report.outcomes_in or ""))]
        return list(filter(None, found))

    def _next_run(self, name: str, version: str) -> "asyncio.Future[Monitoring]":
        if (name, version) not in self._flights:
            self._flights[name, version] = SingleFlight(partial(self._make, name, version))
        return self._flights[name, version].next_run()

    async def _make(self, name: str, version: str) -> Monitoring:
        store, began, own = self._store, now(), Selection(model=name, version=version)
        saved = await asyncio.to_thread(self._registry.find, name, version)
        if await asyncio.to_thread(has_more_than, store, own, _FEW_RECORDS):
            report = await self._process.run(monitor_version, self._location, saved)
        else:
            report = await asyncio.to_thread(monitor, store, saved)
        kept = self._kept[name, version] = KeptReport(began, report)
        stored = self._stored.get((name, version))
        if not stored or stored.report != report or stored.time < began - _STORED_FOR:
            with suppress(StoreError):
                await asyncio.to_thread(keep_report, store, kept)
                self._stored[name, version] = kept
        return report

    async def _report_on_all(self) -> None:
        await asyncio.gather(*map(self._report_on, self._registry.loaded.models.values()))

    async def catch_up(self, saved: SavedModel) -> None:
        """Give the reports on a model's versions a moment to become current."""
        run = asyncio.create_task(self._report_on(saved))
        self._catching_up.add(run)
        run.add_done_callback(self._catching_up.discard)
        await asyncio.wait([run], timeout=2 * _PATIENCE_SECONDS)

    async def _report_on(self, saved: SavedModel) -> None:
        name, folder = saved.name, self._registry.folder / saved.name
        with suppress(ReticentError, OSError):  # the report's time then shows that it is old
            with_outcomes = (await self._next_run(name, saved.version)).outcomes_in
            others = await asyncio.to_thread(
                unreported_versions, self._store, folder, saved, self._kept
            )
            for version in dict.fromkeys(filter(None, [with_outcomes, *others])):
                with suppress(ApiError):  # one that no longer loads
                    await self._next_run(name, version)
