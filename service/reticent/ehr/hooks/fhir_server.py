"""Reading from an EHR's FHIR server, with the token of one hook, and from nowhere else."""

import asyncio
import math
import re
import ssl
import time
from collections.abc import Collection
from email.utils import mktime_tz, parsedate_tz
from functools import cached_property
from typing import Any

import httpx
import orjson

from reticent.ehr.fhir.resources.bundles import link_of
from reticent.ehr.fhir.resources.elements import number, part
from reticent.schemas.fhir import Json, items
from reticent.schemas.hooks import HookRequest
from reticent.serving.predict.capacity import in_thread

_MOST_REQUESTS = 60
_BYTES_PER_CONTAINER = 64
_TOKEN = re.compile(r"[!-~]{1,16384}")
_CLIMBING = re.compile(r"(^|/)\.\.(;[^/]*)?(/|$)|\\")
# What RFC 3986 keeps out of a path or a query. httpx lets some through, and Tomcat answers 400.
_UNSAFE = re.compile(rb"[^\w.~!$&'()*+,;=:@/?%-]|%(?![0-9A-Fa-f]{2})")
_BUSY = (429, 502, 503, 504)
_PAUSES = (0.1, 0.4)  # in seconds, before the second try and the third


class FetchError(Exception):
    """With words of our own, which name no address, patient or token."""


class _TransientError(FetchError):
    """A failure that may pass, after the ``seconds`` that the server asks for."""

    def __init__(self, message: str, seconds: float = 0.0) -> None:
        super().__init__(message)
        self.seconds = seconds


class FhirServers:
    """The servers that the operator lists, and one worker's connections to them."""

    def __init__(self, urls: Collection[str], most_bytes: int, seconds: float = math.inf) -> None:
        self._bases = [httpx.URL(url) for url in urls]
        self._most_bytes, self._seconds = most_bytes, seconds

    def __bool__(self) -> bool:
        return bool(self._bases)

    @cached_property
    def _transport(self) -> httpx.AsyncHTTPTransport:
        """Not a client, which would log addresses and carry one call's cookies to the next."""
        return httpx.AsyncHTTPTransport(verify=ssl.create_default_context())

    async def aclose(self) -> None:
        if self:
            await self._transport.aclose()

    def session(self, call: HookRequest) -> "Session":
        if not call.fhir_server:
            raise FetchError("the call names no fhirServer")
        named = _parsed(call.fhir_server.rstrip("/"))
        if (base := next((base for base in self._bases if base == named), None)) is None:
            raise FetchError("its fhirServer is not listed in RETICENT_FHIR_SERVERS")
        secret = call.fhir_authorization and call.fhir_authorization.access_token
        if not (secret and _TOKEN.fullmatch(token := secret.get_secret_value())):
            raise FetchError("the call has no fhirAuthorization with an access_token")
        return Session(self._transport, base, token, self._most_bytes, self._seconds)


class Session:
    """All that is fetched for one hook shares one allowance of requests, bytes and time."""

    def __init__(
        self,
        transport: httpx.AsyncBaseTransport,
        base: httpx.URL,
        token: str,
        most_bytes: int,
        seconds: float,
    ) -> None:
        self._deadline = time.monotonic() + seconds
        self._transport, self._base = transport, base
        self._requests, self._bytes = _MOST_REQUESTS, most_bytes
        self._most_containers = most_bytes // _BYTES_PER_CONTAINER
        self._headers = {
            "Accept": "application/fhir+json",
            "Accept-Encoding": "identity",  # so that the bytes counted are the bytes held
            "Authorization": f"Bearer {token}",
        }

    def may_call(self, address: str) -> bool:
        return self._resolved(address) is not None

    async def read(self, address: str) -> Json:
        """Return a resource, or a search with all of its pages."""
        return await self.completed(await self._get(address))

    async def completed(self, first: Json) -> Json:
        """Return a Bundle with the entries of its following pages."""
        if not (address := link_of(first, "next")):
            return first
        entries, pages = list(items(first.get("entry"))), [first]
        while address:
            page = await self._get(address)
            if page.get("resourceType") != "Bundle":
                raise FetchError("a further page was not a Bundle")
            entries += items(page.get("entry"))
            pages.append(page)
            address = link_of(page, "next")
        # What a page says of itself, such as that it is redacted, must not be lost with it.
        labels = [
            label for page in pages for label in items(part(page.get("meta")).get("security"))
        ]
        total = max(number(page.get("total")) or 0 for page in pages)
        link = [{"relation": "self", "url": link_of(first, "self")}]
        whole = {"entry": entries, "link": link, "total": total, "meta": {"security": labels}}
        return first | whole

    def _resolved(self, address: str) -> httpx.URL | None:
        """The token was given for one server, so not even another listed one gets it."""
        base, root = self._base, self._base.path.rstrip("/")
        if (given := _parsed(address)) is None:
            return None
        url = base.copy_with(path=f"{root}/").join(given)
        same = (url.scheme, url.host, url.port) == (base.scheme, base.host, base.port)
        inside = f"{url.path}/".startswith(f"{root}/") and not _CLIMBING.search(url.path)
        return url if same and inside and not url.userinfo else None

    async def _get(self, address: str) -> Json:
        while True:
            if (url := self._resolved(address)) is None:
                raise FetchError("a next link or a redirect leads away from the fhirServer")
            response, content = await self._send_with_retries(_escaped(url))
            if not response.has_redirect_location:
                break
            target = _parsed(response.headers["location"])
            address = str(url.join(target)) if target is not None else "http://"
        if response.status_code in (401, 403):
            raise FetchError("the FHIR server refused the token")
        if response.status_code != 200:
            raise FetchError(f"the FHIR server answered {response.status_code}")
        if content.count(b"{") + content.count(b"[") > self._most_containers:
            raise FetchError("it is too large to fetch")
        try:
            found: Any = await in_thread(orjson.loads, content.removeprefix(b"\xef\xbb\xbf"))
        except orjson.JSONDecodeError:
            raise FetchError("the FHIR server did not answer in JSON") from None
        return part(found)

    async def _send_with_retries(self, url: httpx.URL) -> tuple[httpx.Response, bytes]:
        """A wait that would outlast the allowance is not begun."""
        for pause in _PAUSES:
            try:
                return await self._send(url)
            except _TransientError as error:
                wait = max(pause, error.seconds)
                if time.monotonic() + wait >= self._deadline:
                    raise
            await asyncio.sleep(wait)
        return await self._send(url)

    async def _send(self, url: httpx.URL) -> tuple[httpx.Response, bytes]:
        if self._requests <= 0:
            raise FetchError(f"it takes over {_MOST_REQUESTS} requests to fetch")
        self._requests -= 1
        chunks = []
        try:
            response = await self._transport.handle_async_request(
                httpx.Request("GET", url, headers=self._headers)
            )
            try:
                async for chunk in response.aiter_raw():
                    self._bytes -= len(chunk)
                    if self._bytes < 0:
                        raise FetchError("it is too large to fetch")
                    chunks.append(chunk)
            finally:
                await response.aclose()
        except httpx.HTTPError as error:
            raise _TransientError(
                f"the FHIR server cannot be reached ({type(error).__name__})"
            ) from None
        if response.status_code in _BUSY:
            seconds = _retry_after(response.headers)
            raise _TransientError(f"the FHIR server answered {response.status_code}", seconds)
        return response, b"".join(chunks)


def _retry_after(headers: httpx.Headers) -> float:
    """In seconds. A date is by the server's own clock, if it shows that."""
    asked = headers.get("retry-after", "").strip()
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", asked):
        return float(asked)
    return (_timestamp(asked) or 0.0) - (_timestamp(headers.get("date", "")) or time.time())


def _timestamp(date: str) -> float | None:
    try:
        return mktime_tz(parsed) if (parsed := parsedate_tz(date)) else None
    except (ValueError, OverflowError):
        return None


def _escaped(url: httpx.URL) -> httpx.URL:
    """What is escaped already stays as it is, since a next link is the server's own."""
    return url.copy_with(raw_path=_UNSAFE.sub(lambda c: b"%%%02X" % ord(c[0]), url.raw_path))


def _parsed(address: str) -> httpx.URL | None:
    try:
        return httpx.URL(address)
    except (httpx.InvalidURL, ValueError):
        return None
