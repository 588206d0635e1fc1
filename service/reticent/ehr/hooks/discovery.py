"""What a service says of itself, and what it asks the EHR to send."""

import re
from urllib.parse import quote

from reticent.ehr.fhir.mapped import Mapped
from reticent.ehr.fhir.markup import plain
from reticent.messages.notice import SIMULATED
from reticent.schemas.fhir import Json
from reticent.study.codes import Code

HOOK = "patient-view"
KINDS = {"patient": "Patient", "observations": "Observation", "conditions": "Condition"}

_PATIENT = "{{context.patientId}}"
_ONE_PAGE = "_count=200"


def templates(model: Mapped) -> dict[str, str]:
    """As few as can be, since some EHRs have them typed in. Not every server can sort."""
    wanted = {"patient": f"Patient/{_PATIENT}"}
    codes = (code for _, origin in model.origins for code in (*origin.codes, *origin.panels))
    if tokens := ",".join(dict.fromkeys(map(_token, codes))):
        wanted["observations"] = f"Observation?patient={_PATIENT}&code={tokens}&{_ONE_PAGE}"
    rules = model.mapping.eligibility
    if rules.exclude or rules.require:
        wanted["conditions"] = f"Condition?patient={_PATIENT}&{_ONE_PAGE}"
    return wanted


def describe_service(model: Mapped) -> Json:
    study = model.study
    about = [
        SIMULATED.message if study.simulated else None,
        f"Predicts {model.question} and says how sure that is, or that it cannot tell.",
        study.population,
    ]
    return {
        "id": model.saved.name,
        "hook": HOOK,
        "title": plain(f"{'SIMULATED. ' * study.simulated}Risk of {model.question}"),
        "description": plain(" ".join(filter(None, about))),
        "prefetch": templates(model),
        "usageRequirements": "Send every prefetch key, with all of its results in one page. This "
        "service never calls the FHIR server.",
    }


def _token(text: str) -> str:
    """Escape for a FHIR search, and then for a URL."""
    halves = (re.sub(r"[\\,|$]", r"\\\g<0>", half) for half in Code.parse(text))
    return "|".join(quote(half, safe=":/") for half in halves)
