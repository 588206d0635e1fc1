"""The parts of the OpenAPI document that depend on the loaded models and the limits."""

from collections.abc import Callable
from copy import deepcopy
from datetime import UTC, datetime, timedelta
from typing import Any

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from starlette.routing import Route

from reticent.api.auth.authenticator import Authenticator
from reticent.api.negotiation import CSV, FHIR, JSON
from reticent.api.routing import JSON_BODY, RIGHTS
from reticent.ehr.fhir.examples import example_bundle
from reticent.ehr.fhir.mapped import Mapped, all_mapped
from reticent.ehr.hooks.discovery import example_call, example_feedback
from reticent.persistence.storage import SavedModel
from reticent.records import Caller, Permission
from reticent.schemas.history import HistoryUse
from reticent.serving.errors import ApiError
from reticent.serving.service import Service
from reticent.serving.settings import Settings

_SCHEMAS = "#/components/schemas/"
_BEARER = {
    "type": "http",
    "scheme": "bearer",
    "description": "A key from `reticent keys create`, or an access token of the OpenID Connect "
    "provider; for CDS Hooks, also a client's signed JWT.",
}


def introduction(settings: Settings) -> str:
    return (
        "Clinical decision support that says how sure it is, or that it cannot tell.\n\n"
        "- `uncertainty_estimate`: **higher is surer**. It is held against the threshold. "
        "Under the default rule, `blend`, it is the chance that the answer is right.\n"
        "- `risk`: the chance of the positive class. Under any other rule, use this and not the "
        "estimate as a probability.\n"
        "- `probabilities` and `possible_classes` take its place with three classes or more. A "
        "class that is left out is unlikely, but still may be the patient's.\n"
        "- `horizon`: the years that an answer is about. `risks` has the risk at each of a "
        "model's horizons, and that of a competing event such as death.\n"
        "- `history`: a patient's earlier visits, for a model that uses them. An empty list "
        "means a first visit, and none means that they are unknown.\n"
        f"- Limits: {settings.max_patients:,} patients and {settings.max_body_bytes:,} bytes in "
        "a request.\n\n"
        "Once the service has keys, this page has examples only for the models that you may use. "
        "To see them, choose Authorize and give a key, or sign in on the clinicians' page.\n\n"
        "This software has no clinical validation or regulatory approval."
    )


def document_live(app: FastAPI) -> None:
    """Make /openapi.json show the loaded models, as far as its caller may see them."""
    generate = app.openapi

    async def document(request: Request) -> JSONResponse:
        service: Service = app.state.service
        caller = await _reader(request)
        loaded = service.registry.loaded.models
        shown = deepcopy(generate())
        _complete(shown, service, [name for name in loaded if caller and caller.may_use(name)])
        if app.root_path:
            shown["servers"] = [{"url": app.root_path}]
        return JSONResponse(shown)

    routes = app.router.routes
    place = [getattr(route, "path", None) for route in routes].index(app.openapi_url)
    routes[place] = Route("/openapi.json", document, include_in_schema=False)


async def _reader(request: Request) -> Caller | None:
    """A stranger gets the routes and schemas, and nothing of any model."""
    authenticator: Authenticator = request.app.state.authenticator
    rights = Permission.PREDICT, Permission.MONITOR, Permission.RECORDS
    try:
        return await authenticator.admit(request, rights, tokens=False)
    except ApiError:
        return None


def _complete(document: dict[str, Any], service: Service, names: list[str]) -> None:
    """Add the bodies that routes read themselves, and examples that work for the loaded models."""
    schemas, loaded = document["components"]["schemas"], service.registry.loaded.models
    models = {name: loaded[name] for name in names if name in loaded}
    document["components"]["securitySchemes"] = {"key": _BEARER}
    for operation in (op for path in document["paths"].values() for op in path.values()):
        if body := operation.pop(JSON_BODY, None):
            defined = body.pop("$defs", {}) | {body["title"]: body}
            schemas |= {name: _without_defaults(schema) for name, schema in defined.items()}
            content = {"application/json": {"schema": {"$ref": _SCHEMAS + body["title"]}}}
            operation["requestBody"] = {"required": True, "content": content}
        if rights := operation.get(RIGHTS):
            operation["security"] = [{"key": []}]
            needs = f"Needs the right `{'` or `'.join(rights)}`, once the service has keys."
            operation["description"] = f"{operation.get('description', '')}\n\n{needs}".strip()
        for parameter in operation.get("parameters", ()):
            if parameter["name"] == "name" and models:
                parameter["example"] = next(iter(models))
        for status, response in operation["responses"].items():
            if (content := response.get("content")) and int(status) >= 400 and FHIR in content:
                # FastAPI gives errors the type of a route's answers. They have it only if asked.
                response["content"] = {JSON: content[FHIR], FHIR: {"schema": {"type": "object"}}}
    # A generated client sends no Accept, and reads the first type that is listed.
    kinds = document["paths"]["/predict/table"]["post"]["responses"]["200"]
    kinds["content"] = {CSV: kinds["content"][CSV]} | kinds["content"]
    schemas["PredictRequest"]["properties"]["patients"]["maxItems"] = service.settings.max_patients
    if models:
        predict = document["paths"]["/predict"]["post"]["requestBody"]["content"]
        predict["application/json"]["examples"] = {n: _example(s) for n, s in models.items()}
    _complete_ehr(
        document["paths"], [m for m in all_mapped(service.registry) if m.saved.name in names]
    )


def _without_defaults(schema: dict[str, Any]) -> dict[str, Any]:
    """openapi-typescript makes a field with a default required, even in a request."""
    for field in schema.get("properties", {}).values():
        field.pop("default", None)
    return schema


def _complete_ehr(paths: dict[str, Any], models: list[Mapped]) -> None:
    """Only a mapped model works in these routes, and only with values that are not stale."""
    now = datetime.now(UTC)
    bodies: dict[str, Callable[[Mapped], dict[str, Any]]] = {
        "/fhir/{name}": lambda model: example_bundle(model, now),
        "/fhir/{name}/reading": lambda model: example_bundle(model, now),
        "/cds-services/{name}": lambda model: example_call(model, now),
        "/cds-services/{name}/feedback": lambda model: example_feedback(now),
    }
    for path, example in bodies.items():
        content = paths[path]["post"]["requestBody"]["content"]
        content["application/json"]["examples"] = {
            m.saved.name: {"summary": f"Made up, for {m.saved.name}", "value": example(m)}
            for m in models
        }
    content = paths["/fhir/{name}"]["post"]["requestBody"]["content"]
    content["application/fhir+json"] = content["application/json"]
    named = (path for path in paths if models and path.startswith(tuple(bodies)))
    for operation in (op for path in named for op in paths[path].values()):
        name = next(p for p in operation["parameters"] if p["name"] == "name")
        name["example"] = models[0].saved.name


def _example(saved: SavedModel) -> dict[str, Any]:
    metadata = saved.model.metadata
    patients: list[dict[str, Any]] = [
        {"id": f"example-{number}", "example": True, "features": reference.features}
        for number, reference in enumerate(
            metadata.references[: 3 if metadata.rule.policy.next_tests else 2], start=1
        )
    ]
    if metadata.history and len(patients) > 1:  # a steady history suits the one at low risk
        patients[1]["history"] = _example_history(patients[1]["features"], metadata.history)
    origin = ", a model of simulated patients" if metadata.study.simulated else ""
    common = metadata.thresholds.common
    threshold = metadata.thresholds.by_class(metadata.classes) if common is None else common
    extras = {"suggest": True} if metadata.rule.policy.next_tests else {}
    return {
        "summary": f"Made-up patients for {saved.name}{origin}",
        "value": {"model": saved.name, "threshold": threshold, **extras, "patients": patients},
    }


def _example_history(features: dict[str, Any], use: HistoryUse) -> list[dict[str, Any]]:
    """Two visits that are recent enough to be used, at which the patient was as they are now."""
    gap = timedelta(days=max(round(365 * min(use.look_back / 3, 1)), 1))
    measured = {name: features.get(name) for name in use.features}
    days = (datetime.now(UTC).date() - visits_ago * gap for visits_ago in (2, 1))
    return [{"as_of": day.isoformat(), "features": measured} for day in days]
