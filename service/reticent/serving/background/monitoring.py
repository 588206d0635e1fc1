"""Monitoring and shadow versions inside a server, where they must not crowd out predictions."""

import asyncio
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import cache, partial
from pathlib import Path
from typing import TypeVar

from reticent.errors import ModelError, ReticentError, StoreError
from reticent.monitoring.report import VersionMonitor, monitor, unreported_versions
from reticent.monitoring.shadow import ShadowMonitor
from reticent.persistence.shadow import find_shadow
from reticent.persistence.storage import SavedModel, load_model
from reticent.records.audit.lookup import Selection, has_more_than
from reticent.records.db.store import Store
from reticent.records.monitoring import KeptReport, keep_report, kept_reports
from reticent.schemas.monitoring import Monitoring, ShadowComparison
from reticent.schemas.times import now
from reticent.serving.concurrency import HelperProcess, SingleFlight
from reticent.serving.errors import ApiError
from reticent.serving.registry.models import ModelRegistry
from reticent.wording.notices import operations

Tracker = TypeVar("Tracker", VersionMonitor, ShadowMonitor)

_FEW_RECORDS = 5_000
_WORTH_WAITING_FOR = 50_000
_PATIENCE_SECONDS, _SHADOW_PATIENCE_SECONDS = 1.5, 20
_STORED_FOR = timedelta(minutes=10)
_STATEMENT_SECONDS = 60
_VERSIONS_PER_MODEL = 3  # the served one, the one with outcomes, and one that somebody asks for

# What a helper process keeps between calls, so that each reads only the records since the last.
_versions: defaultdict[str, dict[object, VersionMonitor]] = defaultdict(dict)
_shadows: defaultdict[str, dict[object, ShadowMonitor]] = defaultdict(dict)


class MonitoringCache:
    """Reports on many records are kept up by a helper process, and the last of each is stored.

    So alarms are known from the moment that a server starts, and while the records are down.
    """

    def __init__(self, store: Store, location: str, registry: ModelRegistry) -> None:
        self._store, self._location, self._registry = store, location, registry
        self._kept = kept_reports(store)
        self._stored = dict(self._kept)
        self.process = HelperProcess("monitoring_failed")
        self._flight = cache(lambda *key: SingleFlight(partial(self._make, *key)))
        self._catching_up: set[asyncio.Task[None]] = set()
        self.update = SingleFlight(self._report_on_all).next_run

    async def report(self, saved: SavedModel) -> Monitoring:
        """If a current one would take long, return the last, with a warning that says so."""
        key = saved.name, saved.version
        run: asyncio.Future[Monitoring] = self._flight(*key).next_run()
        kept = self._kept.get(key)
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

    async def _make(self, name: str, version: str) -> Monitoring:
        store, began, selection = self._store, now(), Selection(model=name, version=version)
        saved = await asyncio.to_thread(self._registry.find, name, version)
        if await asyncio.to_thread(has_more_than, store, selection, _FEW_RECORDS):
            report = await self.process.run(_monitor_version, self._location, saved)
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
            with_outcomes = (await self._flight(name, saved.version).next_run()).outcomes_in
            others = await asyncio.to_thread(
                unreported_versions, self._store, folder, saved, self._kept
            )
            for version in dict.fromkeys(filter(None, [with_outcomes, *others])):
                with suppress(ApiError):  # one that no longer loads
                    await self._flight(name, version).next_run()


class Shadows:
    """Only a helper process of their own ever loads a shadow version."""

    def __init__(self, location: str, registry: ModelRegistry) -> None:
        self._location, self._registry = location, registry
        self.process = HelperProcess("shadow_failed")
        self._flight = cache(lambda name: SingleFlight(partial(self._compare, name)))
        self.latest: list[ShadowComparison] = []

    async def comparison(self, name: str) -> ShadowComparison:
        try:
            async with asyncio.timeout(_SHADOW_PATIENCE_SECONDS):
                return await self._flight(self._registry.current(name).name).next_run()
        except TimeoutError:
            message = "The shadow is still scoring the records. Try again."
            raise ApiError(503, "shadow_busy", message, headers={"Retry-After": "10"}) from None

    async def update(self) -> None:
        """Score what has come in. Raise the first fault, once every model has had its turn."""
        runs = [self._flight(name).next_run() for name in self._registry.loaded.models]
        results = await asyncio.gather(*runs, return_exceptions=True)
        self.latest = [result for result in results if isinstance(result, ShadowComparison)]
        for result in results:
            if isinstance(result, ReticentError) and getattr(result, "status", None) != 404:
                raise result

    async def _compare(self, name: str) -> ShadowComparison:
        served = self._registry.current(name)
        if (shadow := await asyncio.to_thread(find_shadow, self._registry.folder / name)) is None:
            raise ApiError(404, "no_shadow", "This model has no shadow version.")
        try:
            return await self.process.run(_compare_shadow, self._location, served, shadow)
        except (ApiError, StoreError):
            raise
        except Exception as error:  # of which only a refusal's words are safe to repeat
            cause = error if isinstance(error, ModelError) else f"{type(error).__name__}."
            message = f"The shadow of {name!r} failed: {cause}"
            raise ApiError(503, "shadow_failed", message) from None


def _monitor_version(location: str, saved: SavedModel) -> Monitoring:
    trackers = _versions[saved.name]
    tracker = _take(trackers, saved.version) or VersionMonitor(_store(location), saved)
    report = tracker.report()
    trackers[saved.version] = tracker
    if len(trackers) > _VERSIONS_PER_MODEL:
        del trackers[next(iter(trackers))]
    return report


def _compare_shadow(location: str, served: SavedModel, shadow: Path) -> ShadowComparison:
    key = served.version, shadow
    tracker = _take(_shadows[served.name], key) or ShadowMonitor(
        _store(location), served, replace(load_model(shadow), name=served.name)
    )
    report = tracker.report()
    _shadows[served.name] = {key: tracker}
    return report


def _take(trackers: dict[object, Tracker], key: object) -> Tracker | None:
    """Put it back only after it succeeds, since a failure leaves it half updated."""
    tracker = trackers.pop(key, None)
    return tracker if tracker and tracker.feed.is_intact() else None


@cache
def _store(location: str) -> Store:
    return Store(location, create=False, patience=_STATEMENT_SECONDS)
