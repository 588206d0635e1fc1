"""Whether the records can be written, answered in time even if they do not answer at all."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from reticent.errors import StoreError
from reticent.records.db.formats import FormatError
from reticent.records.db.store import Store
from reticent.records.maintenance.health import Status, read_status, try_writing
from reticent.serving.concurrency import SingleFlight

_PATIENCE_SECONDS = 2.5
_FORMAT_SECONDS = 0.5
_PAUSE_SECONDS = 0.2  # anyone may ask for readiness, and must not be able to keep the disk busy


class RecordsHealth:
    def __init__(self, store: Store) -> None:
        self._store, self._threads = store, ThreadPoolExecutor(2, "health")
        self._flight = SingleFlight(self._probe, _PAUSE_SECONDS)
        self._format_flight = SingleFlight(self._read_format)
        self._other_format: str | None = None
        self.status: Status | None = None
        """As it was last read."""

    def close(self) -> None:
        self._threads.shutdown(wait=False)

    async def check(self) -> None:
        """Raise ``StoreError`` unless a prediction could be recorded now."""
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                await self._flight.next_run()
        except TimeoutError:
            raise StoreError(f"The records at {self._store.name} do not answer.") from None

    async def check_format(self) -> None:
        """Raise ``FormatError`` if another release has migrated the records.

        If they do not answer, what they last said holds, so that monitoring can report the outage.
        """
        await asyncio.wait([self._format_flight.next_run()], timeout=_FORMAT_SECONDS)
        if self._other_format:
            raise FormatError(self._other_format)

    async def _read_format(self) -> None:
        loop = asyncio.get_running_loop()
        try:
            await loop.run_in_executor(self._threads, self._store.check_format)
        except FormatError as error:
            self._other_format = str(error)
        else:
            self._other_format = None

    async def _probe(self) -> None:
        loop = asyncio.get_running_loop()
        self.status = await loop.run_in_executor(self._threads, read_status, self._store)
        await loop.run_in_executor(self._threads, try_writing, self._store)
