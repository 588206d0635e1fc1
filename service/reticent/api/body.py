"""Reading a request's body, within the size limit."""

from typing import TypeVar

from fastapi import Request
from pydantic import BaseModel, ValidationError
from starlette.requests import ClientDisconnect

from reticent.api.errors import ApiError, field_problem, invalid_request
from reticent.cohort.values import MOST_PROBLEMS

Schema = TypeVar("Schema", bound=BaseModel)


async def read_body(request: Request, limit: int) -> bytes:
    media_type = request.headers.get("content-type", "application/json").partition(";")[0]
    if not media_type.strip().lower().endswith(("application/json", "+json")):
        raise ApiError(415, "not_json", "Send JSON, with Content-Type: application/json.")
    return await read_raw_body(request, limit)


async def read_raw_body(request: Request, limit: int) -> bytes:
    """Return the body, refusing it as soon as its header or its chunks pass the limit."""
    if int(request.headers.get("content-length", 0)) > limit:
        raise _too_large(limit)
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > limit:
                raise _too_large(limit)
    except ClientDisconnect:
        raise ApiError(400, "incomplete_body", "The connection closed during the body.") from None
    return bytes(body)


def parse_body(body: bytes, schema: type[Schema]) -> Schema:
    try:
        # Windows tools put a byte-order mark first, which RFC 8259 lets a parser ignore.
        return schema.model_validate_json(body.removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as error:
        found = error.errors(include_input=False, include_url=False, include_context=False)
        problems = [field_problem(e["loc"], e["msg"]) for e in found[:MOST_PROBLEMS]]
        raise invalid_request(problems) from None


def _too_large(limit: int) -> ApiError:
    return ApiError(413, "body_too_large", f"The body is over the limit of {limit:,} bytes.")
