"""The parts of the OpenAPI document that depend on the loaded models and the limits."""

from typing import Any

from reticent.api.schemas import PredictRequest
from reticent.api.service import Service
from reticent.api.settings import Settings
from reticent.model.storage import SavedModel

_SCHEMAS = "#/components/schemas/"


def introduction(settings: Settings) -> str:
    return (
        "Clinical decision support that says how sure it is, or that it cannot tell.\n\n"
        "- `uncertainty_estimate`: **higher is surer**. It is one pair's vote, held against the "
        "threshold.\n"
        "- `risk`: the chance of the positive class. Use this, not the estimate, as a "
        "probability.\n"
        f"- Limits: {settings.max_patients:,} patients and {settings.max_body_bytes:,} bytes in "
        "a request.\n\n"
        "This software has no clinical validation or regulatory approval."
    )


def complete(document: dict[str, Any], service: Service) -> None:
    """Add /predict's request body, with an example that works for each loaded model."""
    request = PredictRequest.model_json_schema(ref_template=_SCHEMAS + "{model}")
    request["properties"]["patients"]["maxItems"] = service.settings.max_patients
    document["components"]["schemas"] |= request.pop("$defs") | {"PredictRequest": request}
    content: dict[str, Any] = {"schema": {"$ref": _SCHEMAS + "PredictRequest"}}
    document["paths"]["/predict"]["post"]["requestBody"] = {
        "required": True,
        "content": {"application/json": content},
    }
    if models := service.catalogue.models:
        content["examples"] = {name: _example(saved) for name, saved in models.items()}
        (parameter,) = document["paths"]["/models/{name}"]["get"]["parameters"]
        parameter["example"] = next(iter(models))


def _example(saved: SavedModel) -> dict[str, Any]:
    facts = saved.model.facts
    patients = [
        {"id": f"example-{number}", "features": reference.features}
        for number, reference in enumerate(facts.references[:2], start=1)
    ]
    origin = ", a model of simulated patients" if facts.study.simulated else ""
    return {
        "summary": f"Two made-up patients for {saved.name}{origin}",
        "value": {"model": saved.name, "threshold": facts.threshold, "patients": patients},
    }
