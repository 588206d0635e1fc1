"""For an EHR. FHIR R4: a Bundle in, a RiskAssessment out. CDS Hooks 2.0: cards and feedback."""

from dataclasses import replace
from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse

from reticent.api.body import parse_body, read_body
from reticent.api.negotiation import FHIR
from reticent.api.routing import (
    IDEMPOTENCY_KEY,
    CurrentCaller,
    CurrentService,
    Horizon,
    errors,
    json_body,
    keyed,
    new_router,
    open_router,
)
from reticent.ehr.fhir.assessment import chart_reading, read_chart
from reticent.ehr.fhir.conformance import capability_statement
from reticent.ehr.fhir.examples import example_bundle
from reticent.ehr.fhir.mapped import all_mapped, find_mapped
from reticent.ehr.fhir.recording import record_ending, recorded
from reticent.ehr.fhir.resources.bundles import Chart, unpack
from reticent.ehr.fhir.resources.identity import Identity, NoPatientError
from reticent.ehr.fhir.risk_assessment import risk_assessment
from reticent.ehr.hooks.calls import answer_call
from reticent.ehr.hooks.discovery import describe_service, example_call
from reticent.records import Permission
from reticent.records.audit.charts import add_feedback
from reticent.records.db.ids import time_of
from reticent.schemas.fhir import Bundle, ChartReading, Json
from reticent.schemas.hooks import FeedbackReceipt, FeedbackRequest, HookRequest
from reticent.schemas.requests import IN_A_QUERY, QueryThreshold
from reticent.schemas.thresholds import parse_threshold
from reticent.serving.errors import invalid_field

_CHART_BYTES = 16 * 2**20  # with its parsed objects, which is about 3 MB of JSON

fhir_router = new_router(
    "FHIR", Permission.PREDICT, prefix="/fhir/{name}", bedside_bytes=_CHART_BYTES
)
open_routes = open_router("FHIR")
hooks_router = new_router("CDS Hooks", Permission.PREDICT, tokens=True, bedside_bytes=_CHART_BYTES)

_RESOURCE: dict[int | str, dict[str, Any]] = {
    200: {"content": {FHIR: {"schema": {"type": "object", "additionalProperties": True}}}}
}
Threshold = Annotated[QueryThreshold, Query(default_factory=list, description=IN_A_QUERY)]


class FhirResponse(JSONResponse):
    media_type = FHIR


@fhir_router.post(
    "",
    summary="Assess the patient in a Bundle",
    response_description="A RiskAssessment.",
    response_class=FhirResponse,
    responses=errors(409, 413, 415) | _RESOURCE,
    openapi_extra=json_body(Bundle) | {"parameters": [IDEMPOTENCY_KEY]},
)
async def assess_bundle(
    request: Request,
    service: CurrentService,
    caller: CurrentCaller,
    name: str,
    threshold: Threshold,
    horizon: Horizon = None,
) -> FhirResponse:
    """`probabilityDecimal` is the risk **in percent**. There is a `prediction` for each horizon,
    first the one that was answered. An unpredictable or declined patient gets no `prediction`,
    which never means low risk: `note` and `meta.tag` say why."""
    model = find_mapped(service.registry, name, horizon)
    body = await read_body(request, service.settings.max_body_bytes)
    chart, identity = await service.capacity.work(lambda: _chart(body))
    read = await service.capacity.work(
        lambda: read_chart(model, chart, identity, datetime.now(UTC), parse_threshold(threshold))
    )
    await record_ending(model, chart, identity, "bundle", service, caller)
    gone, key = request.is_disconnected, keyed(request, body)
    assessment = await recorded(read, {"route": "fhir"}, service, caller, gone, key)
    if assessment.id:  # so that a retry gets the first reply's dates
        assessment = replace(assessment, time=time_of(assessment.id))
    return FhirResponse(risk_assessment(assessment))


@fhir_router.get(
    "/example",
    summary="A Bundle for a made-up patient, with current dates",
    response_class=FhirResponse,
    responses=_RESOURCE,
)
async def show_example_bundle(service: CurrentService, name: str) -> FhirResponse:
    model = find_mapped(service.registry, name)
    return FhirResponse(example_bundle(model, datetime.now(UTC)))


@fhir_router.post(
    "/reading",
    summary="What the mapping reads from a Bundle",
    responses=errors(413, 415),
    openapi_extra=json_body(Bundle),
)
async def read_bundle(request: Request, service: CurrentService, name: str) -> ChartReading:
    """Feature by feature, with what was passed over. Nothing is predicted or recorded."""
    request.state.share.use_general_lane()
    model = find_mapped(service.registry, name)
    body = await read_body(request, service.settings.max_body_bytes)
    return await service.capacity.work(
        lambda: chart_reading(model, *_chart(body), datetime.now(UTC))
    )


@open_routes.get(
    "/fhir/metadata",
    summary="A CapabilityStatement",
    response_class=FhirResponse,
    responses=_RESOURCE,
)
async def show_capabilities(service: CurrentService) -> FhirResponse:
    today = str(datetime.now(UTC).date())
    return FhirResponse(capability_statement(service.settings.public_url, today))


def _chart(body: bytes) -> tuple[Chart, Identity]:
    chart = unpack(parse_body(body, Bundle).content)
    try:
        return chart, Identity(chart)
    except NoPatientError as error:
        raise invalid_field("entry", str(error)) from None


@hooks_router.get("/cds-services", summary="List a service for each mapped model")
async def discover_services(
    service: CurrentService, caller: CurrentCaller
) -> dict[str, list[Json]]:
    models = [model for model in all_mapped(service.registry) if caller.may_use(model.saved.name)]
    now, fetches = datetime.now(UTC), bool(service.settings.fhir_servers)
    return {"services": [describe_service(model, now, fetches=fetches) for model in models]}


@hooks_router.post(
    "/cds-services/{name}",
    summary="A card for the patient in view",
    responses=errors(404, 412, 413, 415, 422),
    openapi_extra=json_body(HookRequest),
)
async def call_service(
    request: Request, service: CurrentService, caller: CurrentCaller, name: str
) -> dict[str, list[Json]]:
    """What `prefetch` lacks is fetched, if the operator lists the `fhirServer`. The card's `uuid`
    is the prediction's id in the audit trail, and stays the same while the chart does. A user who
    is a patient or a relative gets no card."""
    model = find_mapped(service.registry, name)
    body = await read_body(request, service.settings.max_body_bytes)
    call = await service.capacity.work(lambda: parse_body(body, HookRequest))
    servers, gone = request.app.state.fhir_servers, request.is_disconnected
    return {"cards": await answer_call(model, call, service, servers, caller, gone)}


@hooks_router.post(
    "/cds-services/{name}/feedback",
    summary="Say what the clinician did with a card",
    responses=errors(404, 413, 415, 422),
    openapi_extra=json_body(FeedbackRequest),
)
async def give_feedback(
    request: Request, service: CurrentService, caller: CurrentCaller, name: str
) -> FeedbackReceipt:
    """Kept with the prediction, and erased with it. Repeats are harmless."""
    request.state.share.use_general_lane()
    service.registry.current(name)
    body = await read_body(request, service.settings.max_body_bytes)
    given = await service.capacity.work(lambda: parse_body(body, FeedbackRequest))
    items = [(item.card.removeprefix("urn:uuid:"), item.content) for item in given.feedback]
    known = await run_in_threadpool(add_feedback, service.store, name, items, caller.name)
    return FeedbackReceipt(recorded=known.count(True), unknown=known.count(False))


@hooks_router.get(
    "/cds-services/{name}/example",
    summary="A request for a made-up patient, with current dates",
    responses=errors(404, 422),
)
async def show_example_call(service: CurrentService, name: str) -> Json:
    return example_call(find_mapped(service.registry, name), datetime.now(UTC))
