"""Long work that one worker does for all, in every replica. They agree through the records."""

import asyncio
import math
import secrets
import time
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from pydantic import TypeAdapter

from reticent.errors import StoreError
from reticent.records import leases
from reticent.records.db.store import Store

Result = TypeVar("Result")

POLL_SECONDS = 0.2
_IDLE_SECONDS = 3600
_RENEW_AT = leases.SECONDS * 2 // 3


@dataclass(frozen=True)
class Task(Generic[Result]):
    name: str
    """The same in every worker that would get the same result."""
    make: Callable[[], Awaitable[Result]]
    kind: TypeAdapter[Result]
    start: Callable[[], "asyncio.Future[Result]"]
    """Has this worker ask for the result again, when another worker has."""


@dataclass
class _Held:
    start: Callable[[], "asyncio.Future[Any]"]
    used: float = 0
    run: "asyncio.Future[Any] | None" = None
    """The last that was started for the others."""


class SharedWork:
    """Whoever first needs a task keeps it until they stop, fail, or are not asked for an hour."""

    def __init__(self, store: Store) -> None:
        self._store, self._worker = store, secrets.token_hex(8)
        self._held: dict[str, _Held] = {}

    @property
    def held(self) -> Collection[str]:
        return set(self._held)

    async def result(self, task: Task[Result]) -> Result:
        """Return one that was begun after this call, here or in the worker that has the task."""
        store, ticket = self._store, None
        try:
            while (lease := await asyncio.to_thread(self._lease, task.name)).holder != self._worker:
                if ticket is None:
                    ticket = await asyncio.to_thread(leases.ask_holder, store, task.name)
                elif lease.answered >= ticket:
                    text = await asyncio.to_thread(leases.read_result, store, task.name)
                    return task.kind.validate_json(text)
                await asyncio.sleep(POLL_SECONDS / 2)
        except StoreError:  # records that cannot be written can still be monitored
            return await self._make(task, None)
        return await self._make(task, lease)

    async def serve_others(self) -> None:
        """Renew this worker's leases, and start what the others have asked for."""
        if not self._held:
            return
        found, expiring = await asyncio.to_thread(leases.read_leases, self._store, self.held), []
        for name, held in list(self._held.items()):
            lease, is_free = found.get(name), held.run is None or held.run.done()
            is_idle = is_free and time.monotonic() > held.used + _IDLE_SECONDS
            if lease and lease.seconds_left <= 0:
                lease = None
            if is_idle or (lease and lease.holder != self._worker):
                del self._held[name]
            elif lease:
                if lease.seconds_left < _RENEW_AT:
                    expiring.append(name)
                if is_free and lease.asked > lease.answered:
                    # If this run no longer comes to the task, the others must not wait for it.
                    held.used, held.run = -math.inf, held.start()
        if expiring:
            await asyncio.to_thread(self._extend, expiring, leases.SECONDS)

    def close(self) -> None:
        """Let another worker take over at once."""
        if self._held:
            self._extend(self.held, 0)

    async def _make(self, task: Task[Result], lease: leases.Lease | None) -> Result:
        self._held.setdefault(task.name, _Held(task.start)).used = time.monotonic()
        try:
            result = await task.make()
        except Exception:  # another may fare better, or else gets the error for its own caller
            await asyncio.to_thread(self._extend, [task.name], 0)
            raise
        if lease and lease.asked > lease.answered:
            answer = task.name, lease.asked, task.kind.dump_json(result).decode()
            with suppress(StoreError):  # it is then made again
                await asyncio.to_thread(leases.give_result, self._store, *answer)
        return result

    def _lease(self, name: str) -> leases.Lease:
        lease = leases.read_leases(self._store, [name]).get(name)
        if lease and lease.seconds_left > 0:
            return lease
        return leases.take_lease(self._store, name, self._worker)

    def _extend(self, names: Collection[str], seconds: int) -> None:
        with suppress(StoreError):  # they then run out by themselves
            leases.extend_leases(self._store, names, self._worker, seconds)
