"""FHIR R4: a Bundle in, a RiskAssessment out."""

from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import Query, Request
from fastapi.responses import JSONResponse

from reticent.api.body import parse_body, read_body
from reticent.api.negotiation import FHIR
from reticent.api.routing import (
    CurrentCaller,
    CurrentService,
    Horizon,
    errors,
    json_body,
    new_router,
    open_router,
)
from reticent.ehr.fhir.assessment import chart_reading, read_chart
from reticent.ehr.fhir.conformance import capability_statement
from reticent.ehr.fhir.examples import example_bundle
from reticent.ehr.fhir.mapped import find_mapped
from reticent.ehr.fhir.recording import recorded
from reticent.ehr.fhir.resources.bundles import Chart, unpack
from reticent.ehr.fhir.resources.identity import Identity, NoPatientError
from reticent.ehr.fhir.risk_assessment import risk_assessment
from reticent.records import Permission
from reticent.schemas.fhir import Bundle, ChartReading
from reticent.schemas.requests import IN_A_QUERY, QueryThreshold
from reticent.schemas.thresholds import parse_threshold
from reticent.serving.errors import field_problem, invalid_request

router = new_router("FHIR", Permission.PREDICT)
open_routes = open_router("FHIR")

_RESOURCE: dict[int | str, dict[str, Any]] = {
    200: {"content": {FHIR: {"schema": {"type": "object", "additionalProperties": True}}}}
}
Threshold = Annotated[QueryThreshold, Query(default_factory=list, description=IN_A_QUERY)]


class FhirResponse(JSONResponse):
    media_type = FHIR


@router.post(
    "/fhir/{name}",
    summary="Assess the patient in a Bundle",
    response_description="A RiskAssessment.",
    response_class=FhirResponse,
    responses=errors(404, 413, 415, 422) | _RESOURCE,
    openapi_extra=json_body(Bundle),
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
    read = await service.capacity.work(
        lambda: read_chart(model, *_chart(body), datetime.now(UTC), parse_threshold(threshold)),
        small=False,
    )
    assessment = await recorded(read, {"route": "fhir"}, service, caller, request.is_disconnected)
    return FhirResponse(risk_assessment(assessment))


@router.get(
    "/fhir/{name}/example",
    summary="A Bundle for a made-up patient, with current dates",
    response_class=FhirResponse,
    responses=errors(404, 422) | _RESOURCE,
)
async def show_example_bundle(service: CurrentService, name: str) -> FhirResponse:
    model = find_mapped(service.registry, name)
    return FhirResponse(example_bundle(model, datetime.now(UTC)))


@router.post(
    "/fhir/{name}/reading",
    summary="What the mapping reads from a Bundle",
    responses=errors(404, 413, 415, 422),
    openapi_extra=json_body(Bundle),
)
async def read_bundle(request: Request, service: CurrentService, name: str) -> ChartReading:
    """Feature by feature, with what was passed over. Nothing is predicted or recorded."""
    model = find_mapped(service.registry, name)
    body = await read_body(request, service.settings.max_body_bytes)
    return await service.capacity.work(
        lambda: chart_reading(model, *_chart(body), datetime.now(UTC)), small=False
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
        raise invalid_request([field_problem(["entry"], str(error))]) from None
