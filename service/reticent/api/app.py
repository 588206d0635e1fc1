"""The FastAPI application."""

from importlib.metadata import version

from fastapi import FastAPI
from fastapi.responses import RedirectResponse
from fastapi_offline import FastAPIOffline

from reticent.api.errors import handle_errors
from reticent.api.metrics import Metered
from reticent.api.openapi import document_live, introduction
from reticent.api.routes import ROUTERS
from reticent.api.service import Service
from reticent.api.upkeep import upkeep


def create_app(service: Service) -> FastAPI:
    app = FastAPIOffline(
        lifespan=lambda app: upkeep(service),
        title="Reticent",
        version=version("reticent"),
        description=introduction(service.settings),
        # ReDoc fetches its logo, and Swagger UI its validator badge, from other hosts.
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None, "tryItOutEnabled": True},
    )
    app.state.service = service
    handle_errors(app)
    app.add_middleware(Metered, service.metrics)
    for router in ROUTERS:
        app.include_router(router)

    @app.get("/", include_in_schema=False)
    async def home() -> RedirectResponse:
        return RedirectResponse("docs")

    document_live(app, service)
    return app
