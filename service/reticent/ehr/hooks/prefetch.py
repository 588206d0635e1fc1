"""The chart in a hook's prefetch, or 412 if it is not all there."""

import logging
from collections.abc import Mapping

from reticent.ehr.fhir.bundles import Chart, unpack
from reticent.ehr.fhir.identity import Identity, NoPatientError, split_reference
from reticent.ehr.fhir.mapped import Mapped
from reticent.ehr.hooks.discovery import KINDS, templates
from reticent.errors import quoted
from reticent.schemas.hooks import HookRequest
from reticent.serving.errors import ApiError, field_problem, invalid_request

logger = logging.getLogger("reticent")

_ABSENT = "was not sent; GET /cds-services has its template"


def read_prefetch(model: Mapped, call: HookRequest) -> tuple[Chart, Identity]:
    """Read every key, so that a search may be split: ``conditions``, ``conditions2``, and so on."""
    wanted, chart = templates(model), Chart()
    problems = dict.fromkeys(wanted, _ABSENT)
    failures: dict[str, str] = {}
    for key, content in (call.prefetch or {}).items():
        found = Chart() if content is None else unpack(content)
        kinds = {resource.kind for resource in found.resources}
        for name in wanted:
            is_named = key.lower().startswith(name) and (name != "patient" or len(key) == len(name))
            if is_named:
                problems.pop(name, None)
            if is_named and kinds and KINDS[name] not in kinds:
                failures[name] = f"holds no {KINDS[name]}, but other resources"
            if found.gaps and (is_named or KINDS[name] in kinds):
                failures[name] = " and ".join(sorted(found.gaps))
            chart.warned |= is_named and found.warned
        chart.resources += found.resources
    if problems or failures:
        raise _unmet(model, problems | failures)
    patient = split_reference(call.context.patient_id)[2]
    try:
        return chart, Identity(chart, patient, call.fhir_server or "")
    except NoPatientError as error:
        raise _unmet(model, {"patient": str(error)}) from None


def _unmet(model: Mapped, problems: Mapping[str, str]) -> ApiError:
    # Some clients hide the body of a 412, so the log has it too. It holds only our own words.
    said = "; ".join(f"{key}: {problem}" for key, problem in problems.items())
    logger.warning("The prefetch for %s is not complete. %s.", quoted(model.saved.name), said)
    located = [field_problem(["prefetch", key], problem) for key, problem in problems.items()]
    return invalid_request(located, 412, "prefetch_incomplete")
