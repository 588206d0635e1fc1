"""FHIR R4: a Bundle in, a RiskAssessment out."""

from datetime import UTC, datetime
from typing import Annotated

from fastapi import Query, Request
from fastapi.responses import JSONResponse

from reticent.api.body import parse_body, read_body
from reticent.api.dependencies import CurrentCaller, CurrentService
from reticent.api.routes.common import Horizon, errors, new_router, own_body
from reticent.ehr.fhir.assessment import Assessment, read_chart, with_prediction
from reticent.ehr.fhir.bundles import unpack
from reticent.ehr.fhir.examples import example_bundle
from reticent.ehr.fhir.identity import Identity, NoPatientError
from reticent.ehr.fhir.mapped import Mapped, find_mapped
from reticent.ehr.fhir.risk_assessment import risk_assessment
from reticent.records import Permission
from reticent.schemas.fhir import Bundle
from reticent.schemas.requests import IN_A_QUERY, QueryThreshold
from reticent.schemas.thresholds import parse_threshold
from reticent.serving.errors import field_problem, invalid_request

router = new_router("FHIR", Permission.PREDICT)

Threshold = Annotated[QueryThreshold, Query(default_factory=list, description=IN_A_QUERY)]


class FhirResponse(JSONResponse):
    media_type = "application/fhir+json"


@router.post(
    "/fhir/{name}",
    summary="Assess the patient in a Bundle",
    response_description="A RiskAssessment.",
    responses=errors(404, 413, 415, 422, 503) | {200: {"content": {FhirResponse.media_type: {}}}},
    openapi_extra=own_body(Bundle),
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
    read = await service.capacity.work(lambda: _read(model, body, threshold), small=False)
    assessment = await with_prediction(
        read, {"route": "fhir"}, service, caller.name, request.is_disconnected
    )
    return FhirResponse(risk_assessment(assessment))


@router.get(
    "/fhir/{name}/example",
    summary="A Bundle for a made-up patient, with current dates",
    responses=errors(404, 422, 503) | {200: {"content": {FhirResponse.media_type: {}}}},
)
async def show_example_bundle(service: CurrentService, name: str) -> FhirResponse:
    model = find_mapped(service.registry, name)
    return FhirResponse(example_bundle(model, datetime.now(UTC)))


def _read(model: Mapped, body: bytes, threshold: list[str]) -> Assessment:
    chart = unpack(parse_body(body, Bundle).content)
    try:
        identity = Identity(chart)
    except NoPatientError as error:
        raise invalid_request([field_problem(["entry"], str(error))]) from None
    return read_chart(model, chart, identity, datetime.now(UTC), parse_threshold(threshold))
