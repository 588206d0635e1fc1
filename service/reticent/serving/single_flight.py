"""Sharing slow work among those who want it, so that it never piles up."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, Generic, TypeVar

Result = TypeVar("Result")


class SingleFlight(Generic[Result]):
    """One run at a time. Each caller gets a run that began after they asked, and so is current."""

    def __init__(self, work: Callable[[], Coroutine[Any, Any, Result]], pause: float = 0) -> None:
        self._work, self._pause = work, pause
        self._turn = asyncio.Lock()
        self._waiting: asyncio.Task[Result] | None = None
        self._began = -pause

    def next_run(self) -> "asyncio.Future[Result]":
        """To cancel what this returns, or to ignore its error, does the others no harm."""
        if self._waiting is None:
            self._waiting = asyncio.create_task(self._run())
            self._waiting.add_done_callback(_noticed)
        run = asyncio.shield(self._waiting)
        run.add_done_callback(_noticed)
        return run

    async def _run(self) -> Result:
        async with self._turn:
            clock = asyncio.get_running_loop().time
            await asyncio.sleep(self._began + self._pause - clock())
            self._waiting, self._began = None, clock()
            return await self._work()


def _noticed(future: "asyncio.Future[Any]") -> None:
    """Or asyncio would log the error, whose text may quote a patient."""
    if not future.cancelled():
        future.exception()
