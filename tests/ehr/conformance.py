"""Checks on responses, with those that fhir.resources misses."""

import re
from uuid import UUID

from fhir.resources.R4B.riskassessment import RiskAssessment


def assert_nothing_empty(value):
    assert value not in (None, "", [], {})
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            assert_nothing_empty(item)


def checked_assessment(resource):
    RiskAssessment.model_validate(resource)
    assert_nothing_empty(resource)
    assert (resource["resourceType"], resource["status"]) == ("RiskAssessment", "final")
    assert resource["subject"]["reference"]
    for prediction in resource.get("prediction", ()):
        assert "probabilityRange" not in prediction  # so ras-1 holds
        assert 0 <= prediction["probabilityDecimal"] <= 100  # ras-2
        assert prediction["whenPeriod"]["start"] <= prediction["whenPeriod"]["end"]
    return resource


def checked_card(card):
    assert_nothing_empty(card)
    assert len(card["summary"].encode("utf-16-le")) < 2 * 140
    assert card["indicator"] in ("info", "warning")
    assert card["source"]["label"]
    assert re.fullmatch("[A-Za-z0-9]{1,100}", card["source"]["topic"]["code"])
    if "uuid" in card:
        assert str(UUID(card["uuid"])) == card["uuid"]
    return card


def assessment_from(server, body, model="memory", **params):
    headers = {"Content-Type": "application/fhir+json"}
    response = server.client.post(f"/fhir/{model}", json=body, headers=headers, params=params)
    assert response.status_code == 200, response.text
    assert response.headers["content-type"] == "application/fhir+json"
    return checked_assessment(response.json())


def card_from(server, body, model="memory"):
    response = server.client.post(f"/cds-services/{model}", json=body)
    assert response.status_code == 200, response.text
    (card,) = response.json()["cards"]
    return checked_card(card)


def tags(resource, system):
    return [t["code"] for t in resource["meta"]["tag"] if t["system"] == f"urn:reticent:{system}"]


def notes(resource):
    return "\n".join(note["text"] for note in resource["note"])
