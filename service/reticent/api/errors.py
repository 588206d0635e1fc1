"""Every failure becomes the same JSON shape, here and nowhere else."""

import logging
import time
import traceback
from functools import lru_cache
from http import HTTPStatus

import orjson
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from reticent.api.auth.identity import caller_of
from reticent.api.negotiation import FHIR, asks_for_fhir
from reticent.ehr.fhir.conformance import operation_outcome
from reticent.errors import MOST_PROBLEMS, HorizonError, StoreError, ThresholdError
from reticent.records import ANONYMOUS, Caller
from reticent.serving.errors import ApiError, field_problem, invalid_field, invalid_request

logger = logging.getLogger("reticent")


def handle_errors(app: FastAPI) -> None:
    @app.exception_handler(ApiError)
    async def expected(request: Request, error: ApiError) -> Response:
        if error.status in (401, 403):
            known = request.scope.get("caller") or caller_of(request, ANONYMOUS)
            caller, cause = request.scope.get("refusal", (known, error.body.error.code))
            await note_refusal(request, caller, cause)
        return _response(request, error)

    @app.exception_handler(RequestValidationError)
    async def bad_parameter(request: Request, error: RequestValidationError) -> Response:
        problems = [field_problem(e["loc"], e["msg"]) for e in error.errors()[:MOST_PROBLEMS]]
        return _response(request, invalid_request(problems))

    @app.exception_handler(ThresholdError)
    @app.exception_handler(HorizonError)
    async def not_for_this_model(request: Request, error: Exception) -> Response:
        field = "horizon" if isinstance(error, HorizonError) else "threshold"
        return _response(request, invalid_field(field, str(error).rstrip(".")))

    @app.exception_handler(StoreError)
    async def store_down(request: Request, error: StoreError) -> Response:
        _log_once(str(error), int(time.monotonic() / 60))
        message = "The records are out of reach, so nothing can be answered. The log says why."
        failure = ApiError(503, "records_unavailable", message, headers={"Retry-After": "5"})
        return _response(request, failure)

    @app.exception_handler(HTTPException)
    async def from_routing(request: Request, error: HTTPException) -> Response:
        status = HTTPStatus(error.status_code)
        message = f"{status.phrase}. The routes are listed at /docs."
        failure = ApiError(status, status.name.lower(), message, headers=error.headers)
        return _response(request, failure)

    app.add_middleware(_LastResort)


async def note_refusal(request: Request, caller: Caller, cause: str) -> None:
    scope, service = request.scope, request.app.state.service
    service.metrics.refusals.labels(cause).inc()
    await service.refusals.add(caller, f"{request.method} {scope['route'].path}", cause)


@lru_cache(maxsize=16)
def _log_once(message: str, minute: int) -> None:
    logger.error("%s", message)


class _LastResort:
    """Answers 500 and logs where the fault arose, but not its message, which may quote a patient.

    Starlette's own handler would pass the exception on to the server, which logs all of it.
    """

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await self.app(scope, receive, send)
        except Exception as error:
            if scope["type"] != "http":
                raise
            if isinstance(error.__cause__, StoreError):  # in the middle of a reply
                logger.error("%s", error.__cause__)
                return
            frames = "".join(traceback.format_tb(error.__traceback__))
            frames += "".join(vars(error).get("helper_frames", ()))
            logger.error("Unexpected %s\n%s", type(error).__name__, frames)
            failure = ApiError(500, "internal_error", "The service failed. Its log says where.")
            await _response(Request(scope), failure)(scope, receive, send)


def _response(request: Request, error: ApiError) -> Response:
    if asks_for_fhir(request):
        return Response(orjson.dumps(operation_outcome(error)), error.status, error.headers, FHIR)
    return Response(error.body.model_dump_json(), error.status, error.headers, "application/json")
