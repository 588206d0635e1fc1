"""Requests as an EHR would send them, for a made-up patient."""

from datetime import datetime
from uuid import uuid4

from reticent.ehr.fhir.examples import PATIENT, bundle_of, example_resources
from reticent.ehr.fhir.mapped import Mapped
from reticent.ehr.hooks.discovery import HOOK, KINDS, templates
from reticent.schemas.fhir import Json


def example_call(model: Mapped, now: datetime) -> Json:
    patient, *others = example_resources(model, now)
    searches = {
        key: bundle_of([r for r in others if r["resourceType"] in KINDS[key]], "searchset")
        for key in templates(model, now)
    }
    return {
        "hook": HOOK,
        "hookInstance": str(uuid4()),
        "context": {"patientId": PATIENT, "userId": "Practitioner/simulated-example"},
        "prefetch": searches | {"patient": patient},
    }


def example_feedback(now: datetime) -> Json:
    when = now.isoformat(timespec="seconds")
    reason = {"userComment": "Put the uuid of a card that you were given in `card`."}
    said = {"outcome": "overridden", "outcomeTimestamp": when, "overrideReason": reason}
    return {"feedback": [{"card": str(uuid4()), **said}]}
