"""The FastAPI application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI
from fastapi.responses import RedirectResponse
from fastapi_offline import FastAPIOffline

from reticent.api.errors import handle_errors
from reticent.api.openapi import complete, introduction
from reticent.api.refits import RefitProcess
from reticent.api.routes import build_router
from reticent.api.service import Service
from reticent.api.settings import Settings
from reticent.model.catalogue import Catalogue


def create_app(catalogue: Catalogue, settings: Settings) -> FastAPI:
    service, refits = Service(catalogue, settings), RefitProcess()

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        yield
        refits.close()

    app = FastAPIOffline(
        lifespan=lifespan,
        title="Reticent",
        version=version("reticent"),
        description=introduction(settings),
        # ReDoc fetches its logo, and Swagger UI its validator badge, from other hosts.
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None, "tryItOutEnabled": True},
    )
    handle_errors(app)
    app.include_router(build_router(service, refits))

    @app.get("/", include_in_schema=False)
    async def home() -> RedirectResponse:
        return RedirectResponse("docs")

    complete(app.openapi(), service)
    return app
