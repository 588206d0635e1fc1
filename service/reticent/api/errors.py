"""Every failure becomes the same JSON shape, here and nowhere else."""

import logging
import time
import traceback
from collections.abc import Mapping, Sequence
from functools import lru_cache
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from reticent.api.schemas.errors import Error, ErrorResponse, FieldProblem
from reticent.cohort.values import MOST_PROBLEMS
from reticent.errors import ReticentError, StoreError, ThresholdError, shortened

logger = logging.getLogger("reticent")


class ApiError(ReticentError):
    def __init__(
        self,
        status: int,
        code: str,
        message: str,
        problems: Sequence[FieldProblem] = (),
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(message)
        self.status, self.headers = status, headers
        self.body = ErrorResponse(error=Error(code=code, message=message, problems=list(problems)))

    def response(self, headers: Mapping[str, str] | None = None) -> Response:
        return Response(
            self.body.model_dump_json(), self.status, headers or self.headers, "application/json"
        )


def field_problem(path: Sequence[str | int], message: str) -> FieldProblem:
    """Describe a problem at a path such as ("patients", 0, "features", "age")."""
    steps = (f"[{step}]" if isinstance(step, int) else f".{shortened(step)}" for step in path)
    names = [shortened(step) for step in path if isinstance(step, str)]
    return FieldProblem(
        location="".join(steps).removeprefix(".") or "body",
        patient=next((step for step in path if isinstance(step, int)), None),
        field=names[-1] if names else None,
        message=message.removeprefix("Value error, "),
    )


def invalid_request(
    problems: Sequence[FieldProblem], status: int = 422, code: str = "invalid_request"
) -> ApiError:
    more = " The list of problems has more." if len(problems) > 1 else ""
    message = f"{problems[0].location}: {problems[0].message}.{more}"
    return ApiError(status, code, message, problems)


def handle_errors(app: FastAPI) -> None:
    @app.exception_handler(ApiError)
    async def expected(request: Request, error: ApiError) -> Response:
        return error.response()

    @app.exception_handler(RequestValidationError)
    async def bad_parameter(request: Request, error: RequestValidationError) -> Response:
        found = error.errors()[:MOST_PROBLEMS]
        return invalid_request([field_problem(e["loc"], e["msg"]) for e in found]).response()

    @app.exception_handler(ThresholdError)
    async def bad_threshold(request: Request, error: ThresholdError) -> Response:
        return invalid_request([field_problem(["threshold"], str(error).rstrip("."))]).response()

    @app.exception_handler(StoreError)
    async def store_down(request: Request, error: StoreError) -> Response:
        _log_once(str(error), int(time.monotonic() / 60))
        message = "The records are out of reach, so nothing can be answered. The log says why."
        return ApiError(503, "records_unavailable", message).response({"Retry-After": "5"})

    @app.exception_handler(HTTPException)
    async def from_routing(request: Request, error: HTTPException) -> Response:
        status = HTTPStatus(error.status_code)
        message = f"{status.phrase}. The routes are listed at /docs."
        return ApiError(status, status.name.lower(), message).response(error.headers)

    app.add_middleware(_LastResort)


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
            frames = "".join(traceback.format_tb(error.__traceback__))
            logger.error("Unexpected %s\n%s", type(error).__name__, frames)
            failure = ApiError(500, "internal_error", "The service failed. Its log says where.")
            await failure.response()(scope, receive, send)
