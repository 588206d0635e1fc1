"""What the routes share."""

from typing import Any

from fastapi import APIRouter, Request
from pydantic import BaseModel

from reticent.api.schemas.errors import ErrorResponse
from reticent.api.service import Service

OWN_BODY = "x-own-body"

_ERRORS = {
    404: "There is no such model, version or prediction.",
    413: "The body or the batch is over its limit.",
    415: "The body is not declared as JSON.",
    422: "The request is not valid. The error names each position and field.",
    503: "No model is loaded, this one was refused, or the records are out of reach.",
}


def new_router(tag: str) -> APIRouter:
    return APIRouter(tags=[tag], generate_unique_id_function=lambda route: route.name)


def errors(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": ErrorResponse, "description": _ERRORS[status]} for status in statuses}


def own_body(schema: type[BaseModel]) -> dict[str, Any]:
    """Describe a body that the route reads itself, to stop at the size limit."""
    described = schema.model_json_schema(ref_template="#/components/schemas/{model}")
    return {OWN_BODY: described}


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


def caller_of(request: Request) -> str:
    return "anonymous"
