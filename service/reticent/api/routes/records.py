"""The audit trail."""

from itertools import chain
from typing import Annotated

from fastapi import Depends, Query, Request
from fastapi.responses import StreamingResponse

from reticent.api.errors import ApiError
from reticent.api.routes.common import caller_of, errors, new_router, service_of
from reticent.api.schemas.predictions import Erased, Moment, PlainText
from reticent.records import Right
from reticent.records.files import export_csv
from reticent.records.lookup import LONGEST_PAGE, Page, Record, Selection, find_record, page_of
from reticent.records.removal import erase_patient

router = new_router("Records", Right.RECORDS)
erasure_router = new_router("Records", Right.ERASE)


async def _selection(
    patient: PlainText | None = None,
    model: PlainText | None = None,
    version: PlainText | None = None,
    since: Annotated[Moment | None, Query(description="Made at this time or later.")] = None,
    before: Annotated[Moment | None, Query(description="Made before this time.")] = None,
) -> Selection:
    return Selection(patient, model, version, since, before)


Selected = Annotated[Selection, Depends(_selection)]


@router.get("/predictions", summary="Look up predictions", responses=errors(422, 503))
def list_predictions(
    request: Request,
    selection: Selected,
    after: Annotated[PlainText | None, Query(description="The last page's `next`.")] = None,
    limit: Annotated[int, Query(ge=1, le=LONGEST_PAGE)] = 100,
) -> Page:
    return page_of(service_of(request).store, selection, after, limit)


@router.get(
    "/predictions.csv",
    summary="Export predictions, safe to open in a spreadsheet",
    response_class=StreamingResponse,
    responses={200: {"content": {"text/csv": {"schema": {"type": "string"}}}}, **errors(422, 503)},
)
def export_predictions(request: Request, selection: Selected) -> StreamingResponse:
    pieces = export_csv(service_of(request).store, selection)
    header = next(pieces)  # while a failure can still be a 503
    download = {"Content-Disposition": 'attachment; filename="predictions.csv"'}
    return StreamingResponse(chain([header], pieces), headers=download, media_type="text/csv")


@router.get(
    "/predictions/{prediction_id}", summary="One prediction", responses=errors(404, 422, 503)
)
def get_prediction(request: Request, prediction_id: str) -> Record:
    if record := find_record(service_of(request).store, prediction_id):
        return record
    raise ApiError(404, "unknown_prediction", "No prediction has this id.")


@erasure_router.delete("/predictions", summary="Erase one patient", responses=errors(422, 503))
def erase_predictions(request: Request, patient: PlainText) -> Erased:
    """Removes every prediction made under this id, with its outcomes. It cannot be undone."""
    return Erased(erase_patient(service_of(request).store, patient, caller_of(request)))
