"""For the operator's tools."""

import asyncio

from fastapi import Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST

from reticent.api.routing import CurrentCaller, CurrentService, errors, new_router, open_router
from reticent.errors import StoreError
from reticent.records import Permission
from reticent.schemas.models import Live, Ready
from reticent.serving.errors import ApiError
from reticent.serving.metrics import State

router = open_router("Health")
metrics_router = new_router("Health", Permission.MONITOR, Permission.RECORDS, queues=False)

_REPORTS_SECONDS = 2


@router.get("/health/live", summary="Whether the process is running")
async def live() -> Live:
    return Live()


@router.get(
    "/health/ready",
    summary="Whether a model is loaded, the records can be written and a patient would be served",
    responses=errors(503),
)
async def ready(service: CurrentService) -> Ready:
    service.registry.require_models()
    await asyncio.gather(service.health.check(), service.capacity.check())
    loaded = service.registry.loaded
    return Ready(models=len(loaded.models), refused=len(loaded.refused))


@metrics_router.get("/metrics", summary="Prometheus metrics", response_class=PlainTextResponse)
async def metrics(service: CurrentService, caller: CurrentCaller) -> Response:
    """They are about every model, so a credential that is limited to some is refused."""
    if caller.models is not None:
        raise ApiError(403, "forbidden", "This needs a credential for all models.")
    check = asyncio.create_task(service.health.check())
    await asyncio.wait([service.monitoring.update()], timeout=_REPORTS_SECONDS)
    try:
        await check
        writable = True
    except StoreError:
        writable = False
    reports = service.monitoring.latest(), service.shadows.latest
    state = State(service.registry.loaded, writable, service.health.status, *reports)
    return Response(service.metrics.exposition(state), media_type=CONTENT_TYPE_LATEST)
