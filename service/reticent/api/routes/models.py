"""The models, their versions and how they are doing."""

from dataclasses import replace
from typing import Annotated, Literal

from fastapi import Query, Request
from fastapi.concurrency import run_in_threadpool

from reticent.advice import without_flags
from reticent.api.body import parse_body, read_body
from reticent.api.routing import (
    CurrentCaller,
    CurrentService,
    Horizon,
    errors,
    json_body,
    new_router,
)
from reticent.errors import ModelError
from reticent.model.explain.publication import equation_of
from reticent.persistence.history import list_versions
from reticent.records import Permission
from reticent.records.alarms import (
    LaterAlarmError,
    NoSuchAlarmError,
    acknowledge_alarm,
    list_alarms,
)
from reticent.records.audit.charts import count_declines
from reticent.schemas.models import ModelDetail, ModelList, Refusal, Validation, VersionList
from reticent.schemas.monitoring import (
    Acknowledgement,
    AlarmList,
    Declined,
    Monitoring,
    ShadowComparison,
)
from reticent.schemas.publication import EffectList, Equation
from reticent.serving.errors import ApiError
from reticent.serving.notices import served
from reticent.serving.registry.descriptions import describe, describe_versions, summarise

_MONITORS = Permission.MONITOR, Permission.RECORDS
list_router = new_router("Models", Permission.PREDICT, *_MONITORS)
router = new_router("Models", Permission.PREDICT, *_MONITORS, prefix="/models/{name}")
monitoring_router = new_router("Models", *_MONITORS, prefix="/models/{name}")

_SHORT_BODY = 16_384

Pinned = Annotated[str | None, Query(description="By default the current one.")]


@list_router.get("/models", summary="List the models")
async def list_models(service: CurrentService, caller: CurrentCaller) -> ModelList:
    loaded = service.registry.loaded
    return ModelList(
        models=[summarise(saved) for saved in loaded.models.values() if caller.may_use(saved.name)],
        refused=[
            Refusal(name=name, reason=without_flags(why))
            for name, why in loaded.refused.items()
            if caller.may_use(name)
        ],
    )


@router.get("", summary="A model's features, pairs and validation figures")
def describe_model(
    service: CurrentService, name: str, version: Pinned = None, horizon: Horizon = None
) -> ModelDetail:
    return describe(service.registry.find(name, version), horizon)


@router.get("/validation", summary="A model's validation figures at every threshold")
def list_validation(
    service: CurrentService, name: str, version: Pinned = None, horizon: Horizon = None
) -> Validation:
    metadata = service.registry.find(name, version).at(horizon).model.metadata
    return Validation(list(metadata.validation), list(metadata.validation_by_class))


@router.get("/equation", summary="A regression's equation and odds ratios")
def show_equation(
    service: CurrentService,
    name: str,
    classifier: Literal["ridge", "lasso", "lr"] | None = None,
    version: Pinned = None,
    horizon: Horizon = None,
) -> Equation:
    """It was fitted on the model's cohort. Its risks are not the ones that are served."""
    metadata = service.registry.find(name, version).at(horizon).model.metadata
    try:
        return equation_of(metadata, classifier)
    except ModelError as error:
        raise ApiError(404, "no_equation", without_flags(str(error))) from None


@router.get("/effects", summary="How a typical patient's risk changes with each feature")
def list_effects(
    service: CurrentService, name: str, version: Pinned = None, horizon: Horizon = None
) -> EffectList:
    return EffectList(service.registry.find(name, version).at(horizon).model.effects)


@router.get("/versions", summary="A model's versions")
def list_model_versions(service: CurrentService, name: str) -> VersionList:
    registry = service.registry
    current = registry.current(name)
    try:
        return describe_versions(current, list_versions(registry.folder / name, current.version))
    except ModelError:
        raise ApiError(503, "model_refused", "The model's folder cannot be read.") from None


@monitoring_router.get("/monitoring", summary="Share answered, accuracy and alarms in service")
async def monitor_model(
    service: CurrentService,
    name: str,
    version: Pinned = None,
    horizon: Annotated[
        float | None, Query(description="Count only the predictions for this many years.")
    ] = None,
) -> Monitoring:
    """Both alarms are of every horizon, and stay valid however often this is called."""
    saved = await run_in_threadpool(service.registry.find, name, version)
    report = await service.monitoring.report(saved, horizon)
    return replace(report, warnings=served(report.warnings))


@monitoring_router.get("/shadow", summary="A shadow version beside the served one")
async def compare_shadow(service: CurrentService, name: str) -> ShadowComparison:
    """A shadow scores the recorded requests out of callers' sight, until it is promoted."""
    comparison = await service.shadows.comparison(name)
    return replace(comparison, warnings=served(comparison.warnings))


@monitoring_router.get("/alarms", summary="The alarms that any version has raised")
async def list_model_alarms(
    service: CurrentService,
    name: str,
    max_age: Annotated[
        int,
        Query(
            ge=0,
            le=3600,
            description="The seconds for which an earlier look at the records will do.",
        ),
    ] = 0,
) -> AlarmList:
    """An alarm stays here after its version is replaced, and is open until it is acknowledged."""
    await service.monitoring.catch_up(service.registry.current(name).name, max_age)
    return AlarmList(await run_in_threadpool(list_alarms, service.store, name))


@monitoring_router.post(
    "/alarms/acknowledge",
    summary="Say that an alarm has been dealt with",
    responses=errors(409, 413, 415),
    openapi_extra=json_body(Acknowledgement),
)
async def acknowledge_model_alarm(
    request: Request, service: CurrentService, caller: CurrentCaller, name: str
) -> AlarmList:
    service.registry.current(name)
    said = parse_body(await read_body(request, _SHORT_BODY), Acknowledgement)
    alarm = name, said.version, said.alarm, said.note, caller, said.id
    try:
        await run_in_threadpool(acknowledge_alarm, service.store, *alarm)
    except NoSuchAlarmError as error:
        raise ApiError(404, "unknown_alarm", str(error)) from None
    except LaterAlarmError as error:
        raise ApiError(409, "later_alarm", str(error)) from None
    return AlarmList(await run_in_threadpool(list_alarms, service.store, name))


@monitoring_router.get("/declined", summary="How many patients' charts were declined, by reason")
def count_declined(service: CurrentService, name: str) -> Declined:
    return count_declines(service.store, service.registry.current(name).name)
