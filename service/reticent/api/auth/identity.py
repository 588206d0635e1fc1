"""What any kind of credential comes to: a name with grants, or a refusal."""

import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, TypeVar

import jwt
from pydantic import BaseModel, ValidationError
from starlette.requests import Request

from reticent.api.auth.key_sets import text_of
from reticent.errors import ReticentError
from reticent.records import ANONYMOUS, Caller, Grant
from reticent.serving.errors import ApiError

Schema = TypeVar("Schema", bound=BaseModel)


class Identity(NamedTuple):
    name: str
    grants: tuple[Grant, ...]


class RefusedError(Exception):
    """With a message that is safe to log. The caller is not told it."""

    def __init__(self, cause: str, message: str = "", name: str = ANONYMOUS) -> None:
        super().__init__(message)
        self.cause, self.name = cause, name


def unauthorized() -> ApiError:
    message = "A valid credential is needed."  # and no hint why
    return ApiError(401, "unauthorized", message, headers={"WWW-Authenticate": "Bearer"})


def caller_of(request: Request, name: str, grants: tuple[Grant, ...] = ()) -> Caller:
    client = request.scope.get("client")
    address = client[0][:64] if client else None
    return Caller(name, address, request.scope.get("request_id"), grants=grants)


@contextmanager
def reading_token() -> Iterator[None]:
    try:
        yield
    except (jwt.PyJWTError, TypeError, ValueError, OverflowError, RecursionError) as error:
        cause = "expired_token" if isinstance(error, jwt.ExpiredSignatureError) else "bad_token"
        raise RefusedError(cause, type(error).__name__) from None  # its text could quote the token


def read_toml(path: Path, schema: type[Schema]) -> Schema:
    try:
        return schema.model_validate(tomllib.loads(text_of(path)))
    except tomllib.TOMLDecodeError as error:
        raise ReticentError(f"{path.name} is not valid TOML: {error}.") from None
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        said = "; ".join(problems).replace("Value error, ", "").removeprefix(": ")
        raise ReticentError(f"{path.name} is not valid. {said}.") from None
