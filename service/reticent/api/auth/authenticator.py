"""Naming the caller of each request, or turning it away."""

import asyncio
import math
import time
from collections.abc import Collection
from contextlib import suppress

from starlette.requests import Request

from reticent.api.auth.browsers import refuse_foreign_pages
from reticent.api.auth.tokens import Clients
from reticent.errors import StoreError
from reticent.records import ANONYMOUS, Permission
from reticent.records.credentials import KEY_PREFIX, KEYS_CACHED_SECONDS, read_keys
from reticent.records.ids import digest_of
from reticent.records.store import Store
from reticent.serving.errors import ApiError
from reticent.serving.settings import Settings


class Authenticator:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings, self._store = settings, store
        self._clients = Clients.read(settings)
        self._limit = RateLimit(settings.rate_limit)
        self._read_at, self._keys = time.monotonic(), read_keys(store)
        self._reading = asyncio.Lock()
        self._locked = False

    @property
    def locked(self) -> bool:
        """Whether callers need a credential. Revoking the last key must not open the service."""
        self._locked = self._locked or bool(self._keys or self._clients)
        return self._locked

    async def admit(self, request: Request, rights: Collection[Permission], tokens: bool) -> str:
        """Return the caller's name, if they have one of these rights and are within their limit."""
        if self._keys_are_stale():
            await self._read_keys()
        scheme, _, credential = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            credential = request.headers.get("x-api-key", "")
        credential = credential.strip()
        if not self.locked and not credential.startswith(KEY_PREFIX):
            refuse_foreign_pages(request, self._settings)
            caller: str | None = ANONYMOUS
        elif tokens and credential and not credential.startswith(KEY_PREFIX):
            paths = (request.scope["raw_path"].decode("latin-1"), request.url.path)
            caller = await asyncio.to_thread(self._clients.caller, credential, paths, self._store)
        else:
            caller = self._key_holder(credential, rights)
        if caller is None:  # and no hint why
            challenge = {"WWW-Authenticate": "Bearer"}
            raise ApiError(401, "unauthorized", "A valid credential is needed.", headers=challenge)
        if wait := self._limit.take(caller):
            later = {"Retry-After": str(math.ceil(wait))}
            raise ApiError(
                429, "rate_limited", "This caller is over its rate limit.", headers=later
            )
        return caller

    def _key_holder(self, secret: str, rights: Collection[Permission]) -> str | None:
        key = self._keys.get(digest_of(secret))
        if key is None or key.revoked:
            return None
        if key.rights.isdisjoint(rights):
            raise ApiError(
                403, "forbidden", f"This needs a key with the right {' or '.join(rights)}."
            )
        return key.name

    def _keys_are_stale(self) -> bool:
        return time.monotonic() - self._read_at >= KEYS_CACHED_SECONDS

    async def _read_keys(self) -> None:
        async with self._reading:
            if self._keys_are_stale():
                started = time.monotonic()
                # While the records are down the old keys do no harm: no patient can be reached.
                with suppress(StoreError):
                    self._keys = await asyncio.to_thread(read_keys, self._store)
                self._read_at = max(started, time.monotonic() - KEYS_CACHED_SECONDS / 2)


class RateLimit:
    """A bucket that holds a minute's requests and refills evenly."""

    def __init__(self, per_minute: int) -> None:
        self._size, self._per_second = per_minute, per_minute / 60
        self._buckets: dict[str, tuple[float, float]] = {}

    def take(self, caller: str) -> float:
        """Count a request and return 0, or else return the seconds until one is allowed."""
        now = time.monotonic()
        left, then = self._buckets.get(caller, (self._size, now))
        left = min(left + (now - then) * self._per_second, self._size)
        if left < 1:
            return (1 - left) / self._per_second
        self._buckets[caller] = (left - 1, now)
        return 0
