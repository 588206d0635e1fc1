"""Naming the caller of each request, or turning it away."""

import asyncio
import logging
import math
import time
from collections.abc import Collection
from functools import lru_cache
from ipaddress import ip_address
from urllib.parse import urlsplit

from anyio import CapacityLimiter
from anyio.to_thread import run_sync
from starlette.requests import Request

from reticent.api.auth.identity import Identity, RefusedError, caller_of, unauthorized
from reticent.api.auth.key_sets import KeysUnavailableError
from reticent.api.auth.oidc import Provider
from reticent.api.auth.sign_in import SignIn
from reticent.api.auth.tokens import Clients, issuer_of
from reticent.errors import StoreError
from reticent.records import ANONYMOUS, Caller, Grant, Permission
from reticent.records.access.credentials import KEY_PREFIX, KEYS_CACHED_SECONDS, read_keys
from reticent.records.db.ids import digest_of
from reticent.records.db.store import Store
from reticent.serving.errors import ApiError
from reticent.serving.settings import Settings

logger = logging.getLogger("reticent")

_ANYONE = Identity(ANONYMOUS, (Grant(frozenset(Permission)),))
_KEYS_PATIENCE_SECONDS = 0.5


class _Threads:
    """Each kind of credential has its own, so it waits for no other kind, and for no route."""

    def __init__(self) -> None:
        self.keys, self.sessions, self.tokens, self.hooks = (CapacityLimiter(8) for _ in range(4))


class Authenticator:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings, self._store = settings, store
        self._clients = Clients(settings)
        self._provider = Provider(settings.oidc) if settings.oidc else None
        self.sign_in = None
        if self._provider and (client := self._provider.settings.sign_in):
            self.sign_in = SignIn(self._provider, client, settings, store)
        self._threads = _Threads()
        self._limit = RateLimit(settings.rate_limit)
        self._read_at, self._keys = time.monotonic(), read_keys(store)
        self._reading: asyncio.Task[StoreError | None] | None = None
        self._locked = not settings.may_be_open

    @property
    def knows_callers(self) -> bool:
        return bool(self._keys or self._clients.issuers or self._provider)

    @property
    def locked(self) -> bool:
        """Whether callers need a credential. Revoking the last key must not open the service."""
        self._locked = self._locked or self.knows_callers
        return self._locked

    async def admit(self, request: Request, rights: Collection[Permission], tokens: bool) -> Caller:
        """Return the caller, if they have one of these rights and are within their rate limit."""
        if time.monotonic() - self._read_at >= KEYS_CACHED_SECONDS:
            await self._read_keys(needed=Permission.MONITOR not in rights)
        try:
            name, grants = await self._identify(request, tokens)
        except RefusedError as error:
            if str(error):
                logger.warning("Refused a %s: %s.", "CDS Hooks token" if tokens else "token", error)
            request.scope["refusal"] = caller_of(request, error.name), error.cause
            raise unauthorized() from None
        except KeysUnavailableError as error:
            later = {"Retry-After": "5"}
            raise ApiError(503, "keys_unavailable", str(error), headers=later) from None
        known = request.scope["caller"] = caller_of(request, name, grants)
        if (caller := known.having(*rights)) is None:
            needed = " or ".join(rights)
            holder = "role" if name.startswith(("oidc:", "oidc-app:")) else "key"
            raise ApiError(403, "forbidden", f"This needs a {holder} with the right {needed}.")
        if wait := self._limit.take(name):
            later = {"Retry-After": str(math.ceil(wait))}
            message = "This caller is over its rate limit."
            raise ApiError(429, "rate_limited", message, headers=later)
        request.scope["caller"] = caller
        return caller

    async def _identify(self, request: Request, tokens: bool) -> Identity:
        scheme, _, credential = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            credential = request.headers.get("x-api-key", "")
        credential = credential.strip()
        if credential.startswith(KEY_PREFIX):
            return self._key_holder(credential)
        if not self.locked:
            refuse_foreign_pages(request, self._settings)
            return _ANYONE
        if not credential:
            if self.sign_in and self.sign_in.browsers.session_digest(request):
                return await run_sync(
                    self.sign_in.identify, request, limiter=self._threads.sessions
                )
            raise RefusedError("no_credential")
        if self._provider and issuer_of(credential) == self._provider.issuer:
            return await run_sync(self._provider.identify, credential, limiter=self._threads.tokens)
        if self._provider and not tokens:
            raise self._provider.stranger(issuer_of(credential))
        if not tokens:
            raise RefusedError("bad_token", "its issuer is not listed for this route")
        paths = (request.scope["raw_path"].decode("latin-1"), request.url.path)
        return await run_sync(
            self._clients.identify, credential, paths, self._store, limiter=self._threads.hooks
        )

    def _key_holder(self, secret: str) -> Identity:
        if (key := self._keys.get(digest_of(secret))) is None:
            raise RefusedError("unknown_key")
        if not key.in_use:
            raise RefusedError("revoked_key" if key.revoked else "expired_key", name=key.name)
        return Identity(key.name, (Grant(key.rights, key.models),))

    async def _read_keys(self, *, needed: bool) -> None:
        """A route that shows no patient makes do with the old keys, to report on the outage."""
        if self._reading is None or self._reading.done():
            self._reading = asyncio.create_task(self._read())
        reading = self._reading
        await asyncio.wait([reading], timeout=None if needed else _KEYS_PATIENCE_SECONDS)
        if needed and (error := reading.result()):
            raise StoreError(str(error))

    async def _read(self) -> StoreError | None:
        started = time.monotonic()
        try:
            self._keys = await run_sync(read_keys, self._store, limiter=self._threads.keys)
        except StoreError as error:
            return error
        self._read_at = max(started, time.monotonic() - KEYS_CACHED_SECONDS / 2)
        return None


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


def refuse_foreign_pages(request: Request, settings: Settings) -> None:
    """Keep other sites' pages from using a service without keys, through a user's browser."""
    host, origin = request.headers.get("host", ""), request.headers.get("origin")
    # A site can point its own name at this address, and then counts as the same origin.
    if not _is_ours(host, settings.allowed_hosts, settings.public_url):
        raise ApiError(
            403,
            "foreign_host",
            "A service without keys answers only at localhost or an IP address. Create a key, "
            "or list this name in RETICENT_ALLOWED_HOSTS.",
        )
    if origin is None:  # as for an image or a link
        foreign = request.headers.get("sec-fetch-site") in ("cross-site", "same-site")
    else:
        public = settings.public_url and "/".join(settings.public_url.split("/")[:3])
        ours = (f"http://{host}", f"https://{host}", public)
        foreign = origin not in (*ours, *settings.cors_origins)
    if foreign:
        message = "Pages of other sites may not call this service. See RETICENT_CORS_ORIGINS."
        raise ApiError(403, "foreign_origin", message)


@lru_cache(maxsize=32)
def _is_ours(host: str, allowed: tuple[str, ...], public_url: str | None) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname or ""
        if name not in ("localhost", urlsplit(public_url or "").hostname, *allowed):
            ip_address(name)
    except ValueError:
        return False
    return True
