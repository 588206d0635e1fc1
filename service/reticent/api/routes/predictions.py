"""Predictions and their outcomes, as JSON or as uploaded tables."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, TypeVar

import orjson
from fastapi import Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from reticent.api.body import parse_body, read_body, read_raw_body
from reticent.api.negotiation import CSV, JSON, preferred, workbook_response
from reticent.api.routing import (
    BINARY,
    FILE_BODY,
    IDEMPOTENCY_KEY,
    CurrentCaller,
    CurrentService,
    FastRoute,
    errors,
    json_body,
    keyed,
    new_router,
)
from reticent.records import Caller, Permission
from reticent.records.audit.outcome_tables import outcome_columns, without_other_columns
from reticent.schemas.outcome_changes import OutcomeChanges, OutcomePreview
from reticent.schemas.records import ImportedOutcomes, OutcomeTableOptions
from reticent.schemas.requests import (
    Outcome,
    OutcomesRequest,
    OutcomesResponse,
    PredictRequest,
    PredictResponse,
)
from reticent.schemas.tables import TableOptions, TableResponse
from reticent.serving.concurrency import while_wanted
from reticent.serving.errors import ApiError
from reticent.serving.outcomes import attach_outcomes, attach_table, preview_reports, preview_table
from reticent.serving.predict.job import Answers, PredictionJob, Retry
from reticent.serving.service import Service
from reticent.serving.uploads import workbook
from reticent.serving.uploads.patients import Upload, read_upload
from reticent.serving.uploads.tables import Limits, UploadedFile, read_whole
from reticent.tables import Table

_ONE_PATIENT_BYTES = 2**17

router = new_router(
    "Predictions", Permission.PREDICT, route_class=FastRoute, bedside_bytes=_ONE_PATIENT_BYTES
)
outcomes_router = new_router("Predictions", Permission.OUTCOMES)

_Reply = TypeVar("_Reply")
_SMALL_BYTES = 8192
_NOT_A_FILE: dict[int | str, dict[str, Any]] = {
    415: errors(415)[415]
    | {"description": "The body is a multipart form, or has a Content-Encoding."}
}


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
    parse = partial(parse_body, body, PredictRequest, PredictRequest.count_keys)
    asked = await service.capacity.work(parse, small=small)
    if len(asked.patients) > 1 or asked.explain or asked.suggest or asked.details:
        request.state.share.use_general_lane()
    job = await service.capacity.work(
        lambda: service.accept(asked, caller), small=small and asked.version is None
    )
    given = await _answer(request, body, service, caller, job, asked.record)
    return Response(await service.reply(job, given), media_type="application/json")


@outcomes_router.post(
    "/outcomes",
    summary="Report what really happened",
    responses=errors(404, 409, 413, 415, 422),
    openapi_extra=json_body(OutcomesRequest),
)
async def report_outcomes(
    request: Request, service: CurrentService, caller: CurrentCaller
) -> OutcomesResponse:
    """By patient, or by prediction. Repeats are harmless. Another outcome corrects the first, and
    both are kept. One bad report refuses the whole request."""
    given = await _outcomes(request, service)
    return await run_in_threadpool(attach_outcomes, service, given, caller)


@outcomes_router.post(
    "/outcomes/preview",
    summary="See what reports would change",
    responses=errors(404, 413, 415, 422),
    openapi_extra=json_body(OutcomesRequest),
)
async def preview_outcomes(
    request: Request, service: CurrentService, caller: CurrentCaller
) -> OutcomeChanges:
    """Takes the body of `POST /outcomes`, and stores nothing."""
    given = await _outcomes(request, service)
    return await run_in_threadpool(preview_reports, service, given, caller)


@router.post(
    "/predict/table",
    summary="Predict for a table of patients",
    response_model=TableResponse,
    responses={
        200: {"content": {CSV: {"schema": {"type": "string"}}, workbook.MEDIA_TYPE: BINARY}},
        **errors(404, 409, 413, 422),
        **_NOT_A_FILE,
    },
    openapi_extra=FILE_BODY | {"parameters": [IDEMPOTENCY_KEY]},
)
async def predict_table(
    request: Request,
    service: CurrentService,
    caller: CurrentCaller,
    options: Annotated[TableOptions, Query()],
) -> Response:
    """The body is the file itself, in any format that `reticent predict` reads. The reply is that
    command's CSV with `prediction_id` added, or by `Accept` a workbook or a JSON summary around
    it. Every row is in the audit trail before it is returned; one bad cell refuses them all."""
    body = await _file(request, service)

    async def read(model: str | None, version: str | None) -> Upload:
        saved = (await run_in_threadpool(service.find, caller, model, version)).at(options.horizon)
        reading = read_upload(body, options, saved, service.settings, service.readers, caller.name)
        return await while_wanted(reading, request.is_disconnected)

    upload = await read(options.model, options.version)
    given = await _answer(request, body, service, caller, upload.job, options.record)
    if isinstance(given, Retry):
        if given.envelope["version"] != upload.job.saved.version:
            upload = await read(given.envelope["model"], given.envelope["version"])
        given = await service.capacity.finish(given.answers)
    response = await service.capacity.finish(upload.response, given)
    kind = preferred(request, CSV, JSON, workbook.MEDIA_TYPE)
    if kind == JSON:
        return Response(orjson.dumps(response), media_type=JSON)
    headers = {"Reticent-Version": response.version}
    if codes := dict.fromkeys(notice.code for notice in response.warnings):
        headers["Reticent-Warnings"] = ", ".join(codes)
    if kind == workbook.MEDIA_TYPE:
        return await service.capacity.export(workbook_response, [response.csv], headers)
    headers["Content-Disposition"] = 'attachment; filename="predictions.csv"'
    return Response(response.csv, headers=headers, media_type=CSV)


@outcomes_router.post(
    "/outcomes/table",
    summary="Report a table of outcomes",
    responses=errors(409, 413, 422) | _NOT_A_FILE,
    openapi_extra=FILE_BODY,
)
async def report_outcome_table(
    request: Request,
    service: CurrentService,
    caller: CurrentCaller,
    options: Annotated[OutcomeTableOptions, Query()],
) -> ImportedOutcomes:
    """The body is the file itself, such as an export with its `outcome` column filled in. Repeats
    are harmless, and one bad row refuses them all."""
    return await _with_table(attach_table, request, service, caller, options)


@outcomes_router.post(
    "/outcomes/table/preview",
    summary="See what a table of outcomes would change",
    responses=errors(413, 422) | _NOT_A_FILE,
    openapi_extra=FILE_BODY,
)
async def preview_outcome_table(
    request: Request,
    service: CurrentService,
    caller: CurrentCaller,
    options: Annotated[OutcomeTableOptions, Query()],
) -> OutcomePreview:
    """Stores nothing. To store just these changes, send the same file and options to
    `/outcomes/table`, with the reply's `confirm`."""
    return await _with_table(preview_table, request, service, caller, options)


async def _outcomes(request: Request, service: Service) -> list[Outcome]:
    body = await read_body(request, service.settings.max_body_bytes)
    given = (await service.capacity.work(lambda: parse_body(body, OutcomesRequest))).outcomes
    if len(given) > (most := service.settings.max_patients):
        raise ApiError(413, "too_many_outcomes", f"A request may hold {most:,} outcomes at most.")
    return given


async def _with_table(
    act: Callable[[Service, Table, OutcomeTableOptions, Caller], _Reply],
    request: Request,
    service: Service,
    caller: Caller,
    options: OutcomeTableOptions,
) -> _Reply:
    body, settings = await _file(request, service), service.settings
    limits = Limits(settings.max_body_bytes, settings.max_patients)
    file = UploadedFile(body, options, outcome_columns(options), limits)
    narrow = partial(without_other_columns, options=options)
    reading = service.readers.read(caller.name, read_whole, file, narrow)
    table = await while_wanted(reading, request.is_disconnected)
    with file.refusing():
        return await service.capacity.work(lambda: act(service, table, options, caller))


async def _answer(
    request: Request, body: bytes, service: Service, caller: Caller, job: PredictionJob, record: str
) -> Answers | Retry:
    if record == "all":
        return await service.answer(job, caller.name, request.is_disconnected, keyed(request, body))
    return await service.answer_once(job, caller, request.is_disconnected, record=record == "new")


async def _file(request: Request, service: Service) -> bytes:
    request.state.share.use_general_lane()
    if request.headers.get("content-type", "").lower().startswith("multipart/"):
        message = "Send the file itself as the body, as curl's --data-binary does, not a form."
        raise ApiError(415, "not_a_table", message)
    return await read_raw_body(request, service.settings.max_body_bytes)
