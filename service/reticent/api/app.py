"""The FastAPI application."""

import logging
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, closing
from importlib.metadata import version

from fastapi import FastAPI
from fastapi.middleware.cors import CORSMiddleware
from fastapi_offline import FastAPIOffline

from reticent.api.auth.authenticator import Authenticator
from reticent.api.errors import handle_errors
from reticent.api.middleware import PathPrefix, RequestTracking
from reticent.api.openapi import document_live, introduction
from reticent.api.routes import ROUTERS
from reticent.ehr.hooks.fhir_server import FhirServers
from reticent.serving.chores import background_tasks
from reticent.serving.service import Service
from reticent.serving.settings import Settings

logger = logging.getLogger("reticent")

_CORS_HEADERS = ("Authorization", "Content-Type", "Idempotency-Key", "X-API-Key", "X-Request-ID")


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
        # ReDoc fetches its logo, and Swagger UI its validator badge, from other hosts.
        redoc_url=None,
        root_path=settings.root_path,
        # FastAPI would send addresses and errors, which can hold patients' values, to any
        # OpenTelemetry collector that the environment names.
        telemetry=dict.fromkeys(("auto_configure", "tracing", "metrics", "logs"), False),
        # As one flat list, /predict first: included routers are searched twice for each request.
        routes=[route for router in ROUTERS for route in router.routes],
        swagger_ui_parameters={"validatorUrl": None, "tryItOutEnabled": True},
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
