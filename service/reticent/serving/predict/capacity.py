"""How much a worker takes on at once. Past that it says 503, and keeps no queue."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from anyio.to_thread import run_sync

from reticent.serving.errors import ApiError

Result = TypeVar("Result")

_LONGEST_WAIT_SECONDS = 15
_THREADS = 3  # more would add no speed, and the event loop would share the GIL with each


def overloaded() -> ApiError:
    message = "The service has all the work that it can take. Try again."
    return ApiError(503, "overloaded", message, headers={"Retry-After": "1"})


class Capacity:
    """The requests in progress, and the bytes that they hold."""

    def __init__(self, most_requests: int, most_bytes: int) -> None:
        self.most_requests, self.most_bytes = most_requests, most_bytes
        self.requests = self.bytes = 0
        self._threads = asyncio.Semaphore(_THREADS)

    async def work(self, job: Callable[[], Result], *, small: bool = False) -> Result:
        """Compute, in a thread unless the job takes about as long as a hand-over to one would."""
        if small:
            return job()
        try:
            async with asyncio.timeout(_LONGEST_WAIT_SECONDS):
                await self._threads.acquire()
        except TimeoutError:
            raise overloaded() from None
        try:
            return await run_sync(job)
        finally:
            self._threads.release()


class Share:
    """One request's part of a worker's capacity, for as long as its ``with`` block lasts."""

    def __init__(self, capacity: Capacity) -> None:
        self._capacity, self._bytes = capacity, 0

    def __enter__(self) -> "Share":
        if self._capacity.requests >= self._capacity.most_requests:
            raise overloaded()
        self._capacity.requests += 1
        return self

    def __exit__(self, *_: object) -> None:
        self._capacity.requests -= 1
        self._capacity.bytes -= self._bytes

    def hold(self, size: int) -> None:
        """One patient still gets through a worker that is full of batches."""
        capacity = self._capacity
        is_large = self._bytes + size > capacity.most_bytes / capacity.most_requests
        if is_large and capacity.bytes + size > capacity.most_bytes:
            raise overloaded()
        self._bytes += size
        capacity.bytes += size
