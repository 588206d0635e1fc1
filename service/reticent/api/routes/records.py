"""The audit trail, and the log of who has looked at it."""

from itertools import chain
from typing import Annotated

from fastapi import Query, Response
from fastapi.responses import StreamingResponse

from reticent.api.dependencies import CurrentCaller, CurrentService
from reticent.api.routes.common import errors, new_router
from reticent.records import Permission
from reticent.records.access import read_accesses
from reticent.records.files import export_csv
from reticent.records.lookup import Selection, show_page, show_record
from reticent.records.removal import erase_patient
from reticent.schemas.records import (
    AccessPage,
    AccessQuery,
    OnePatient,
    Page,
    PageQuery,
    Record,
    RecordQuery,
)
from reticent.schemas.requests import Erased
from reticent.serving.errors import ApiError

router = new_router("Records", Permission.RECORDS)
erasure_router = new_router("Records", Permission.ERASE)
access_router = new_router("Records", Permission.AUDIT)


@router.get("/predictions", summary="Look up predictions", responses=errors(422, 503))
def list_predictions(
    service: CurrentService, caller: CurrentCaller, query: Annotated[PageQuery, Query()]
) -> Page:
    return show_page(service.store, _selection(query), query.after, query.limit, caller)


@router.get(
    "/predictions.csv",
    summary="Export predictions, safe to open in a spreadsheet",
    response_class=StreamingResponse,
    responses={200: {"content": {"text/csv": {"schema": {"type": "string"}}}}, **errors(422, 503)},
)
def export_predictions(
    service: CurrentService, caller: CurrentCaller, query: Annotated[RecordQuery, Query()]
) -> StreamingResponse:
    pieces = export_csv(service.store, _selection(query), caller)
    header = next(pieces)  # while a failure can still be a 503
    download = {"Content-Disposition": 'attachment; filename="predictions.csv"'}
    return StreamingResponse(chain([header], pieces), headers=download, media_type="text/csv")


@router.get(
    "/predictions/{prediction_id}", summary="One prediction", responses=errors(404, 422, 503)
)
def get_prediction(service: CurrentService, caller: CurrentCaller, prediction_id: str) -> Record:
    if record := show_record(service.store, prediction_id, caller):
        return record
    raise ApiError(404, "unknown_prediction", "No prediction has this id.")


@erasure_router.delete(
    "/predictions",
    summary="Erase one patient",
    responses=errors(422, 503)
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


@access_router.get("/accesses", summary="Who saw what", responses=errors(422, 503))
def list_accesses(
    service: CurrentService, caller: CurrentCaller, query: Annotated[AccessQuery, Query()]
) -> AccessPage:
    """Every read, export, erasure, key change, backup and refused credential. With `patient`,
    those that concern one patient, and the predictions that were made for them."""
    return read_accesses(service.store, query, caller)


def _selection(query: RecordQuery) -> Selection:
    return Selection(query.patient, query.model, query.version, query.since, query.before)
