"""The audit trail, and the log of who has looked at it."""

from dataclasses import replace
from itertools import chain
from typing import Annotated

from fastapi import Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from reticent.api.negotiation import workbook_response
from reticent.api.routing import BINARY, CurrentCaller, CurrentService, errors, new_router
from reticent.records import Caller, Permission
from reticent.records.access.log import read_accesses
from reticent.records.audit.charts import show_declines
from reticent.records.audit.export import export_csv
from reticent.records.audit.lookup import (
    Selection,
    has_more_than,
    revision_of,
    show_outcomes,
    show_page,
    show_record,
)
from reticent.records.maintenance.removal import erase_patient
from reticent.schemas.outcome_changes import SheetQuery
from reticent.schemas.records import (
    AccessPage,
    AccessQuery,
    DeclinePage,
    DeclineQuery,
    Me,
    OnePatient,
    OutcomeQuery,
    Page,
    PageQuery,
    PatientOutcomes,
    Record,
    RecordQuery,
    Review,
    Revision,
)
from reticent.schemas.requests import Erased
from reticent.serving.errors import ApiError, invalid_field
from reticent.serving.review import recent_request, review, with_words
from reticent.serving.service import Service
from reticent.serving.uploads import workbook
from reticent.serving.uploads.outcome_sheet import outcome_sheet

# Generators of clients drop a response unless they know one of its types.
_WORKBOOK = {"content": {"application/octet-stream": BINARY, workbook.MEDIA_TYPE: BINARY}}

router = new_router("Records", Permission.RECORDS)
erasure_router = new_router("Records", Permission.ERASE)
access_router = new_router("Records", Permission.AUDIT)
review_router = new_router("Records", Permission.RECORDS, Permission.PREDICT)
caller_router = new_router("Records", *Permission)


@router.get("/predictions", summary="Look up predictions", responses=errors(404, 422))
def list_predictions(
    service: CurrentService, caller: CurrentCaller, query: Annotated[PageQuery, Query()]
) -> Page:
    selection = _selection(query, service, caller)
    page = show_page(service.store, selection, query.after, query.limit, caller)
    if not query.words:
        return page
    return replace(page, predictions=[with_words(service, each) for each in page.predictions])


@router.get(
    "/predictions.csv",
    summary="Export predictions, safe to open in a spreadsheet",
    response_class=StreamingResponse,
    responses={200: {"content": {"text/csv": {"schema": {"type": "string"}}}}, **errors(404, 422)},
)
def export_predictions(
    service: CurrentService, caller: CurrentCaller, query: Annotated[RecordQuery, Query()]
) -> StreamingResponse:
    pieces = export_csv(service.store, _selection(query, service, caller), caller)
    header = next(pieces)  # while a failure can still be a 503
    download = {"Content-Disposition": 'attachment; filename="predictions.csv"'}
    return StreamingResponse(
        service.capacity.export_each(chain([header], pieces)),
        headers=download,
        media_type="text/csv",
    )


@router.get(
    "/predictions.xlsx",
    summary="Export predictions as an Excel workbook",
    response_class=Response,
    responses={200: _WORKBOOK, **errors(404, 413, 422)},
)
async def export_workbook(
    service: CurrentService, caller: CurrentCaller, query: Annotated[RecordQuery, Query()]
) -> Response:
    selection = await run_in_threadpool(_selection, query, service, caller)
    store, most = service.store, service.settings.max_patients
    if await run_in_threadpool(
        has_more_than, store, replace(selection, models=caller.models), most
    ):
        message = f"A workbook holds {most:,} predictions at most. Select fewer, or export CSV."
        raise ApiError(413, "too_many_patients", message)
    return await service.capacity.export(
        workbook_response, export_csv(store, selection, caller), {}
    )


@review_router.get(
    "/predictions/{prediction_id}/review",
    summary="One prediction, with its explanation and words",
    responses=errors(404, 422),
)
async def review_prediction(
    request: Request, service: CurrentService, caller: CurrentCaller, prediction_id: str
) -> Review:
    """Nothing is predicted anew. Without the right `records`, a caller can review only the
    predictions that they made themselves, for a day."""
    reader, record = caller.having(Permission.RECORDS), None
    if reader:
        record = await run_in_threadpool(show_record, service.store, prediction_id, reader)
    if record := record or await run_in_threadpool(recent_request, service, prediction_id, caller):
        return await review(service, record, request.is_disconnected)
    raise ApiError(404, "unknown_prediction", "No prediction that you may see has this id.")


@router.get("/outcomes", summary="What was reported of one patient", responses=errors(422))
def list_outcomes(
    service: CurrentService, caller: CurrentCaller, query: Annotated[OutcomeQuery, Query()]
) -> PatientOutcomes:
    """The reports that named the patient, and those of charts. Reports that named a prediction
    are in its record."""
    return show_outcomes(service.store, query, caller)


@router.get(
    "/outcomes/sheet",
    summary="The outcomes that are due, as a workbook to fill in",
    response_class=Response,
    responses={200: _WORKBOOK, **errors(404, 422)},
)
async def download_outcome_sheet(
    service: CurrentService, caller: CurrentCaller, query: Annotated[SheetQuery, Query()]
) -> Response:
    """It lists the oldest predictions, up to as many as one upload may hold."""
    saved, most = service.find(caller, query.model, None), service.settings.max_patients
    asked = service.store, saved.name, saved.model.metadata, caller, most
    content = await service.capacity.export(outcome_sheet, *asked)
    download = {"Content-Disposition": 'attachment; filename="outcomes-due.xlsx"'}
    return Response(content, headers=download, media_type=workbook.MEDIA_TYPE)


@router.get("/revision", summary="Whether a patient's records have changed", responses=errors(422))
def get_revision(
    service: CurrentService, caller: CurrentCaller, query: Annotated[OnePatient, Query()]
) -> Revision:
    """It changes with the patient's predictions, outcomes and withdrawals. It shows none of them
    and is not in the access log, so ask for it to learn when to look the patient up again."""
    return revision_of(service.store, query.patient, caller)


@router.get("/declined", summary="The patients whose charts were declined", responses=errors(422))
def list_declined(
    service: CurrentService, caller: CurrentCaller, query: Annotated[DeclineQuery, Query()]
) -> DeclinePage:
    return show_declines(service.store, query, caller)


@caller_router.get("/me", summary="The caller's own name and rights")
async def show_caller(caller: CurrentCaller) -> Me:
    return Me(caller.name, [right for right in Permission if caller.having(right)])


@router.get("/predictions/{prediction_id}", summary="One prediction", responses=errors(404, 422))
def get_prediction(service: CurrentService, caller: CurrentCaller, prediction_id: str) -> Record:
    if record := show_record(service.store, prediction_id, caller):
        return record
    raise ApiError(404, "unknown_prediction", "No prediction has this id.")


@erasure_router.delete(
    "/predictions",
    summary="Erase one patient",
    responses=errors(422)
    | {202: {"model": Erased, "description": "Erased, but the bytes are not yet cleared."}},
)
def erase_predictions(
    service: CurrentService,
    caller: CurrentCaller,
    query: Annotated[OnePatient, Query()],
    response: Response,
) -> Erased:
    """Removes every prediction made under this id, with its outcomes. It cannot be undone."""
    erased = erase_patient(service.store, query.patient, caller, service.settings.models)
    response.status_code = 200 if erased.complete else 202
    return erased


@access_router.get("/accesses", summary="Who saw what", responses=errors(422))
def list_accesses(
    service: CurrentService, caller: CurrentCaller, query: Annotated[AccessQuery, Query()]
) -> AccessPage:
    """Every read, export, erasure, key change, backup and refused credential. With `patient`,
    those that concern one patient, and the predictions that were made for them."""
    return read_accesses(service.store, query, caller)


def _selection(query: RecordQuery, service: Service, caller: Caller) -> Selection:
    if query.due and query.model is None:
        raise invalid_field("model", "name the model whose outcomes are due")
    due = service.find(caller, query.model, None).model.metadata.study if query.due else None
    return Selection(query.patient, query.model, query.version, query.since, query.before, due=due)
