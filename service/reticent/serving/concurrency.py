"""Slow work that must not hold up requests: shared among callers, or in another process."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Generic, TypeVar

from reticent.isolation import Allowance, Helper, HelperEndedError
from reticent.serving.errors import ApiError

Result = TypeVar("Result")
Abandoned = Callable[[], Awaitable[bool]]
"""Says whether the caller has gone."""

LOWER_PRIORITY = 10

_AMPLE = Allowance(seconds=3600, memory=4 * 2**30, niceness=LOWER_PRIORITY)
_POLL_SECONDS = 0.1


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


class HelperFailedError(ApiError):
    def __init__(self, code: str, cause: str) -> None:
        super().__init__(503, code, f"The work was given up, because {cause}. Try again.")
        self.cause = cause


class HelperProcess:
    """Jobs take turns, so to kill one harms no other. The process starts on first use, and stays.

    A job is killed when it passes the allowance, or when the task that awaits it is cancelled.
    """

    def __init__(self, error_code: str, allowance: Allowance = _AMPLE) -> None:
        self._error_code, self._allowance = error_code, allowance
        self._turn = asyncio.Lock()
        self._thread = ThreadPoolExecutor(1, "helper")  # which waits on the pipes
        self._helper: Helper | None = None
        self._module, self._is_closed = __name__, False

    async def run(self, job: Callable[..., Result], *arguments: object) -> Result:
        async with self._turn:
            if self._is_closed:
                raise HelperFailedError(self._error_code, "the server is stopping")
            self._module = job.__module__
            helper = self._helper if self._helper and self._helper.is_alive else self._start()
            try:
                return await asyncio.wrap_future(self._thread.submit(helper.call, job, *arguments))
            except HelperEndedError as error:
                self.renew()
                raise HelperFailedError(self._error_code, str(error)) from None
            except asyncio.CancelledError:
                self.renew()
                raise

    def renew(self) -> None:
        """Replace the process now, so that the next job need not wait for its imports."""
        if self._helper is not None:
            self._start()

    def close(self) -> None:
        """End it at once, whatever it is doing."""
        self._is_closed = True
        self._stop()
        self._thread.shutdown()

    def _start(self) -> Helper:
        self._stop()
        self._helper = Helper(self._allowance, self._module)
        return self._helper

    def _stop(self) -> None:
        if self._helper is not None:
            self._helper.kill()
            self._thread.submit(self._helper.close)
            self._helper = None


def caller_gone() -> ApiError:
    return ApiError(400, "abandoned", "The caller has gone.")


async def while_wanted(work: Coroutine[Any, Any, Result], abandoned: Abandoned) -> Result:
    """Cancel the work as soon as its caller has gone."""
    task = asyncio.create_task(work)
    task.add_done_callback(_noticed)
    try:
        while not (await asyncio.wait([task], timeout=_POLL_SECONDS))[0]:
            if await abandoned():
                raise caller_gone()
        return task.result()
    finally:
        task.cancel()
