"""How much a worker takes on at once. Past that it says 503, and keeps no queue.

There are two lanes. The bedside's is for one patient's prediction or chart, and the general lane
is for all else. Each has its own places, bytes and threads.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import TypeVar

from anyio import CapacityLimiter
from anyio.to_thread import current_default_thread_limiter, run_sync

from reticent.serving.errors import ApiError

Result = TypeVar("Result")

_LONGEST_WAIT_SECONDS, _PROBE_SECONDS = 15, 2.5
_MOST_PAUSES, _PAUSE_SECONDS = 20, 0.005
# More would add no speed, and the event loop would share the GIL with each.
_THREADS, _COMPUTING_THREADS = 8, 2

_share: ContextVar["Share | None"] = ContextVar("share", default=None)


def overloaded() -> ApiError:
    message = "The service has all the work that it can take. Try again."
    return ApiError(503, "overloaded", message, headers={"Retry-After": "1"})


def at_bedside() -> bool:
    """Whether the request that is being served has the bedside's lane."""
    share = _share.get()
    return share is not None and share.lane is share.capacity.bedside


async def in_thread(job: Callable[..., Result], *arguments: object) -> Result:
    """Use one of the threads of this request's lane, for a job that mostly waits."""
    share = _share.get()
    lane = share and share.lane
    return await run_sync(job, *arguments, limiter=lane.threads if lane else None)


class Lane:
    """The requests in progress, and the bytes that they hold."""

    def __init__(self, most_requests: int, most_bytes: int, threads: CapacityLimiter) -> None:
        self.most_requests, self.most_bytes, self.threads = most_requests, most_bytes, threads
        self.requests = self.bytes = 0
        self.computing = asyncio.Semaphore(_COMPUTING_THREADS)

    @property
    def is_full(self) -> bool:
        """Only replies that nobody reads can take the bytes this far past their limit."""
        return self.requests >= self.most_requests or self.bytes > 2 * self.most_bytes

    def has_room(self, held: int, more: int) -> bool:
        """A small request still gets through a lane that is full of large ones."""
        is_small = held + more <= self.most_bytes / self.most_requests
        return is_small or self.bytes + more <= self.most_bytes


class Arrivals:
    """Bodies on their way to the bedside's lane. They hold no place, and the slowest give way."""

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes, self._bytes = most_bytes, 0
        self._bodies: dict[Share, tuple[int, Callable[[], None]]] = {}

    def note(self, share: "Share", size: int, give_up: Callable[[], None]) -> None:
        self._bytes += size - self._bodies.get(share, (0, None))[0]
        self._bodies[share] = size, give_up
        while self._bytes > self._most_bytes:
            oldest, (_, stop) = next(iter(self._bodies.items()))
            self.forget(oldest)
            stop()

    def forget(self, share: "Share") -> None:
        self._bytes -= self._bodies.pop(share, (0, None))[0]


class Capacity:
    """Make it in the worker's event loop."""

    def __init__(self, most_requests: int, most_bytes: int) -> None:
        usual = current_default_thread_limiter()  # which FastAPI uses for every plain route
        usual.total_tokens = _THREADS
        self.general = Lane(most_requests, most_bytes, usual)
        self.bedside = Lane(most_requests, most_bytes, CapacityLimiter(_THREADS))
        self.arrivals = Arrivals(most_bytes)
        self._exporting = asyncio.Lock()

    async def work(self, job: Callable[[], Result], *, small: bool = False) -> Result:
        """Compute, in a thread unless the job takes about as long as a hand-over to one would."""
        return job() if small else await self._compute(job, _LONGEST_WAIT_SECONDS)

    async def finish(self, job: Callable[..., Result], *arguments: object) -> Result:
        """As ``work``, but it never refuses, since the request is far along or recorded."""
        return await self._compute(partial(job, *arguments), None)

    async def export(self, job: Callable[..., Result], *arguments: object) -> Result:
        """All exports together get one thread, in turns."""
        async with self._exporting:
            return await self.finish(job, *arguments)

    async def export_each(self, pieces: Iterator[str]) -> AsyncIterator[str]:
        while (piece := await self.export(next, pieces, None)) is not None:
            yield piece

    async def _compute(self, job: Callable[[], Result], longest_wait: float | None) -> Result:
        lane = self.bedside if at_bedside() else self.general
        try:
            async with asyncio.timeout(longest_wait):
                await lane.computing.acquire()
        except TimeoutError:
            raise overloaded() from None
        try:
            if lane is self.general:
                await self._give_way()
            return await run_sync(job, limiter=lane.threads)
        finally:
            lane.computing.release()

    async def _give_way(self) -> None:
        """A hook needs the GIL hundreds of times, and each time waits for a busy thread."""
        for _ in range(_MOST_PAUSES):
            if not self.bedside.requests:
                return
            await asyncio.sleep(_PAUSE_SECONDS)

    async def check(self) -> None:
        """Raise unless one more patient would find a place, and a thread soon."""
        if self.bedside.is_full:
            raise overloaded()
        try:
            async with (
                asyncio.timeout(_PROBE_SECONDS),
                self.bedside.computing,
                self.bedside.threads,
            ):
                pass
        except TimeoutError:
            raise overloaded() from None


class Share:
    """One request's part of a worker's capacity, for as long as its ``with`` block lasts.

    It has the bedside's lane from when its body is in, while it holds ``bedside_bytes`` at most.
    """

    def __init__(self, capacity: Capacity, bedside_bytes: int = 0) -> None:
        self.capacity, self._bedside_bytes, self._bytes = capacity, bedside_bytes, 0
        self.lane: Lane | None = None

    def __enter__(self) -> "Share":
        self._token = _share.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        self._leave()
        _share.reset(self._token)

    def use_general_lane(self) -> None:
        self._join(self.capacity.general)

    def expect(self, size: int) -> None:
        """The body is declared to be this large."""
        if size > self._bedside_bytes:
            self.use_general_lane()

    def hold_part(self, size: int, give_up: Callable[[], None]) -> None:
        """Hold a piece of a body that is still arriving. ``give_up`` ends the wait for the rest."""
        if self.lane is None and self._bytes + size <= self._bedside_bytes:
            self._bytes += size
            self.capacity.arrivals.note(self, self._bytes, give_up)
        else:
            self.hold(size)

    def hold(self, size: int) -> None:
        lane = self.capacity.general
        if self.lane is not lane and self._bytes + size <= self._bedside_bytes:
            lane = self.capacity.bedside
        self._join(lane)
        if not lane.has_room(self._bytes, size):
            raise overloaded()
        self._bytes += size
        lane.bytes += size

    def begin_reply(self) -> None:
        """However slowly the caller reads, the bedside's place is free."""
        if self.lane is self.capacity.bedside:
            self._leave()
            self._bytes = 0

    @contextmanager
    def holding_reply(self, size: int) -> Iterator[None]:
        """It is never refused, since its predictions are recorded. Later requests may be."""
        self.capacity.general.bytes += size
        try:
            yield
        finally:
            self.capacity.general.bytes -= size

    def _join(self, lane: Lane) -> None:
        if lane is not self.lane:
            if lane.is_full or not lane.has_room(0, self._bytes):
                raise overloaded()
            self._leave()
            self.lane = lane
            lane.requests += 1
            lane.bytes += self._bytes

    def _leave(self) -> None:
        self.capacity.arrivals.forget(self)
        if self.lane is not None:
            self.lane.requests -= 1
            self.lane.bytes -= self._bytes
            self.lane = None
