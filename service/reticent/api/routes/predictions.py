"""Predictions, and their outcomes."""

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool

from reticent.api.body import parse_body, read_body
from reticent.api.routing import (
    IDEMPOTENCY_KEY,
    CurrentCaller,
    CurrentService,
    FastRoute,
    errors,
    json_body,
    keyed,
    new_router,
)
from reticent.errors import PatientError
from reticent.records import Permission
from reticent.records.audit.outcomes import NO_SUCH_PREDICTION, Report, attach
from reticent.schemas.requests import (
    OutcomeReceipt,
    OutcomesRequest,
    OutcomesResponse,
    PredictRequest,
    PredictResponse,
)
from reticent.serving.errors import ApiError, field_problem, invalid_request

router = new_router("Predictions", Permission.PREDICT, route_class=FastRoute)
outcomes_router = new_router("Predictions", Permission.OUTCOMES)

_SMALL_BYTES = 2048


@router.post(
    "/predict",
    summary="Predict for one or more patients",
    response_model=PredictResponse,
    responses=errors(404, 409, 413, 415, 422),
    openapi_extra=json_body(PredictRequest) | {"parameters": [IDEMPOTENCY_KEY]},
)
async def predict(request: Request, service: CurrentService, caller: CurrentCaller) -> Response:
    """Gives each patient a class, an estimate (**higher is surer**) and the pair it came from, or
    `unpredictable` with a reason. `unpredictable` never means low risk. Every prediction is in the
    audit trail before it is returned."""
    body = await read_body(request, service.settings.max_body_bytes)
    small = len(body) <= _SMALL_BYTES
    asked = await service.capacity.work(lambda: parse_body(body, PredictRequest), small=small)
    job = await service.capacity.work(
        lambda: service.accept(asked, caller), small=small and asked.version is None
    )
    reply = await service.reply(job, caller.name, request.is_disconnected, keyed(request, body))
    return Response(reply, media_type="application/json")


@outcomes_router.post(
    "/outcomes",
    summary="Report what really happened",
    responses=errors(404, 413, 415, 422),
    openapi_extra=json_body(OutcomesRequest),
)
async def report_outcomes(
    request: Request, service: CurrentService, caller: CurrentCaller
) -> OutcomesResponse:
    """Repeats are harmless. Another outcome for the same prediction corrects the first, and both
    are kept. One bad report refuses the whole request."""
    body = await read_body(request, service.settings.max_body_bytes)
    given = (await run_in_threadpool(parse_body, body, OutcomesRequest)).outcomes
    if len(given) > (most := service.settings.max_patients):
        raise ApiError(413, "too_many_outcomes", f"A request may hold {most:,} outcomes at most.")
    reports = [
        Report(o.prediction_id, o.outcome, o.correction, o.date and o.date.date()) for o in given
    ]
    try:
        statuses = await run_in_threadpool(
            attach, service.store, reports, caller.name, caller.models
        )
    except PatientError as error:
        problems = [
            field_problem(["outcomes", p.patient, p.field], p.message) for p in error.problems
        ]
        if all(problem.message == NO_SUCH_PREDICTION for problem in problems):
            raise invalid_request(problems, 404, "unknown_prediction") from None
        raise invalid_request(problems) from None
    for status in set(statuses):
        service.metrics.outcomes.labels(status).inc(statuses.count(status))
    receipts = map(OutcomeReceipt, (report.prediction_id for report in reports), statuses)
    return OutcomesResponse(list(receipts))
