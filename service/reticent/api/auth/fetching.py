"""Calling an issuer of tokens, within limits of size and time."""

import time
from collections.abc import Mapping
from ssl import create_default_context
from typing import Any

import httpx
import orjson

from reticent.errors import ReticentError

MOST_BYTES = 2**20
_SECONDS = 3


def send(url: str, headers: Mapping[str, str], body: str | None = None) -> httpx.Response:
    """GET, or POST a body. It follows no redirect, which could lead to a host that is unlisted."""
    content, deadline = b"", time.monotonic() + _SECONDS
    try:
        with httpx.stream(
            "GET" if body is None else "POST",
            url,
            content=body,
            headers={**headers, "Accept-Encoding": "identity"},
            timeout=_SECONDS,
            verify=create_default_context(),
        ) as reply:
            for chunk in reply.iter_raw():
                if len(content := content + chunk) > MOST_BYTES or time.monotonic() > deadline:
                    raise ReticentError(f"Cannot fetch {url}: it is too large or too slow.")
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise ReticentError(f"Cannot fetch {url}: {str(error) or type(error).__name__}.") from None
    return httpx.Response(reply.status_code, content=content, request=reply.request)


def fetch(url: str, headers: Mapping[str, str] | None = None) -> bytes:
    if (reply := send(url, headers or {})).status_code != 200:
        raise ReticentError(f"Cannot fetch {url}: its status is {reply.status_code}.")
    return reply.content


def json_at(url: str, headers: Mapping[str, str] | None = None) -> Any:
    try:
        return orjson.loads(fetch(url, headers))
    except orjson.JSONDecodeError:
        raise ReticentError(f"{url} is not JSON.") from None
