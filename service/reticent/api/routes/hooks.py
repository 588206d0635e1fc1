"""CDS Hooks 2.0: discovery, the patient-view services, and feedback."""

from datetime import UTC, datetime

from fastapi import Request
from fastapi.concurrency import run_in_threadpool

from reticent.api.body import parse_body, read_body
from reticent.api.routing import CurrentCaller, CurrentService, errors, json_body, new_router
from reticent.ehr.fhir.mapped import all_mapped, find_mapped
from reticent.ehr.hooks.calls import answer_call
from reticent.ehr.hooks.discovery import describe_service, example_call
from reticent.records import Permission
from reticent.records.audit.charts import add_feedback
from reticent.schemas.fhir import Json
from reticent.schemas.hooks import FeedbackReceipt, FeedbackRequest, HookRequest

router = new_router("CDS Hooks", Permission.PREDICT, tokens=True)


@router.get("/cds-services", summary="List a service for each mapped model")
async def discover_services(
    service: CurrentService, caller: CurrentCaller
) -> dict[str, list[Json]]:
    models = [model for model in all_mapped(service.registry) if caller.may_use(model.saved.name)]
    now, fetches = datetime.now(UTC), bool(service.settings.fhir_servers)
    return {"services": [describe_service(model, now, fetches=fetches) for model in models]}


@router.post(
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
    call = await service.capacity.work(lambda: parse_body(body, HookRequest), small=False)
    servers, gone = request.app.state.fhir_servers, request.is_disconnected
    return {"cards": await answer_call(model, call, service, servers, caller, gone)}


@router.post(
    "/cds-services/{name}/feedback",
    summary="Say what the clinician did with a card",
    responses=errors(404, 413, 415, 422),
    openapi_extra=json_body(FeedbackRequest),
)
async def give_feedback(
    request: Request, service: CurrentService, caller: CurrentCaller, name: str
) -> FeedbackReceipt:
    """Kept with the prediction, and erased with it. Repeats are harmless."""
    service.registry.current(name)
    body = await read_body(request, service.settings.max_body_bytes)
    given = await service.capacity.work(lambda: parse_body(body, FeedbackRequest), small=False)
    items = [(item.card.removeprefix("urn:uuid:"), item.content) for item in given.feedback]
    known = await run_in_threadpool(add_feedback, service.store, name, items, caller.name)
    return FeedbackReceipt(recorded=known.count(True), unknown=known.count(False))


@router.get(
    "/cds-services/{name}/example",
    summary="A request for a made-up patient, with current dates",
    responses=errors(404, 422),
)
async def show_example_call(service: CurrentService, name: str) -> Json:
    return example_call(find_mapped(service.registry, name), datetime.now(UTC))
