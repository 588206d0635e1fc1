"""The FastAPI application."""

from importlib.metadata import version

from fastapi import FastAPI
from fastapi.middleware.cors import CORSMiddleware
from fastapi_offline import FastAPIOffline
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from reticent.api.errors import handle_errors
from reticent.api.metrics import Metered
from reticent.api.openapi import document_live, introduction
from reticent.api.routes import ROUTERS
from reticent.api.service import Service
from reticent.api.upkeep import upkeep

_HEADERS = (
    (b"cache-control", b"no-store"),
    (b"x-content-type-options", b"nosniff"),
    (b"x-frame-options", b"DENY"),
)


def create_app(service: Service) -> FastAPI:
    app = FastAPIOffline(
        lifespan=lambda app: upkeep(service),
        title="Reticent",
        version=version("reticent"),
        description=introduction(service.settings),
        # ReDoc fetches its logo, and Swagger UI its validator badge, from other hosts.
        redoc_url=None,
        # FastAPI would send addresses and errors, which can hold patients' values, to any
        # OpenTelemetry collector that the environment names.
        telemetry=dict.fromkeys(("auto_configure", "tracing", "metrics", "logs"), False),
        # As one flat list, /predict first: included routers are searched twice for each request.
        routes=[route for router in ROUTERS for route in router.routes],
        swagger_ui_parameters={"validatorUrl": None, "tryItOutEnabled": True},
    )
    app.state.service = service
    handle_errors(app)
    app.add_middleware(Metered, metrics=service.metrics)
    app.add_middleware(_Unshared)
    if origins := service.settings.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=origins,
            allow_methods=["GET", "POST", "DELETE"],
            allow_headers=["Authorization", "Content-Type", "Idempotency-Key", "X-API-Key"],
            expose_headers=["Retry-After"],
        )
    document_live(app, service)
    return app


class _Unshared:
    """Keeps answers out of caches, and pages out of other sites' frames."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *_HEADERS]
            await send(message)

        await self.app(scope, receive, marked)
