"""The FastAPI application, and what every request passes through."""

import logging
import os
import re
import time
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, closing
from importlib.metadata import version

from fastapi import FastAPI
from fastapi.middleware.cors import CORSMiddleware
from fastapi_offline import FastAPIOffline
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from reticent.api import logs
from reticent.api.auth.authenticator import Authenticator
from reticent.api.errors import handle_errors
from reticent.api.openapi import document_live, introduction
from reticent.api.routes import ROUTERS
from reticent.ehr.hooks.fhir_server import FhirServers
from reticent.serving.chores import background_tasks
from reticent.serving.metrics import Metrics
from reticent.serving.service import Service
from reticent.serving.settings import Settings

logger = logging.getLogger("reticent")

_CORS_HEADERS = ("Authorization", "Content-Type", "Idempotency-Key", "X-API-Key", "X-Request-ID")
_HEADERS = (  # which keep answers out of caches, and pages out of other sites' frames
    (b"cache-control", b"no-store"),
    (b"x-content-type-options", b"nosniff"),
    (b"x-frame-options", b"DENY"),
)
# Only what proxies make, a UUID or its bare digits: any other text might be about a patient.
_REQUEST_ID = re.compile(rb"[0-9a-fA-F]{8}(-?[0-9a-fA-F]{4}){3}-?[0-9a-fA-F]{12}")


def create_app(settings: Settings) -> FastAPI:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        with closing(Service(settings)) as service:
            if not service.registry.loaded.models:
                logger.error("No model could be loaded from %s. Train one.", settings.models)
            app.state.service = service
            app.state.authenticator = Authenticator(settings, service.store)
            app.state.fhir_servers = FhirServers(settings.fhir_servers, settings.max_body_bytes)
            async with background_tasks(service), aclosing(app.state.fhir_servers):
                yield

    app = FastAPIOffline(
        lifespan=lifespan,
        title="Reticent",
        version=version("reticent"),
        description=introduction(settings),
        docs_url=None,  # routes/page.py serves it, with the Swagger UI that is mounted here
        redoc_url=None,  # which fetches its logo from another host
        root_path=settings.root_path,
        # FastAPI would send addresses and errors, which can hold patients' values, to any
        # OpenTelemetry collector that the environment names.
        telemetry=dict.fromkeys(("auto_configure", "tracing", "metrics", "logs"), False),
        # As one flat list, /predict first: included routers are searched twice for each request.
        routes=[route for router in ROUTERS for route in router.routes],
    )
    handle_errors(app)
    app.add_middleware(RequestTracking, logged=settings.log_format == "json")
    if settings.root_path:
        app.add_middleware(PathPrefix, settings.root_path)
    if origins := settings.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=origins,
            allow_private_network=True,
            allow_methods=["GET", "POST", "DELETE"],
            allow_headers=_CORS_HEADERS,
            expose_headers=["Retry-After", "X-Request-ID"],
        )
    document_live(app)
    return app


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
