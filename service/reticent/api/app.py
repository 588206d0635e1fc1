"""The FastAPI application."""

from importlib.metadata import version

from fastapi import FastAPI
from fastapi.responses import RedirectResponse
from fastapi_offline import FastAPIOffline

from reticent.api.errors import handle_errors
from reticent.api.openapi import complete, introduction
from reticent.api.routes import build_router
from reticent.api.service import Service
from reticent.api.settings import Settings
from reticent.model.catalogue import Catalogue


def create_app(catalogue: Catalogue, settings: Settings) -> FastAPI:
    service = Service(catalogue, settings)
    app = FastAPIOffline(
        title="Reticent",
        version=version("reticent"),
        description=introduction(settings),
        # ReDoc fetches its logo, and Swagger UI its validator badge, from other hosts.
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None, "tryItOutEnabled": True},
    )
    handle_errors(app)
    app.include_router(build_router(service))

    @app.get("/", include_in_schema=False)
    async def home() -> RedirectResponse:
        return RedirectResponse("docs")

    complete(app.openapi(), service)
    return app
