"""An assessment as a card."""

import re
from functools import partial
from urllib.parse import urlencode

from reticent.ehr.fhir.assessment import Assessment
from reticent.ehr.fhir.markup import plain, section
from reticent.ehr.fhir.sections import headline, sections
from reticent.records.db.ids import digest_of
from reticent.schemas.fhir import Json

_LONGEST_SUMMARY = 139
_OVERRIDE_REASONS = [
    {"system": "urn:reticent:override", "code": code, "display": display}
    for code, display in (
        ("disagree", "I judge the risk differently"),
        ("wrong-data", "The values are wrong or out of date"),
        ("not-applicable", "The model does not apply to this patient"),
        ("already-known", "Already known or acted on"),
    )
]


def cards(assessment: Assessment, page: str | None = None) -> list[Json]:
    """``page`` is the address at which clinicians reach the service, if that is known."""
    model, saved, prediction = assessment.model, assessment.model.saved, assessment.prediction
    ineligible = any(objection.is_ineligibility for objection in assessment.objections)
    if ineligible and not model.mapping.show_ineligible:
        return []
    positive = prediction and prediction.predicted_class == saved.model.metadata.outcome.positive
    card: Json = {
        "summary": _summary(assessment),
        "indicator": "warning" if positive else "info",  # "critical" would interrupt
        "detail": "\n\n".join(section(*each) for each in sections(assessment).items()),
        "source": {
            "label": plain(f"Reticent: {saved.name}, version {saved.version}"),
            "topic": {"system": "urn:reticent:topic", "code": _topic(saved.name)},
        },
    }
    if assessment.id is None:  # there is no record that feedback could be kept with
        return [card]
    if page:
        url = f"{page}/?{urlencode({'model': saved.name})}#history/{assessment.id}"
        card["links"] = [{"label": "Open in Reticent", "url": url, "type": "absolute"}]
    return [{"uuid": assessment.id, **card, "overrideReasons": _OVERRIDE_REASONS}]


def _summary(assessment: Assessment) -> str:
    """Shorten the longest wording until the line fits, as Java and JavaScript count characters."""
    for most in range(_LONGEST_SUMMARY, 0, -1):
        summary = plain(headline(assessment, partial(_cut, most)))
        if len(summary.encode("utf-16-le")) <= 2 * _LONGEST_SUMMARY:
            break
    return summary


def _cut(most: int, words: str) -> str:
    return words if len(words) <= most else words[: most - 1].rstrip() + "…"


def _topic(name: str) -> str:
    """Letters and digits, and the same for every version, so that Epic keeps a dismissal."""
    return f"Reticent{re.sub('[^A-Za-z0-9]', '', name)[:60]}{digest_of(name)[:8]}"
