"""Reading a request's body, within the size limit."""

import asyncio
import json
from collections import Counter
from collections.abc import Callable
from typing import TypeVar

from fastapi import Request
from pydantic import BaseModel, ValidationError
from starlette.requests import ClientDisconnect
from starlette.types import Message

from reticent.errors import MOST_PROBLEMS
from reticent.serving.errors import ApiError, field_problem, invalid_field, invalid_request

Schema = TypeVar("Schema", bound=BaseModel)

_READ_SECONDS = 60
_BYTES_PER_CONTAINER, _BYTES_PER_VALUE = 256, 32
_MOST_ERRORS_SPELT = 50_000


async def read_body(request: Request, limit: int) -> bytes:
    media_type = request.headers.get("content-type", "application/json").partition(";")[0]
    if not media_type.strip().lower().endswith(("application/json", "+json")):
        raise ApiError(415, "not_json", "Send JSON, with Content-Type: application/json.")
    body = await read_raw_body(request, limit)
    # Counted before parsing: a megabyte of "{}," becomes a hundred megabytes of objects.
    containers = body.count(b"{") + body.count(b"[")
    most_containers = limit // _BYTES_PER_CONTAINER + 1000
    most_values = limit // _BYTES_PER_VALUE + 1000
    if containers > most_containers or body.count(b",") > most_values:
        message = (
            f"The body may hold {most_values:,} JSON values and {most_containers:,} objects or "
            "arrays at most. Both grow with RETICENT_MAX_BODY_BYTES."
        )
        raise ApiError(413, "body_too_large", message)
    request.state.share.hold(_BYTES_PER_CONTAINER * containers)
    return body


async def read_raw_body(request: Request, limit: int) -> bytes:
    """Return the body, refusing it as soon as its header or its chunks pass the limit."""
    if (declared := int(request.headers.get("content-length", 0))) > limit:
        raise _too_large(limit)
    if request.headers.get("content-encoding", "identity").lower() != "identity":
        raise ApiError(415, "compressed_body", "Send the body without a Content-Encoding.")
    body, loop, share = bytearray(), asyncio.get_running_loop(), request.state.share
    share.expect(declared)
    # Most bodies have arrived already. The costly timer is set only if this one must be awaited.
    patience = asyncio.timeout(None)
    timing = loop.call_soon(patience.reschedule, loop.time() + _READ_SECONDS)

    def give_up() -> None:
        timing.cancel()
        if not patience.expired():
            patience.reschedule(0)

    try:
        async with patience:
            message: Message = {"more_body": True}
            while message.get("more_body"):
                message = await request.receive()
                if message["type"] == "http.disconnect":
                    raise ClientDisconnect
                body += (chunk := message.get("body", b""))
                if len(body) > limit:
                    raise _too_large(limit)
                if message.get("more_body"):
                    share.hold_part(len(chunk), give_up)
                else:
                    share.hold(len(chunk))
    except TimeoutError:
        raise ApiError(408, "incomplete_body", "The body arrived too slowly.") from None
    except ClientDisconnect:
        raise ApiError(400, "incomplete_body", "The connection closed during the body.") from None
    finally:
        timing.cancel()
        share.capacity.arrivals.forget(share)
    return bytes(body)


def parse_body(
    body: bytes, schema: type[Schema], count_keys: Callable[[Schema], int] = lambda _: 0
) -> Schema:
    """If ``count_keys`` finds as many as the text can hold, none was given twice and lost."""
    try:
        # Windows tools put a byte-order mark first, which RFC 8259 lets a parser ignore.
        parsed = schema.model_validate_json(body.removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as error:
        if error.error_count() > _MOST_ERRORS_SPELT:
            raise invalid_request([field_problem([], "it has too many faults to list")]) from None
        found = error.errors(include_input=False, include_url=False, include_context=False)
        problems = [field_problem(e["loc"], e["msg"]) for e in found[:MOST_PROBLEMS]]
        raise invalid_request(problems) from None
    if count_keys(parsed) < body.translate(None, b" \t\r\n").count(b'":'):
        _KEY_CHECKER.decode(body.decode("utf-8-sig"))
    return parsed


def _refuse_repeats(pairs: list[tuple[str, object]]) -> None:
    """pydantic would keep the last of two values, and which one was meant is anyone's guess."""
    if len(dict(pairs)) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise invalid_field(key, "this key is given twice in one object")


_KEY_CHECKER = json.JSONDecoder(object_pairs_hook=_refuse_repeats, parse_float=len, parse_int=len)


def _too_large(limit: int) -> ApiError:
    return ApiError(413, "body_too_large", f"The body is over the limit of {limit:,} bytes.")
