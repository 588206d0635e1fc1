"""Every failure becomes the same JSON shape, here and nowhere else."""

import logging
import traceback
from collections.abc import Mapping, Sequence
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from reticent.api.schemas import Error, ErrorResponse, FieldProblem
from reticent.errors import ReticentError, shortened

logger = logging.getLogger("reticent")


class ApiError(ReticentError):
    def __init__(
        self, status: int, code: str, message: str, problems: Sequence[FieldProblem] = ()
    ) -> None:
        super().__init__(message)
        self.status = status
        self.body = ErrorResponse(error=Error(code=code, message=message, problems=list(problems)))

    def response(self, headers: Mapping[str, str] | None = None) -> Response:
        return Response(self.body.model_dump_json(), self.status, headers, "application/json")


def field_problem(path: Sequence[str | int], message: str) -> FieldProblem:
    """Describe a problem at a path such as ("patients", 0, "features", "age")."""
    steps = (f"[{step}]" if isinstance(step, int) else f".{shortened(step)}" for step in path)
    names = [shortened(step) for step in path if isinstance(step, str)]
    return FieldProblem(
        location="".join(steps).removeprefix(".") or "body",
        patient=next((step for step in path if isinstance(step, int)), None),
        field=names[-1] if names else None,
        message=message,
    )


def invalid_request(problems: Sequence[FieldProblem]) -> ApiError:
    more = " The list of problems has more." if len(problems) > 1 else ""
    message = f"{problems[0].location}: {problems[0].message}.{more}"
    return ApiError(422, "invalid_request", message, problems)


def handle_errors(app: FastAPI) -> None:
    @app.exception_handler(ApiError)
    async def expected(request: Request, error: ApiError) -> Response:
        return error.response()

    @app.exception_handler(HTTPException)
    async def from_routing(request: Request, error: HTTPException) -> Response:
        status = HTTPStatus(error.status_code)
        message = f"{status.phrase}. The routes are listed at /docs."
        return ApiError(status, status.name.lower(), message).response(error.headers)

    app.add_middleware(_LastResort)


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
