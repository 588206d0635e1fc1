"""What the routes share."""

from collections.abc import Callable, Coroutine
from functools import cached_property
from inspect import iscoroutinefunction
from typing import Any, get_type_hints

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from reticent.records import Permission
from reticent.schemas.errors import ErrorResponse
from reticent.serving.capacity import Share
from reticent.serving.service import Service

OWN_BODY = "x-own-body"
RIGHTS = "x-rights"

_Handler = Callable[[Request], Coroutine[Any, Any, Response]]

_ERRORS = {
    401: "The credential is missing, wrong, expired or revoked.",
    403: "The key lacks the right, or the request came from a foreign web page.",
    404: "There is no such model, version or prediction.",
    409: "The Idempotency-Key was used for another request.",
    412: "The prefetch is absent, failed, paged or about another patient.",
    413: "The body or the batch is over its limit.",
    415: "The body is not declared as JSON.",
    422: "The request is not valid. The error names each position and field.",
    429: "The caller is over its rate limit. See Retry-After.",
    503: "No such model is ready, the records are out of reach, or the service is full.",
}


def new_router(tag: str, *rights: Permission, tokens: bool = False) -> APIRouter:
    """For callers with any of these rights, and with ``tokens`` for CDS Hooks clients too."""

    class Guarded(APIRoute):
        def __init__(self, *arguments: Any, **settings: Any) -> None:
            extra = (settings.pop("openapi_extra", None) or {}) | {RIGHTS: list(map(str, rights))}
            super().__init__(*arguments, openapi_extra=extra, **settings)
            if _is_plain(self.endpoint):
                self.app = _without_dependencies(self.get_route_handler())

        def get_route_handler(self) -> _Handler:
            handle = self.endpoint if _is_plain(self.endpoint) else super().get_route_handler()

            # Around the handler, not a dependency of it, so that nothing is parsed for a stranger.
            async def admit_first(request: Request) -> Response:
                service = service_of(request)
                with Share(service.capacity) as request.state.share:
                    request.state.caller = await request.app.state.authenticator.admit(
                        request, rights, tokens
                    )
                    return await handle(request)

            return admit_first

    return open_router(tag, route_class=Guarded, responses=errors(401, 403, 429, 503))


def _is_plain(endpoint: Callable[..., Any]) -> bool:
    """Whether it leaves FastAPI nothing to parse, convert or close."""
    hints = get_type_hints(endpoint)
    return iscoroutinefunction(endpoint) and hints == {"request": Request, "return": Response}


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


def _without_dependencies(handle: _Handler) -> ASGIApp:
    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        response = await handle(_QuickRequest(scope, receive, send))
        await response(scope, receive, send)

    return app


def open_router(tag: str, **settings: Any) -> APIRouter:
    """For anyone, so for nothing about a patient."""
    return APIRouter(tags=[tag], generate_unique_id_function=lambda route: route.name, **settings)


def errors(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": ErrorResponse, "description": _ERRORS[status]} for status in statuses}


def own_body(schema: type[BaseModel]) -> dict[str, Any]:
    """Describe a body that the route reads itself, to stop at the size limit."""
    described = schema.model_json_schema(ref_template="#/components/schemas/{model}")
    return {OWN_BODY: described}


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


def caller_of(request: Request) -> str:
    caller: str = request.state.caller
    return caller
