"""What a service says of itself, what it asks the EHR to send, and examples of that."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from urllib.parse import quote
from uuid import uuid4

from reticent.ehr.fhir.examples import PATIENT, bundle_of, example_resources
from reticent.ehr.fhir.features import presence
from reticent.ehr.fhir.mapped import Mapped
from reticent.ehr.fhir.markup import plain
from reticent.schemas.fhir import Json
from reticent.study.codes import Code
from reticent.study.durations import DAY, YEAR
from reticent.study.fhir import Origin
from reticent.wording.notices.model_notices import SIMULATED

HOOK = "patient-view"
HISTORY = "history"
KINDS = {
    "patient": ("Patient",),
    "observations": ("Observation",),
    HISTORY: ("Observation",),
    **presence.KINDS,
    "encounters": ("Encounter",),
}
PATIENT_TOKEN = "{{context.patientId}}"
PAGE_SIZE = 200

_ONE_PAGE = f"_count={PAGE_SIZE}"
_WORTH_A_DATE = 20 * YEAR
_LEAP_DAYS_AND_ZONES = 3 * DAY


def templates(model: Mapped, now: datetime) -> dict[str, str]:
    """As few as can be, since some EHRs have them typed in. Not every server can sort."""
    origins, whose = [origin for _, origin in model.origins], f"?patient={PATIENT_TOKEN}"
    wanted = {"patient": f"Patient/{PATIENT_TOKEN}"}
    if measured := [origin for origin in origins if origin.codes]:
        wanted["observations"] = _observations(measured, observations_since(model, now))
    # A search of its own, so that the current values are whole even if a long history is cut short.
    if repeated := [origin for _, origin in model.history_origins]:
        wanted[HISTORY] = _observations(repeated, history_since(model, now))
    # Not by code: a Condition with a local code or none must be seen, to be warned of.
    if _reads_conditions(model) or "conditions" in outcome_keys(model):
        wanted["conditions"] = f"Condition{whose}&{_ONE_PAGE}"
    if medicines := [origin for origin in origins if origin.medications]:
        status = "" if any(origin.ever for origin in medicines) else "&status=active,on-hold"
        included = "_include=MedicationRequest:medication"
        wanted["medications"] = f"MedicationRequest{whose}{status}&{included}&{_ONE_PAGE}"
    if any(origin.procedures for origin in origins):
        wanted["procedures"] = f"Procedure{whose}&{_ONE_PAGE}"
    if "encounters" in outcome_keys(model):
        wanted["encounters"] = f"Encounter{whose}&{_ONE_PAGE}"
    return wanted


def outcome_keys(model: Mapped) -> list[str]:
    """Those that only ``[fhir.events]`` asks for, which have no say in the card."""
    if (events := model.mapping.events) is None:
        return []
    if events.has_diagnoses and not _reads_conditions(model):
        return ["conditions", "encounters"]
    return ["encounters"]


def _reads_conditions(model: Mapped) -> bool:
    return "conditions" in needed_keys(model) or any(o.conditions for _, o in model.origins)


def needed_keys(model: Mapped) -> set[str]:
    """Without one of these there is no card. Without any other, its features are just missing."""
    rules, measured = model.mapping.eligibility, any(origin.codes for _, origin in model.origins)
    needs = {
        "patient": True,
        "observations": measured,
        "conditions": rules.exclude or rules.require,
    }
    return {key for key, needed in needs.items() if needed}


def observations_since(model: Mapped, now: datetime) -> datetime | None:
    return _since((now - model.matters_since(now)).total_seconds(), now)


def history_since(model: Mapped, now: datetime) -> datetime | None:
    """The look-back counts from the current visit, which is as old as its Observations."""
    return _since(model.longest_age + model.look_back * YEAR + _LEAP_DAYS_AND_ZONES, now)


def _since(seconds: float, now: datetime) -> datetime | None:
    """A template cannot say "a year ago". With a fixed date, it only grows wider over time."""
    if seconds >= _WORTH_A_DATE:
        return None
    oldest = now - timedelta(seconds=seconds + DAY)
    return datetime(oldest.year, oldest.month, 1, tzinfo=UTC)


def _observations(origins: Iterable[Origin], since: datetime | None) -> str:
    codes = (code for origin in origins for code in (*origin.codes, *origin.panels))
    tokens = ",".join(dict.fromkeys(map(_token, codes)))
    date = f"&date=ge{since.date()}" if since else ""
    return f"Observation?patient={PATIENT_TOKEN}&code={tokens}{date}&{_ONE_PAGE}"


def describe_service(model: Mapped, now: datetime, *, fetches: bool) -> Json:
    study = model.study
    prefix = "SIMULATED. " if study.simulated else ""
    about = [
        SIMULATED.message if study.simulated else None,
        f"Predicts {model.question} and says how sure that is, or that it cannot tell.",
        study.population,
    ]
    return {
        "id": model.saved.name,
        "hook": HOOK,
        "title": plain(prefix + model.title(model.question)),
        "description": plain(" ".join(filter(None, about))),
        "prefetch": templates(model, now),
        "usageRequirements": "Send every prefetch key, with all of its results in one page"
        + (", or else fhirServer and fhirAuthorization." if fetches else "."),
    }


def _token(text: str) -> str:
    """Escape for a FHIR search, and then for a URL."""
    halves = (re.sub(r"[\\,|$]", r"\\\g<0>", half) for half in Code.parse(text))
    return "|".join(quote(half, safe=":/") for half in halves)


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
