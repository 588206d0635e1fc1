"""Answering one call of a hook."""

import logging
from datetime import UTC, datetime

from reticent.ehr.fhir.assessment import Assessment, read_chart
from reticent.ehr.fhir.mapped import Mapped
from reticent.ehr.fhir.recording import record_decline, recorded
from reticent.ehr.fhir.resources.bundles import LONGEST_ID
from reticent.ehr.fhir.resources.identity import split_reference
from reticent.ehr.hooks.cards import cards
from reticent.ehr.hooks.fetching import Fetched, fetch_lacking
from reticent.ehr.hooks.fhir_server import FhirServers
from reticent.ehr.hooks.prefetch import IncompleteError, read_prefetch
from reticent.errors import quoted
from reticent.records import Caller
from reticent.schemas.fhir import Json
from reticent.schemas.hooks import HookRequest
from reticent.serving.service import Abandoned, Service

logger = logging.getLogger("reticent")

_LAY_USERS = ("Patient", "RelatedPerson")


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
        read = await service.capacity.work(lambda: _read(model, call, fetched), small=False)
    except IncompleteError as error:
        # Some clients hide the body of a 412, so the log has it too. It holds only our own words.
        name = quoted(model.saved.name)
        logger.warning("The prefetch for %s is not complete. %s.", name, error.summary)
        patient = split_reference(call.context.patient_id)[2]
        if patient.isprintable() and 0 < len(patient) <= LONGEST_ID:
            await record_decline(model, patient, ["incomplete_data"], service, caller)
        raise
    context = {"route": "cds-hooks", "hookInstance": call.hook_instance}
    context |= call.context.model_dump(by_alias=True, exclude={"patient_id"})
    return cards(
        await recorded(read, context, service, caller, abandoned), service.settings.page_url
    )


def _read(model: Mapped, call: HookRequest, fetched: Fetched) -> Assessment:
    completed = call.model_copy(update={"prefetch": fetched.prefetch})
    chart, identity = read_prefetch(model, completed, fetched.failures)
    chart.also_searched = fetched.also_searched
    return read_chart(model, chart, identity, datetime.now(UTC))
