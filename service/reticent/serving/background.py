"""What a worker does between requests: take up new versions, and remove expired records."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from reticent.errors import ReticentError
from reticent.records.credentials import forget_expired
from reticent.records.removal import prune
from reticent.serving.service import Service
from reticent.study.durations import seconds_in

logger = logging.getLogger("reticent")

_RELOAD_SECONDS = 1
_PRUNE_SECONDS = 3600


@asynccontextmanager
async def background_tasks(service: Service) -> AsyncIterator[None]:
    tasks = [asyncio.create_task(_repeat(service.registry.reload, _RELOAD_SECONDS))]
    tasks.append(
        asyncio.create_task(_repeat(lambda: forget_expired(service.store), _PRUNE_SECONDS))
    )
    if retention := service.settings.retention:
        seconds = seconds_in(retention)
        for name, saved in service.registry.loaded.models.items():
            if seconds <= saved.model.metadata.study.seconds_to_settle:
                logger.warning("Records of %r will expire before their outcomes are due.", name)
        job = _repeat(
            lambda: prune(service.store, seconds, "server"), min(_PRUNE_SECONDS, max(seconds, 1))
        )
        tasks.append(asyncio.create_task(job))
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()


async def _repeat(job: Callable[[], object], seconds: float) -> None:
    last = None
    while True:
        trouble = None
        try:
            await asyncio.to_thread(job)
        except ReticentError as error:
            trouble = str(error)
        except Exception as error:  # the next round may fare better
            trouble = f"Unexpected {type(error).__name__} in a background task."
        if trouble and trouble != last:
            logger.error("%s", trouble)
        last = trouble
        await asyncio.sleep(seconds)
