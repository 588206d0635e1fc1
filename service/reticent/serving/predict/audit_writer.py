"""Recording predictions before they are answered, many requests to a commit."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from reticent.errors import StoreError
from reticent.records.audit.entries import Batch, Earlier, add_batches, add_large_batch
from reticent.records.db.store import Store

_Group = list[tuple[Batch, asyncio.Future[Earlier | None]]]

_PATIENCE_SECONDS = 10


class AuditWriter:
    """While one commit is on its way to the disk, the requests that arrive gather for the next."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._thread = ThreadPoolExecutor(1, "audit-writer")
        self._large = ThreadPoolExecutor(1, "audit-writer-large")
        self._waiting: _Group = []
        self._writer: asyncio.Task[None] | None = None
        self.under_way: asyncio.Future[list[Earlier | None]] | None = None
        """The commit in progress."""

    async def write(self, batch: Batch) -> Earlier | None:
        """Return once the batch, or one with its key, is durable; or raise ``StoreError``."""
        committed: asyncio.Future[Earlier | None] = asyncio.get_running_loop().create_future()
        self._waiting.append((batch, committed))
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._commit_all())
        return await committed

    async def write_large(self, batch: Batch) -> Earlier | None:
        """As ``write``, in a commit of its own, so that no small request waits in its group."""
        loop = asyncio.get_running_loop()
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                return await loop.run_in_executor(self._large, add_large_batch, self._store, batch)
        except TimeoutError:
            raise self._silent() from None

    def close(self) -> None:
        for thread in (self._thread, self._large):
            thread.shutdown(wait=False)

    def _silent(self) -> StoreError:
        return StoreError(f"The records at {self._store.name} do not answer.")

    async def _commit_all(self) -> None:
        while self._waiting:
            group, self._waiting = self._waiting, []
            try:
                results = await self._commit([batch for batch, _ in group])
            except TimeoutError:  # those in the queue would only wait as long again
                group, self._waiting = group + self._waiting, []
                _fail(group, self._silent())
            except Exception as error:  # whatever it is, every waiting request must hear of it
                _fail(group, error)
            else:
                for (_, committed), result in zip(group, results, strict=True):
                    if not committed.done():
                        committed.set_result(result)

    async def _commit(self, batches: list[Batch]) -> list[Earlier | None]:
        loop = asyncio.get_running_loop()
        self.under_way = loop.run_in_executor(self._thread, add_batches, self._store, batches)
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                return await self.under_way
        finally:
            self.under_way = None


def _fail(group: _Group, error: Exception) -> None:
    for _, committed in group:
        if not committed.done():
            committed.set_exception(error)
