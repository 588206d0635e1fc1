"""The chart in a hook's prefetch, or 412 if it is not all there."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime

from reticent.ehr.fhir.mapped import Mapped
from reticent.ehr.fhir.resources.bundles import WITHHELD, Chart, unpack
from reticent.ehr.fhir.resources.identity import Identity, NoPatientError, split_reference
from reticent.ehr.hooks.discovery import KINDS, needed_keys, templates
from reticent.schemas.hooks import HookRequest
from reticent.serving.errors import ApiError, field_problem, invalid_request

_ABSENT = "was not sent (GET /cds-services has its template)"


class IncompleteError(ApiError):
    """412, with a problem for each key."""

    def __init__(self, problems: Mapping[str, str]) -> None:
        located = [field_problem(["prefetch", key], problem) for key, problem in problems.items()]
        super().__init__(412, "prefetch_incomplete", str(invalid_request(located)), located)
        self.summary = "; ".join(f"{key}: {problem}" for key, problem in problems.items())


def template_of(key: str, wanted: Iterable[str]) -> str | None:
    """A search may be split over several keys: ``conditions``, ``conditions2``, and so on."""
    named = (
        n for n in wanted if key.lower().startswith(n) and (n != "patient" or len(key) == len(n))
    )
    return next(named, None)


def read_prefetch(
    model: Mapped, call: HookRequest, unfetched: Mapping[str, str] | None = None
) -> tuple[Chart, Identity]:
    """Read every key. ``unfetched`` says, by key, why what is lacking could not be fetched."""
    wanted, chart = templates(model, datetime.now(UTC)), Chart()
    problems = dict.fromkeys(wanted, _ABSENT)
    failures: dict[str, str] = {}
    for key, content in (call.prefetch or {}).items():
        found = Chart() if content is None else unpack(content)
        kinds, template = {resource.kind for resource in found.resources}, template_of(key, wanted)
        if template:
            problems.pop(template, None)
            chart.searched.update(KINDS[template])
            chart.warned |= found.warned
            if kinds and kinds.isdisjoint(KINDS[template]):
                failures[template] = f"holds no {KINDS[template][0]}, but other resources"
        for name in wanted if found.gaps else ():
            if name == template or (kinds | found.searched).intersection(KINDS[name]):
                failures[name] = " and ".join(sorted(found.gaps))
        chart.resources += found.resources
        chart.searched_codes |= found.searched_codes
    lacking = {
        name: f"{problem}, and {unfetched[name]}"
        if unfetched and name in unfetched and WITHHELD not in problem
        else problem
        for name, problem in (problems | failures).items()
    }
    if needed := {name: why for name, why in lacking.items() if name in needed_keys(model)}:
        raise IncompleteError(needed)
    chart.partial.update(kind for name in failures for kind in KINDS[name])
    patient = split_reference(call.context.patient_id)[2]
    try:
        return chart, Identity(chart, patient, call.fhir_server or "")
    except NoPatientError as error:
        raise IncompleteError({"patient": str(error)}) from None
