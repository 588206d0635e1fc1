"""What every request passes through."""

import os
import re
import time

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from reticent.api import logs
from reticent.serving.metrics import Metrics

_HEADERS = (  # which keep answers out of caches, and pages out of other sites' frames
    (b"cache-control", b"no-store"),
    (b"x-content-type-options", b"nosniff"),
    (b"x-frame-options", b"DENY"),
)
# Only what proxies make, a UUID or its bare digits: any other text might be about a patient.
_REQUEST_ID = re.compile(rb"[0-9a-fA-F]{8}(-?[0-9a-fA-F]{4}){3}-?[0-9a-fA-F]{12}")


class RequestTracking:
    """Gives each request an id, and counts and logs it by its route's pattern, not its address."""

    def __init__(self, app: ASGIApp, *, logged: bool) -> None:
        self.app, self._log = app, logs.RequestLog() if logged else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started, given = time.perf_counter(), dict(scope["headers"]).get(b"x-request-id")
        name = given.decode() if given and _REQUEST_ID.fullmatch(given) else os.urandom(16).hex()
        scope["request_id"] = name
        logs.request_id.set(name)

        async def watch(message: Message) -> None:
            if message["type"] == "http.response.start":
                id_header = (b"x-request-id", name.encode())
                message["headers"] = [*message.get("headers", ()), *_HEADERS, id_header]
                self._note(scope, message["status"], time.perf_counter() - started)
            await send(message)

        return await self.app(scope, receive, watch)

    def _note(self, scope: Scope, status: int, seconds: float) -> None:
        route = getattr(scope.get("route"), "path", "other")
        metrics: Metrics = scope["app"].state.service.metrics
        metrics.requests(route, status).inc()
        metrics.seconds(route).observe(seconds)
        if self._log and not (status == 200 and route.startswith("/health/")):
            caller = scope.get("caller")
            line = {
                "message": "request",
                "request_id": scope["request_id"],
                "method": scope["method"],
                "route": route,
                "status": status,
                "ms": round(1000 * seconds, 1),
                "caller": caller and caller.name,
            }
            self._log.add(line)


class PathPrefix:
    """Serves under a proxy's prefix, whether or not the proxy strips it."""

    def __init__(self, app: ASGIApp, prefix: str) -> None:
        self.app, self._prefix = app, prefix

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            scope["root_path"] = prefix = self._prefix
            if not f"{scope['path']}/".startswith(f"{prefix}/"):
                scope["path"] = prefix + scope["path"]
                scope["raw_path"] = prefix.encode() + scope["raw_path"]
        await self.app(scope, receive, send)
