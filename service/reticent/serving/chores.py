"""What a worker does between requests: take up new versions, monitor, and tidy the records."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial

from anyio.to_thread import run_sync

from reticent.errors import ReticentError
from reticent.records import Caller
from reticent.records.access.credentials import forget_expired
from reticent.records.access.retention import prune_accesses
from reticent.records.maintenance.removal import finish_erasures, prune
from reticent.serving.background.sharing import POLL_SECONDS
from reticent.serving.service import Service
from reticent.study.durations import seconds_in

logger = logging.getLogger("reticent")

_HOUR = 3600
_Job = Callable[[], Awaitable[object]]


def _jobs(service: Service) -> list[tuple[_Job, float]]:
    """Each with the seconds between its rounds."""
    store = service.store
    jobs: list[tuple[_Job, float]] = [
        (partial(run_sync, service.registry.reload), 1),
        (service.refusals.flush, 5),
        (partial(asyncio.to_thread, finish_erasures, store), 5),
        (service.shared.serve_others, POLL_SECONDS),
        (service.shadows.update, 10),
        (service.shadows.revise, 10),
        (service.monitoring.revise, 10),
        (service.monitoring.update, 60),
        (partial(asyncio.to_thread, forget_expired, store), _HOUR),
    ]
    if retention := service.settings.retention:
        seconds = seconds_in(retention)
        for name, saved in service.registry.loaded.models.items():
            if seconds <= saved.model.metadata.study.seconds_to_settle:
                logger.warning("Records of %r will expire before their outcomes are due.", name)
        pruning = partial(asyncio.to_thread, prune, store, seconds, Caller("server"))
        jobs.append((pruning, min(_HOUR, max(seconds, 1))))
    if retention := service.settings.access_retention:
        seconds = seconds_in(retention)
        pruning = partial(asyncio.to_thread, prune_accesses, store, seconds, Caller("server"))
        jobs.append((pruning, min(_HOUR, max(seconds, 1))))
    return jobs


@asynccontextmanager
async def background_tasks(service: Service) -> AsyncIterator[None]:
    tasks = [asyncio.create_task(_repeat(*job)) for job in _jobs(service)]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await service.refusals.flush(closing=True)


async def _repeat(job: _Job, seconds: float) -> None:
    last = None
    while True:
        trouble = None
        try:
            await job()
        except ReticentError as error:
            trouble = str(error)
        except Exception as error:  # the next round may fare better
            trouble = f"Unexpected {type(error).__name__} in a background task."
        if trouble and trouble != last:
            logger.error("%s", trouble)
        last = trouble
        await asyncio.sleep(seconds)
