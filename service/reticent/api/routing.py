"""What the routes share: admitting callers, the worker's service, and OpenAPI descriptions."""

import hashlib
from dataclasses import dataclass
from functools import cached_property, partial
from inspect import signature
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request
from fastapi.routing import APIRoute
from pydantic import BaseModel
from starlette.datastructures import Headers
from starlette.types import Message, Receive, Scope, Send

from reticent.api.auth.authenticator import Authenticator
from reticent.records import Caller, Permission
from reticent.schemas.requests import A_HORIZON, ErrorResponse
from reticent.serving.predict.capacity import Share
from reticent.serving.predict.job import Keyed
from reticent.serving.service import Service

Horizon = Annotated[float | None, Query(description=A_HORIZON)]
JSON_BODY = "x-json-body"
RIGHTS = "x-rights"
_PIECE_BYTES = 2**16

IDEMPOTENCY_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "For a day, the same key and body get the first reply, and no second record.",
    "schema": {"type": "string"},
}
BINARY = {"schema": {"type": "string", "format": "binary"}}
FILE_BODY = {"requestBody": {"required": True, "content": {"application/octet-stream": BINARY}}}

_ERRORS = {
    401: "The credential is missing, wrong, expired or revoked.",
    403: "The credential lacks the right or the model, or a foreign web page sent the request.",
    404: "There is no such model, version or prediction.",
    409: "The request conflicts with an earlier one.",
    412: "The prefetch is absent, failed, paged or about another patient.",
    413: "The body or the batch is over its limit.",
    415: "The body is not declared as JSON.",
    422: "The request is not valid. The error names each position and field.",
    429: "The caller is over its rate limit. See Retry-After.",
    503: "No such model is ready, the records are out of reach, or the service is full.",
}


async def get_service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def get_caller(request: Request) -> Caller:
    """Whom the router's ``Admission`` let in. Without one, the request fails."""
    caller: Caller = request.scope["caller"]
    return caller


CurrentService = Annotated[Service, Depends(get_service)]
CurrentCaller = Annotated[Caller, Depends(get_caller)]


@dataclass(frozen=True)
class Admission:
    """Lets in callers with any of these permissions, and with ``tokens`` CDS Hooks clients too.

    A router's dependencies run first, so nothing is parsed for a stranger. A ``name`` in a
    route's path is a model's, and must be among the caller's.
    """

    permissions: tuple[Permission, ...]
    tokens: bool
    queues: bool = True
    """Whether it takes a share of the worker's capacity, and so is refused when that is full."""
    bedside_bytes: int = 0
    """A request that holds no more than this has the bedside's lane."""

    async def __call__(self, request: Request) -> Caller:
        await request.app.state.service.health.check_format()
        return await self.admit(request)

    async def admit(self, request: Request) -> Caller:
        """Enough by itself for a route that answers only what it has recorded."""
        authenticator: Authenticator = request.app.state.authenticator
        caller = await authenticator.admit(request, self.permissions, self.tokens)
        if caller.models is not None and "name" in request.path_params:
            request.app.state.service.find(caller, request.path_params["name"], None)
        if self.queues and not self.bedside_bytes:
            request.state.share.use_general_lane()
        return caller


class ProtectedRoute(APIRoute):
    """Cannot be made without an ``Admission``, and documents the permissions that it asks for."""

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        calls = (depends.dependency for depends in self.dependencies)
        (self.admission,) = (call for call in calls if isinstance(call, Admission))
        rights = {RIGHTS: list(map(str, self.admission.permissions))}
        self.openapi_extra = (self.openapi_extra or {}) | rights

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        capacity = scope["app"].state.service.capacity
        with Share(capacity, self.admission.bedside_bytes) as share:
            scope.setdefault("state", {})["share"] = share
            await super().handle(scope, receive, partial(_reply, share, send))


async def _reply(share: Share, send: Send, message: Message) -> None:
    """A large reply goes in pieces, and counts against the general lane until it has been read."""
    share.begin_reply()
    if len(body := message.get("body", b"")) <= _PIECE_BYTES:
        return await send(message)
    with share.holding_reply(len(body)):
        for start in range(0, len(body), _PIECE_BYTES):
            await send({**message, "body": body[start : start + _PIECE_BYTES], "more_body": True})
    return await send({**message, "body": b""})


class FastRoute(ProtectedRoute):
    """Calls ``endpoint(request, service, caller)`` without FastAPI's solver of dependencies.

    Only /predict needs this, to keep its share of an empty route's speed. It always authenticates,
    and a route that has any other dependency or parameter is handled the ordinary way.
    """

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        calls = [dependant.call for dependant in self.dependant.dependencies]
        simple = list(signature(self.endpoint).parameters) == ["request", "service", "caller"]
        if simple and calls == [self.admission, get_service, get_caller]:
            self.app = self._directly

    async def _directly(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = _QuickRequest(scope, receive, send)
        service = await get_service(request)
        response = await self.endpoint(request, service, await self.admission.admit(request))
        await response(scope, receive, send)


class _IndexedHeaders(Headers):
    """Starlette searches the list for each name, and raises and catches an error for each miss."""

    def __init__(self, scope: Scope) -> None:
        super().__init__(scope=scope)
        self._first = dict(reversed(self.raw))

    def get(self, key: str, default: Any = None) -> Any:
        value = self._first.get(key.lower().encode("latin-1"))
        return default if value is None else value.decode("latin-1")


class _QuickRequest(Request):
    @cached_property
    def headers(self) -> Headers:
        return _IndexedHeaders(self.scope)


def new_router(
    tag: str,
    *permissions: Permission,
    tokens: bool = False,
    queues: bool = True,
    bedside_bytes: int = 0,
    route_class: type[ProtectedRoute] = ProtectedRoute,
    prefix: str = "",
) -> APIRouter:
    """For callers with any of these permissions, and with ``tokens`` for CDS Hooks clients too.

    A ``prefix`` names a model, so every route under it can also answer 404 and 422.
    """
    admission = Depends(Admission(permissions, tokens, queues, bedside_bytes))
    refusals = errors(401, 403, 429, 503) | (errors(404, 422) if prefix else {})
    return open_router(
        tag, prefix=prefix, dependencies=[admission], route_class=route_class, responses=refusals
    )


def open_router(tag: str, **settings: Any) -> APIRouter:
    """For anyone, so for nothing about a patient."""
    return APIRouter(tags=[tag], generate_unique_id_function=lambda route: route.name, **settings)


def errors(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": ErrorResponse, "description": _ERRORS[status]} for status in statuses}


def keyed(request: Request, body: bytes) -> Keyed | None:
    if key := request.headers.get("idempotency-key"):
        return Keyed(key, hashlib.sha256(request.scope["query_string"] + body).hexdigest())
    return None


def json_body(schema: type[BaseModel]) -> dict[str, Any]:
    """Describe a body that the route reads itself, to stop at the size limit."""
    return {JSON_BODY: schema.model_json_schema(ref_template="#/components/schemas/{model}")}
