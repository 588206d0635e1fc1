"""The routes. Each hands its work to the service."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import orjson
from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool

from reticent.api.body import parse_body, read_body
from reticent.api.refits import RefitProcess
from reticent.api.schemas import (
    ErrorResponse,
    Live,
    ModelDetail,
    ModelList,
    PredictRequest,
    PredictResponse,
    Ready,
    describe,
)
from reticent.api.service import Service

Result = TypeVar("Result")

# A body this small is answered in about the time that a hand-over to a thread would take.
_INLINE_BYTES = 2048

_ERRORS = {
    404: "No model has this name.",
    413: "The body or the batch is over its limit.",
    415: "The body is not declared as JSON.",
    422: "The request is not valid. The error names each patient's position and field.",
    503: "No model is loaded, or this one was refused.",
}


def _errors(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": ErrorResponse, "description": _ERRORS[status]} for status in statuses}


async def _inline(work: Callable[[], Result]) -> Result:
    return work()


def build_router(service: Service, refits: RefitProcess) -> APIRouter:
    router = APIRouter(generate_unique_id_function=lambda route: route.name)

    @router.post(
        "/predict",
        tags=["Predictions"],
        summary="Predict for one or more patients",
        response_model=PredictResponse,
        responses=_errors(404, 413, 415, 422, 503),
    )
    async def predict(request: Request) -> Response:
        """Gives each patient a class, an estimate (**higher is surer**) and the pair it came
        from, or `unpredictable` with a reason. `unpredictable` never means low risk."""
        # Read here, not by FastAPI, to stop at the size limit and parse off the event loop.
        body = await read_body(request, service.settings.max_body_bytes)
        run: Callable[..., Awaitable[Any]] = (
            _inline if len(body) <= _INLINE_BYTES else run_in_threadpool
        )
        question = await run(lambda: service.accept(parse_body(body, PredictRequest)))
        model, ballot = question.saved.model, None
        if model.fit.transduction:
            ballot = await refits.ballot(model, question.values, request.is_disconnected)
        reply = await run(lambda: orjson.dumps(question.answer(ballot)))
        return Response(reply, media_type="application/json")

    @router.get("/models", tags=["Models"], summary="List the models")
    async def list_models() -> ModelList:
        return service.list_models()

    @router.get(
        "/models/{name}",
        tags=["Models"],
        summary="A model's features, pairs and validation figures",
        responses=_errors(404, 422, 503),
    )
    async def describe_model(name: str) -> ModelDetail:
        return describe(service.find(name))

    @router.get("/health/live", tags=["Health"], summary="Whether the process is running")
    async def live() -> Live:
        return Live()

    @router.get(
        "/health/ready",
        tags=["Health"],
        summary="Whether a model is loaded",
        responses=_errors(503),
    )
    async def ready() -> Ready:
        return service.readiness()

    return router
