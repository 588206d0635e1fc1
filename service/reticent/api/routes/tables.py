"""Predictions for a whole table."""

from typing import Annotated

import orjson
from fastapi import Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from reticent.api.body import read_raw_body
from reticent.api.dependencies import CurrentCaller, CurrentService
from reticent.api.routes.common import errors, new_router
from reticent.records import Permission
from reticent.schemas.tables import TableOptions, TableResponse
from reticent.serving.errors import ApiError
from reticent.serving.uploads.table import read_upload

router = new_router("Predictions", Permission.PREDICT)

_FILE = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}


@router.post(
    "/predict/table",
    summary="Predict for a table of patients",
    response_model=TableResponse,
    responses={
        200: {"content": {"text/csv": {"schema": {"type": "string"}}}},
        **errors(404, 413, 422, 503),
        415: errors(415)[415]
        | {"description": "The body is a multipart form, or has a Content-Encoding."},
    },
    openapi_extra={"requestBody": {"required": True, "content": _FILE}},
)
async def predict_table(
    request: Request,
    service: CurrentService,
    caller: CurrentCaller,
    options: Annotated[TableOptions, Query()],
) -> Response:
    """The body is the file itself, in any format that `reticent predict` reads. The reply is that
    command's CSV with `prediction_id` added, or with `Accept: application/json` a summary around
    it. Every row is in the audit trail before it is returned; one bad cell refuses them all."""
    if request.headers.get("content-type", "").lower().startswith("multipart/"):
        message = "Send the file itself as the body, as curl's --data-binary does, not a form."
        raise ApiError(415, "not_a_table", message)
    body = await read_raw_body(request, service.settings.max_body_bytes)
    saved = await run_in_threadpool(service.find, caller, options.model, options.version)
    upload = await service.capacity.work(
        lambda: read_upload(body, options, saved.at(options.horizon), service.settings), small=False
    )
    answers = await service.answer(upload.job, caller.name, request.is_disconnected)
    # Not through capacity.work, which may refuse: these rows are already recorded.
    response = await run_in_threadpool(upload.response, answers)
    if request.headers.get("accept", "").lower().startswith("application/json"):
        return Response(orjson.dumps(response), media_type="application/json")
    headers = {
        "Content-Disposition": 'attachment; filename="predictions.csv"',
        "Reticent-Version": response.version,
    }
    if codes := dict.fromkeys(notice.code for notice in response.warnings):
        headers["Reticent-Warnings"] = ", ".join(codes)
    return Response(response.csv, headers=headers, media_type="text/csv")
