"""For the operator's tools."""

import asyncio

from fastapi import Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST

from reticent.api.metrics import State
from reticent.api.routes.common import errors, new_router, open_router, service_of
from reticent.api.schemas.models import Live, Ready
from reticent.errors import StoreError
from reticent.records import Right

router = open_router("Health")
metrics_router = new_router("Health", Right.MONITOR, Right.RECORDS)


@router.get("/health/live", summary="Whether the process is running")
async def live() -> Live:
    return Live()


@router.get(
    "/health/ready",
    summary="Whether a model is loaded and the records answer",
    responses=errors(503),
)
def ready(request: Request) -> Ready:
    service = service_of(request)
    service.shelf.require_models()
    service.store.check()
    catalogue = service.shelf.catalogue
    return Ready(models=len(catalogue.models), refused=len(catalogue.refused))


@metrics_router.get("/metrics", summary="Prometheus metrics", response_class=PlainTextResponse)
async def metrics(request: Request) -> Response:
    service = service_of(request)
    catalogue = service.shelf.catalogue
    try:
        await asyncio.to_thread(service.store.check)
        state = State(catalogue, True, await service.watch.latest())
    except StoreError:
        state = State(catalogue, False, [])
    text = await asyncio.to_thread(service.metrics.exposition, state)
    return Response(text, media_type=CONTENT_TYPE_LATEST)
