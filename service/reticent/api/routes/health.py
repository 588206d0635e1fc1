"""For the operator's tools."""

import asyncio

from fastapi import Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST

from reticent.api.dependencies import CurrentService
from reticent.api.routes.common import errors, new_router, open_router
from reticent.errors import StoreError
from reticent.records import Permission
from reticent.schemas.models import Live, Ready
from reticent.serving.metrics import State

router = open_router("Health")
metrics_router = new_router("Health", Permission.MONITOR, Permission.RECORDS)


@router.get("/health/live", summary="Whether the process is running")
async def live() -> Live:
    return Live()


@router.get(
    "/health/ready",
    summary="Whether a model is loaded and the records answer",
    responses=errors(503),
)
def ready(service: CurrentService) -> Ready:
    service.registry.require_models()
    service.store.check()
    loaded = service.registry.loaded
    return Ready(models=len(loaded.models), refused=len(loaded.refused))


@metrics_router.get("/metrics", summary="Prometheus metrics", response_class=PlainTextResponse)
async def metrics(service: CurrentService) -> Response:
    loaded = service.registry.loaded
    try:
        await asyncio.to_thread(service.store.check)
        state = State(loaded, True, await service.monitoring.latest())
    except StoreError:
        state = State(loaded, False, [])
    text = await asyncio.to_thread(service.metrics.exposition, state)
    return Response(text, media_type=CONTENT_TYPE_LATEST)
