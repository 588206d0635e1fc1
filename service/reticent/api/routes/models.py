"""The models, their versions and how they are doing."""

from typing import Annotated

from fastapi import Query, Request
from fastapi.concurrency import run_in_threadpool

from reticent.api.errors import ApiError
from reticent.api.routes.common import errors, new_router, service_of
from reticent.api.schemas.models import (
    ModelDetail,
    ModelList,
    ModelSummary,
    Refusal,
    Validation,
    VersionList,
    describe,
)
from reticent.errors import ModelError
from reticent.persistence.history import list_versions
from reticent.records import Right
from reticent.records.monitoring import Monitoring

router = new_router("Models", Right.PREDICT, Right.MONITOR, Right.RECORDS)
monitoring_router = new_router("Models", Right.MONITOR, Right.RECORDS)

Pinned = Annotated[str | None, Query(description="By default the current one.")]


@router.get("/models", summary="List the models")
async def list_models(request: Request) -> ModelList:
    catalogue = service_of(request).shelf.catalogue
    return ModelList(
        models=[ModelSummary.of(saved) for saved in catalogue.models.values()],
        refused=[Refusal(name=name, reason=why) for name, why in catalogue.refused.items()],
    )


@router.get(
    "/models/{name}",
    summary="A model's features, pairs and validation figures",
    responses=errors(404, 422, 503),
)
def describe_model(request: Request, name: str, version: Pinned = None) -> ModelDetail:
    return describe(service_of(request).shelf.find(name, version))


@router.get(
    "/models/{name}/validation",
    summary="A model's validation figures at every threshold",
    responses=errors(404, 422, 503),
)
def list_validation(request: Request, name: str, version: Pinned = None) -> Validation:
    facts = service_of(request).shelf.find(name, version).model.facts
    return Validation(list(facts.validation), list(facts.validation_by_class))


@router.get(
    "/models/{name}/versions", summary="A model's versions", responses=errors(404, 422, 503)
)
def list_model_versions(request: Request, name: str) -> VersionList:
    shelf = service_of(request).shelf
    current = shelf.current(name).version
    try:
        return VersionList(list_versions(shelf.folder / name, current))
    except ModelError:
        raise ApiError(503, "model_refused", "The model's folder cannot be read.") from None


@monitoring_router.get(
    "/models/{name}/monitoring",
    summary="Share answered, accuracy and alarms in service",
    responses=errors(404, 422, 503),
)
async def monitor_model(request: Request, name: str, version: Pinned = None) -> Monitoring:
    """Both alarms stay valid however often this is called."""
    service = service_of(request)
    return await service.watch.report(await run_in_threadpool(service.shelf.find, name, version))
