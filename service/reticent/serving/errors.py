"""A request's failure, with the status and code that HTTP gives it."""

from collections.abc import Mapping, Sequence

from reticent.advice import without_flags
from reticent.errors import ReticentError, shortened
from reticent.schemas.requests import Error, ErrorResponse, FieldProblem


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

    def __reduce__(self) -> tuple[object, ...]:
        """So that a helper process can raise it."""
        error = self.body.error
        return ApiError, (self.status, error.code, error.message, error.problems, self.headers)


def field_problem(path: Sequence[str | int], message: str) -> FieldProblem:
    """Describe a problem at a path such as ("patients", 0, "features", "age")."""
    steps = (f"[{step}]" if isinstance(step, int) else f".{shortened(step)}" for step in path)
    names = [shortened(step) for step in path if isinstance(step, str)]
    return FieldProblem(
        location="".join(steps).removeprefix(".") or "body",
        patient=next((step for step in path if isinstance(step, int)), None),
        field=names[-1] if names else None,
        message=without_flags(message.removeprefix("Value error, ")),
    )


def invalid_request(
    problems: Sequence[FieldProblem], status: int = 422, code: str = "invalid_request"
) -> ApiError:
    more = " The list of problems has more." if len(problems) > 1 else ""
    message = f"{problems[0].location}: {problems[0].message}.{more}"
    return ApiError(status, code, message, problems)


def invalid_field(name: str, message: str) -> ApiError:
    return invalid_request([field_problem([name], message)])


class KeyReusedError(ApiError):
    def __init__(self, message: str) -> None:
        super().__init__(409, "key_reused", message)
