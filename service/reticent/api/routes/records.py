"""The audit trail."""

from itertools import chain
from typing import Annotated

from fastapi import Query
from fastapi.responses import StreamingResponse

from reticent.api.dependencies import Caller, CurrentService
from reticent.api.routes.common import errors, new_router
from reticent.records import Permission
from reticent.records.files import export_csv
from reticent.records.lookup import Selection, find_record, page_of
from reticent.records.removal import erase_patient
from reticent.schemas.records import OnePatient, Page, PageQuery, Record, RecordQuery
from reticent.schemas.requests import Erased
from reticent.serving.errors import ApiError

router = new_router("Records", Permission.RECORDS)
erasure_router = new_router("Records", Permission.ERASE)


@router.get("/predictions", summary="Look up predictions", responses=errors(422, 503))
def list_predictions(service: CurrentService, query: Annotated[PageQuery, Query()]) -> Page:
    return page_of(service.store, _selection(query), query.after, query.limit)


@router.get(
    "/predictions.csv",
    summary="Export predictions, safe to open in a spreadsheet",
    response_class=StreamingResponse,
    responses={200: {"content": {"text/csv": {"schema": {"type": "string"}}}}, **errors(422, 503)},
)
def export_predictions(
    service: CurrentService, query: Annotated[RecordQuery, Query()]
) -> StreamingResponse:
    pieces = export_csv(service.store, _selection(query))
    header = next(pieces)  # while a failure can still be a 503
    download = {"Content-Disposition": 'attachment; filename="predictions.csv"'}
    return StreamingResponse(chain([header], pieces), headers=download, media_type="text/csv")


@router.get(
    "/predictions/{prediction_id}", summary="One prediction", responses=errors(404, 422, 503)
)
def get_prediction(service: CurrentService, prediction_id: str) -> Record:
    if record := find_record(service.store, prediction_id):
        return record
    raise ApiError(404, "unknown_prediction", "No prediction has this id.")


@erasure_router.delete("/predictions", summary="Erase one patient", responses=errors(422, 503))
def erase_predictions(
    service: CurrentService, caller: Caller, query: Annotated[OnePatient, Query()]
) -> Erased:
    """Removes every prediction made under this id, with its outcomes. It cannot be undone."""
    return Erased(erase_patient(service.store, query.patient, caller))


def _selection(query: RecordQuery) -> Selection:
    return Selection(query.patient, query.model, query.version, query.since, query.before)
