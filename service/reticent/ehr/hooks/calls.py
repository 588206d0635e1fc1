"""Answering one call of a hook, with a card."""

import logging
import re
from datetime import UTC, datetime
from functools import partial
from urllib.parse import urlencode

from reticent.ehr.fhir.assessment import Assessment, read_chart
from reticent.ehr.fhir.mapped import Mapped
from reticent.ehr.fhir.markup import plain, section
from reticent.ehr.fhir.recording import record_decline, record_ending, recorded
from reticent.ehr.fhir.resources.bundles import LONGEST_ID, Chart
from reticent.ehr.fhir.resources.identity import name_by_id, split_reference
from reticent.ehr.fhir.sections import headline, sections
from reticent.ehr.hooks.fhir_server import FhirServers
from reticent.ehr.hooks.prefetch import Fetched, IncompleteError, fetch_lacking, read_prefetch
from reticent.errors import quoted
from reticent.records import Caller
from reticent.records.db.ids import digest_of
from reticent.schemas.fhir import Json
from reticent.schemas.hooks import HookRequest
from reticent.serving.concurrency import Abandoned
from reticent.serving.service import Service

logger = logging.getLogger("reticent")

_LAY_USERS = ("Patient", "RelatedPerson")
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


async def answer_call(
    model: Mapped,
    call: HookRequest,
    service: Service,
    servers: FhirServers,
    caller: Caller,
    abandoned: Abandoned,
) -> list[Json]:
    if split_reference(call.context.user_id or "")[1] in _LAY_USERS:
        return []
    fetched = await fetch_lacking(model, call, servers, service.settings.fhir_seconds)
    try:
        chart, read = await service.capacity.work(lambda: _read(model, call, fetched))
    except IncompleteError as error:
        # Some clients hide the body of a 412, so the log has it too. It holds only our own words.
        name = quoted(model.saved.name)
        logger.warning("The prefetch for %s is not complete. %s.", name, error.summary)
        await _record_incomplete(model, call, error, service, caller)
        raise
    await record_ending(model, chart, read.identity, "hook", service, caller)
    context = {"route": "cds-hooks", "hookInstance": call.hook_instance}
    context |= call.context.model_dump(by_alias=True, exclude={"patient_id"})
    assessment = await recorded(read, context, service, caller, abandoned)
    return cards(assessment, service.settings.page_url)


async def _record_incomplete(
    model: Mapped, call: HookRequest, error: IncompleteError, service: Service, caller: Caller
) -> None:
    patient = split_reference(call.context.patient_id)[2]
    if error.sent:
        chart, identity = error.sent
        await record_ending(model, chart, identity, "hook", service, caller)
        name = identity.name(model.mapping)
    elif patient.isprintable() and 0 < len(patient) <= LONGEST_ID:
        name = name_by_id(patient, model.mapping)
    else:
        return
    await record_decline(model, name, ["incomplete_data"], service, caller)


def _read(model: Mapped, call: HookRequest, fetched: Fetched) -> tuple[Chart, Assessment]:
    completed = call.model_copy(update={"prefetch": fetched.prefetch})
    chart, identity = read_prefetch(model, completed, fetched.failures)
    chart.also_searched = fetched.also_searched
    return chart, read_chart(model, chart, identity, datetime.now(UTC))


def cards(assessment: Assessment, page: str | None = None) -> list[Json]:
    """``page`` is the address at which clinicians reach the service, if that is known."""
    model, saved, prediction = assessment.model, assessment.model.saved, assessment.prediction
    ineligible = any(objection.is_ineligibility for objection in assessment.objections)
    if ineligible and not model.mapping.show_ineligible:
        return []
    positive_class = saved.model.metadata.outcome.positive_class
    positive = prediction and prediction.predicted_class == positive_class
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
