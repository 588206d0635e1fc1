"""Recording predictions before they are answered, many requests to a commit."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from reticent.errors import StoreError
from reticent.records.entries import Entry, add_entries
from reticent.records.store import Store

_PATIENCE_SECONDS = 10


class Journal:
    """While one commit is on its way to the disk, the requests that arrive gather for the next."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._thread = ThreadPoolExecutor(1, "journal")
        self._waiting: list[tuple[list[Entry], asyncio.Future[None]]] = []
        self._writer: asyncio.Task[None] | None = None

    async def write(self, entries: list[Entry]) -> None:
        """Return once the entries are durable, or raise ``StoreError``."""
        committed = asyncio.get_running_loop().create_future()
        self._waiting.append((entries, committed))
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._commit_all())
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                await committed
        except TimeoutError:
            self._waiting = [item for item in self._waiting if item[1] is not committed]
            raise StoreError(f"The records at {self._store.name} do not answer.") from None

    def close(self) -> None:
        self._thread.shutdown(wait=False)

    async def _commit_all(self) -> None:
        loop = asyncio.get_running_loop()
        while self._waiting:
            group, self._waiting = self._waiting, []
            entries = [entry for own, _ in group for entry in own]
            failure = None
            try:
                await loop.run_in_executor(self._thread, add_entries, self._store, entries)
            except Exception as error:  # whatever it is, every waiting request must hear of it
                failure = error
            for _, committed in group:
                if committed.done():
                    continue
                if failure is None:
                    committed.set_result(None)
                else:
                    committed.set_exception(failure)
