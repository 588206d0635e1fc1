"""The fast path of /predict can skip neither authentication nor a dependency."""

import asyncio

import httpx
import pytest
from fastapi import APIRouter, Depends, HTTPException, Request, Response

from reticent.api.app import create_app
from reticent.api.routing import CurrentCaller, CurrentService, FastRoute, new_router
from reticent.records import Permission
from reticent.records.access.credentials import create_key
from reticent.records.db.store import Store
from reticent.serving.settings import Settings
from tests.support import OPERATOR


async def endpoint(request: Request, service: CurrentService, caller: CurrentCaller) -> Response:
    return Response(caller.name)


def test_a_fast_route_authenticates_and_runs_a_dependency_that_is_added(tmp_path):
    def refuse():
        raise HTTPException(418)

    settings = Settings(models=tmp_path, records=str(tmp_path / "r.db"))
    with Store(settings.records) as store:
        key = {"X-API-Key": create_key(store, "ward", [Permission.PREDICT], OPERATOR)}
    app, router = create_app(settings), new_router("", Permission.PREDICT, route_class=FastRoute)
    router.add_api_route("/plain", endpoint)
    router.dependencies.append(Depends(refuse))
    router.add_api_route("/checked", endpoint)
    app.router.routes += router.routes

    async def call():
        client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://127.0.0.1")
        async with app.router.lifespan_context(app), client:
            return [
                await client.get(p, headers=h) for p in ("/plain", "/checked") for h in ({}, key)
            ]

    replies = asyncio.run(call())
    assert [reply.status_code for reply in replies] == [401, 200, 401, 418]
    assert replies[1].text == "ward"


def test_a_fast_route_cannot_be_made_without_an_admission():
    with pytest.raises(ValueError, match="not enough values"):
        APIRouter(route_class=FastRoute).add_api_route("/open", endpoint)


def test_the_openapi_document_names_its_schemas_as_python_does(server):
    schemas = server.client.get("/openapi.json").json()["components"]["schemas"]
    assert schemas["Figures"]["properties"]["overall"] == {
        "$ref": "#/components/schemas/AnswerCounts"
    }
    assert schemas["AnswerCounts"]["title"] == "AnswerCounts"
