"""What every request passes through."""

import time

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from reticent.serving.metrics import Metrics


class RequestMetrics:
    """Counts and times requests by their route's pattern, never by the address that was sent."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.perf_counter()

        async def watch(message: Message) -> None:
            if message["type"] == "http.response.start":
                route = getattr(scope.get("route"), "path", "other")
                metrics: Metrics = scope["app"].state.service.metrics
                metrics.requests(route, message["status"]).inc()
                metrics.seconds(route).observe(time.perf_counter() - started)
            await send(message)

        await self.app(scope, receive, watch)


_HEADERS = (
    (b"cache-control", b"no-store"),
    (b"x-content-type-options", b"nosniff"),
    (b"x-frame-options", b"DENY"),
)


class NoCaching:
    """Keeps answers out of caches, and pages out of other sites' frames."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *_HEADERS]
            await send(message)

        await self.app(scope, receive, marked)
