"""Monitoring and shadow versions inside a server, where they must not crowd out predictions."""

import asyncio
import json
import logging
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import cache, partial
from typing import TypeVar

from pydantic import TypeAdapter

from reticent.errors import ModelError, ReticentError, StoreError
from reticent.monitoring.outdated import EarlierVersions, begin_report
from reticent.monitoring.report import monitor, one_of_several, with_alarms_of
from reticent.persistence.shadow import find_shadow
from reticent.persistence.storage import SavedModel
from reticent.records.alarms import changes_alarms, versions_with_open_alarms
from reticent.records.audit.lookup import Selection, has_more_than
from reticent.records.db.store import Store
from reticent.records.monitoring import KeptReport, keep_report, kept_report, kept_reports
from reticent.schemas.monitoring import Monitoring, ShadowComparison
from reticent.serving.background import trackers
from reticent.serving.background.sharing import SharedWork, Task
from reticent.serving.concurrency import HelperProcess, SingleFlight
from reticent.serving.errors import ApiError
from reticent.serving.registry.models import ModelRegistry
from reticent.wording.notices import operations

logger = logging.getLogger("reticent")

Result = TypeVar("Result")
_Key = tuple[str, str, float | None]
"""A model, a version, and a horizon unless the report is of them all."""

_FEW_RECORDS = 5_000
_WORTH_WAITING_FOR = 50_000
_PATIENCE_SECONDS, _SHADOW_PATIENCE_SECONDS = 1.5, 20
_STORED_FOR = timedelta(minutes=10)
_ROUND_SECONDS = 10
_REPORT, _COMPARISON = TypeAdapter(KeptReport), TypeAdapter(ShadowComparison)


class _Keeper:
    """A helper process, which keeps what it has read for the tasks that this worker holds."""

    def __init__(self, location: str, shared: SharedWork, error_code: str) -> None:
        self._location, self._shared, self._keeps_any = location, shared, False
        self.process = HelperProcess(error_code)

    async def _run(self, job: Callable[..., Result], *arguments: object) -> Result:
        try:
            return await self.process.run(job, self._location, *arguments)
        finally:
            self._keeps_any = True

    async def revise(self) -> None:
        """Have it forget erased patients, also in reports that nobody asks for."""
        if self._keeps_any:
            self._keeps_any = await self._run(trackers.revise, self._shared.held)


class MonitoringCache(_Keeper):
    """Reports on many records are kept up by one worker's helper, and the last of each is stored.

    So alarms are known from the moment that a server starts, and while the records are down.
    """

    def __init__(
        self, store: Store, location: str, registry: ModelRegistry, shared: SharedWork
    ) -> None:
        super().__init__(location, shared, "monitoring_failed")
        self._store, self._registry = store, registry
        self._kept: dict[_Key, KeptReport] = {
            (*whose, None): kept for whose, kept in kept_reports(store).items()
        }
        self._stored: dict[_Key, KeptReport] = {}
        self._flight = cache(lambda *key: SingleFlight(partial(self._make, *key)))
        self._earlier = cache(lambda name: EarlierVersions(store, registry.folder / name, name))
        self._rounds = cache(lambda name: SingleFlight(partial(self._judge_earlier, name)))
        self._alarmed: dict[str, set[str]] = {}
        """By model: the versions with an open alarm."""
        self._caught_up: dict[str, float] = {}
        self._catching_up: set[asyncio.Task[None]] = set()
        self.update = SingleFlight(self._report_on_all).next_run

    async def report(self, saved: SavedModel, horizon: float | None = None) -> Monitoring:
        """If a current one would take long, return the last, with a warning that says so."""
        whose, horizon = (saved.name, saved.version), one_of_several(saved, horizon)
        if horizon is None:
            return await self._current((*whose, None))
        both = self._current((*whose, None)), self._current((*whose, horizon))
        return with_alarms_of(*await asyncio.gather(*both))

    async def _current(self, key: _Key) -> Monitoring:
        run: asyncio.Future[Monitoring] = self._flight(*key).next_run()
        kept = self._kept.get(key)
        if kept and kept.report.predictions > _WORTH_WAITING_FOR:
            await asyncio.wait([run], timeout=_PATIENCE_SECONDS)
            if not run.done():
                late = operations.report_not_current(kept.time)
                return replace(kept.report, warnings=[late, *kept.report.warnings])
        return await run

    def latest(self) -> list[KeptReport]:
        """For each model: its served version's, and those with its outcomes or an open alarm."""
        found: list[KeptReport] = []
        for name, saved in self._registry.loaded.models.items():
            found += filter(None, [self._kept.get((name, saved.version, None))])
            for version in self._watched(saved):
                if kept := self._kept.get((name, version, None)):
                    checked = self._earlier(name).current_at(version, kept.time)
                    found.append(KeptReport(checked, kept.report))
        return found

    def _watched(self, served: SavedModel) -> list[str]:
        kept = self._kept.get((served.name, served.version, None))
        found = {kept.report.outcomes_in if kept else None, *self._alarmed.get(served.name, ())}
        return sorted(version for version in found if version and version != served.version)

    async def _make(self, name: str, version: str, horizon: float | None) -> Monitoring:
        key, selection = (name, version, horizon), Selection(model=name, version=version)
        saved = await asyncio.to_thread(self._registry.find, name, version)
        served = self._registry.loaded.models.get(name, saved)
        if await asyncio.to_thread(has_more_than, self._store, selection, _FEW_RECORDS):
            task = _task_name(saved, horizon)
            job = trackers.monitor_version, task, saved, horizon, _task_name(served, None)
            make = partial(self._judge, saved, horizon, partial(self._run, *job))
            kept = await self._shared.result(Task(task, make, _REPORT, self._flight(*key).next_run))
        else:
            read = partial(asyncio.to_thread, monitor, self._store, saved, horizon)
            kept = await self._judge(saved, horizon, read)
        self._kept[key] = kept
        return kept.report

    async def _judge(
        self, saved: SavedModel, horizon: float | None, read: Callable[[], Awaitable[Monitoring]]
    ) -> KeptReport:
        store, version, key = self._store, saved.version, (saved.name, saved.version, horizon)
        served = self._registry.loaded.models.get(saved.name, saved).version
        basis = await asyncio.to_thread(begin_report, store, saved)
        report = await read()
        kept = KeptReport(basis.time, report)
        stored = self._stored.get(key)
        is_stored = stored and stored.report == report and stored.time > basis.time - _STORED_FOR
        if horizon is None and (
            version != served or not is_stored or changes_alarms(report, basis.episodes)
        ):
            with suppress(StoreError):
                if await asyncio.to_thread(keep_report, store, report, basis):
                    self._stored[key] = kept
        return kept

    async def _report_on_all(self) -> None:
        await asyncio.gather(*map(self._report_on, self._registry.loaded.models))

    async def catch_up(self, name: str, max_age: float = 0) -> None:
        """Give a model's reports a moment to become current, unless they had one that lately."""
        if time.monotonic() < self._caught_up.get(name, -math.inf) + max_age:
            return
        self._caught_up[name] = time.monotonic()
        run = asyncio.create_task(self._report_on(name))
        self._catching_up.add(run)
        run.add_done_callback(self._catching_up.discard)
        await asyncio.wait([run], timeout=2 * _PATIENCE_SECONDS)

    async def _report_on(self, name: str) -> None:
        """If a step fails, the report's time shows that it is old."""
        with suppress(ReticentError, OSError):
            await self._flight(name, self._registry.current(name).version, None).next_run()
        # A long round goes on alone, so that the served version keeps its turns.
        with suppress(ReticentError, OSError, TimeoutError):
            async with asyncio.timeout(_ROUND_SECONDS):
                await self._rounds(name).next_run()

    async def _judge_earlier(self, name: str) -> None:
        """One at a time, and only those whose records have changed."""
        store, served = self._store, self._registry.current(name)
        for version in await asyncio.to_thread(self._earlier(name).outdated, served.version):
            try:
                await self._flight(name, version, None).next_run()
            except ApiError as error:  # such as one that no longer loads
                _warn_once(operations.version_not_monitored(version, str(error)).message)
        self._alarmed[name] = await asyncio.to_thread(versions_with_open_alarms, store, name)
        for version in self._watched(served):  # which another worker may have judged
            if kept := await asyncio.to_thread(kept_report, store, name, version):
                self._kept[name, version, None] = kept


class Shadows(_Keeper):
    """Only a helper process of their own ever loads a shadow version."""

    def __init__(self, location: str, registry: ModelRegistry, shared: SharedWork) -> None:
        super().__init__(location, shared, "shadow_failed")
        self._registry = registry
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
        task = _task_name(served, shadow.name)
        make = partial(self._run, trackers.compare_shadow, task, served, shadow)
        try:
            return await self._shared.result(
                Task(task, make, _COMPARISON, self._flight(name).next_run)
            )
        except (ApiError, StoreError):
            raise
        except Exception as error:  # of which only a refusal's words are safe to repeat
            cause = error if isinstance(error, ModelError) else f"{type(error).__name__}."
            message = f"The shadow of {name!r} failed: {cause}"
            raise ApiError(503, "shadow_failed", message) from None


@cache
def _warn_once(message: str) -> None:
    logger.warning("%s", message)


def _task_name(saved: SavedModel, part: float | str | None) -> str:
    """A replica that lacks a model's secret cannot make the report of one that has it."""
    return json.dumps([saved.name, saved.version, part, bool(saved.model.metadata.unopened)])
