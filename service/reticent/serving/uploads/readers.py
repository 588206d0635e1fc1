"""The processes that read uploaded files. A worker itself never opens one."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TypeVar
from weakref import WeakValueDictionary

from reticent.isolation import Allowance
from reticent.serving.concurrency import LOWER_PRIORITY, HelperFailedError, HelperProcess
from reticent.serving.errors import ApiError
from reticent.serving.predict.capacity import overloaded
from reticent.serving.settings import Settings
from reticent.serving.uploads.tables import UploadedFile

Result = TypeVar("Result")

_PROCESSES = 2


class Readers:
    """A caller's files take turns, so that one caller never has every process."""

    def __init__(self, settings: Settings) -> None:
        seconds = settings.max_upload_seconds
        allowance = Allowance(seconds, settings.max_upload_memory, LOWER_PRIORITY)
        self._all = [HelperProcess("unreadable", allowance) for _ in range(_PROCESSES)]
        self._free: asyncio.LifoQueue[HelperProcess] = asyncio.LifoQueue()  # the warm one first
        for process in self._all:
            self._free.put_nowait(process)
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._longest_wait = 2 * seconds

    async def read(
        self, caller: str, job: Callable[..., Result], file: UploadedFile, *arguments: object
    ) -> Result:
        """Return ``job(file, *arguments)``. To cancel this kills the job."""
        async with self._process_for(caller) as process:
            try:
                return await process.run(job, file, *arguments)
            except HelperFailedError as error:
                message = (
                    f"The table could not be read, because {error.cause}. It may be damaged, or "
                    "far larger inside than it looks. If it is sound, send it in parts, as CSV."
                )
                raise ApiError(422, "invalid_table", message) from None
            finally:
                if file.may_corrupt_memory:
                    process.renew()

    def close(self) -> None:
        for process in self._all:
            process.close()

    @asynccontextmanager
    async def _process_for(self, caller: str) -> AsyncIterator[HelperProcess]:
        async with AsyncExitStack() as held:
            try:
                async with asyncio.timeout(self._longest_wait):
                    await held.enter_async_context(self._turns.setdefault(caller, asyncio.Lock()))
                    process = await self._free.get()
            except TimeoutError:
                raise overloaded() from None
            held.callback(self._free.put_nowait, process)
            yield process
