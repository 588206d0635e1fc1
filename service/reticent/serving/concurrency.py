"""Slow work that must not hold up requests: shared among callers, or in another process."""

import asyncio
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing.connection import Connection
from typing import Any, Generic, TypeVar

from threadpoolctl import threadpool_limits

from reticent.serving.errors import ApiError

Result = TypeVar("Result")

_LOWER_PRIORITY = 10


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


class HelperProcess:
    """Started on first use, and again after it has ended."""

    def __init__(self, error_code: str) -> None:
        self._error_code = error_code
        self._pool: ProcessPoolExecutor | None = None
        self._lifeline: Connection | None = None

    async def run(self, job: Callable[..., Result], *arguments: object) -> Result:
        if self._pool is None:
            context = multiprocessing.get_context("spawn")
            watched, self._lifeline = context.Pipe(duplex=False)
            self._pool = ProcessPoolExecutor(1, context, _start, (watched,))
        pool = self._pool
        try:
            return await asyncio.wrap_future(pool.submit(job, *arguments))
        except BrokenProcessPool:
            if self._pool is pool:
                self.close()
            raise ApiError(503, self._error_code, "A helper process ended. Try again.") from None

    def close(self) -> None:
        """End it at once, whatever it is doing."""
        if self._pool is not None and self._lifeline is not None:
            self._lifeline.close()
            self._pool.shutdown(cancel_futures=True)
            self._pool = None


def _start(lifeline: Connection) -> None:
    threadpool_limits(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the server finishes its requests, then ends us
    if hasattr(os, "nice"):
        os.nice(_LOWER_PRIORITY)
    threading.Thread(target=_end_with, args=(lifeline,), daemon=True).start()


def _end_with(lifeline: Connection) -> None:
    """The pipe ends when the server closes it, or is killed."""
    lifeline.poll(None)
    os._exit(1)
