"""The chart in a hook's prefetch, with what it lacks fetched, or 412 if it is still not whole."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import Any
from urllib.parse import quote

from reticent.ehr.fhir.mapped import Mapped
from reticent.ehr.fhir.resources.bundles import PAGED, WITHHELD, Chart, link_of, unpack
from reticent.ehr.fhir.resources.elements import part
from reticent.ehr.fhir.resources.identity import Identity, NoPatientError, split_reference
from reticent.ehr.hooks.discovery import (
    HISTORY,
    KINDS,
    PATIENT_TOKEN,
    needed_keys,
    outcome_keys,
    templates,
)
from reticent.ehr.hooks.fhir_server import FetchError, FhirServers, Session
from reticent.ehr.hooks.history import add_history, history_gaps
from reticent.schemas.fhir import Json
from reticent.schemas.hooks import HookRequest
from reticent.serving.errors import ApiError, field_problem, invalid_request
from reticent.serving.predict.capacity import in_thread

_ABSENT = "was not sent (GET /cds-services has its template)"
_FAILED = {"resourceType": "OperationOutcome"}
_MOST_REPLACED = 10
_SECONDS_FOR_OUTCOMES = 1.0


class IncompleteError(ApiError):
    """412, with a problem for each key."""

    def __init__(
        self, problems: Mapping[str, str], sent: tuple[Chart, Identity] | None = None
    ) -> None:
        self.sent = sent
        """The part that did come, if it has the Patient."""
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
    now, chart = datetime.now(UTC), Chart()
    wanted = [name for name in templates(model, now) if name != HISTORY]
    earlier: list[Chart] = []
    problems = dict.fromkeys(wanted, _ABSENT)
    failures: dict[str, str] = {}
    for key, content in (call.prefetch or {}).items():
        found = Chart() if content is None else unpack(content)
        kinds, template = {resource.kind for resource in found.resources}, template_of(key, wanted)
        if template_of(key, [HISTORY]) and kinds <= set(KINDS[HISTORY]):
            if content is not None:
                earlier.append(found)
            continue
        if template:
            problems.pop(template, None)
            chart.searched.update(KINDS[template])
            chart.warned |= found.warned and template not in outcome_keys(model)
            if kinds and kinds.isdisjoint(KINDS[template]):
                failures[template] = f"holds no {KINDS[template][0]}, but other resources"
        gaps = _current_gaps(model, now, found)
        for name in wanted if gaps else ():
            if name == template or (kinds | found.searched).intersection(KINDS[name]):
                failures[name] = " and ".join(sorted(gaps))
        chart.resources += found.resources
        chart.searched_codes |= found.searched_codes
        chart.searches += found.searches
        chart.masked += found.masked
    lacking = {
        name: f"{problem}, and {unfetched[name]}"
        if unfetched and name in unfetched and WITHHELD not in problem
        else problem
        for name, problem in (problems | failures).items()
    }
    needed = {name: why for name, why in lacking.items() if name in needed_keys(model)}
    chart.partial.update(kind for name in failures for kind in KINDS[name])
    patient = split_reference(call.context.patient_id)[2]
    try:
        identity = Identity(chart, patient, call.fhir_server or "")
    except NoPatientError as error:
        raise IncompleteError(needed or {"patient": str(error)}) from None
    if needed:
        raise IncompleteError(needed, None if "patient" in needed else (chart, identity))
    add_history(model, now, chart, earlier, (unfetched or {}).get(HISTORY))
    return chart, identity


@dataclass
class Fetched:
    prefetch: dict[str, Any]
    failures: dict[str, str] = field(default_factory=dict)
    """By template: why it could not be fetched."""
    also_searched: set[str] = field(default_factory=set)
    """The replaced records that were looked in."""


async def fetch_lacking(
    model: Mapped, call: HookRequest, servers: FhirServers, seconds: float
) -> Fetched:
    now = datetime.now(UTC)
    fetched, wanted = Fetched(dict(call.prefetch or {})), templates(model, now)
    if not servers:
        return fetched
    try:
        session = servers.session(call)
    except FetchError as error:
        return Fetched(fetched.prefetch, dict.fromkeys(wanted, str(error)))
    patient = split_reference(call.context.patient_id)[2]
    deadline = asyncio.get_running_loop().time() + seconds

    async def fill(key: str, coming: Awaitable[Json]) -> None:
        try:
            async with asyncio.timeout_at(deadline):
                fetched.prefetch[key] = await coming
        except (FetchError, TimeoutError) as error:
            why = str(error) or f"the FHIR server took over {seconds:g} s"
            fetched.failures[template_of(key, wanted) or key] = why

    async def complete(names: list[str], gaps_of: Callable[[Chart], set[str]]) -> list[str]:
        """Return the searches that are now whole, which alone a replaced record may add to."""
        gaps = await in_thread(_gaps, fetched.prefetch, names, gaps_of)
        plans = (
            (key, _plan(key, fetched.prefetch.get(key), found, session, wanted, patient))
            for key, found in gaps.items()
        )
        await asyncio.gather(*(fill(key, coming) for key, coming in plans if coming))
        return [name for name in names if name not in ("patient", *fetched.failures)]

    async def search_replaced(names: list[str], number: int, earlier: str) -> None:
        queries = {f"{name}-replaced-{number}": _filled(wanted[name], earlier) for name in names}
        fetched.prefetch |= dict.fromkeys(queries, _FAILED)  # until each is fetched
        await asyncio.gather(*(fill(key, session.read(query)) for key, query in queries.items()))

    current = [name for name in wanted if name not in (HISTORY, *outcome_keys(model))]
    searches = await complete(current, partial(_current_gaps, model, now))
    records = [content for key, content in fetched.prefetch.items() if key.lower() == "patient"]
    for number in range(_MOST_REPLACED):
        replaced = await in_thread(_replaced, records, patient, call.fhir_server or "")
        if (earlier := min(replaced - fetched.also_searched, default=None)) is None:
            break
        await search_replaced(searches, number, earlier)
        fetched.also_searched.add(earlier)
        with suppress(FetchError, TimeoutError):  # many servers no longer have its Patient
            async with asyncio.timeout_at(deadline):
                record = await session.read(_filled(wanted["patient"], earlier))
            if (record.get("resourceType"), record.get("id")) == ("Patient", earlier):
                records.append(record)  # it may have replaced another in its turn
                fetched.prefetch[f"replaced-{number}"] = record
    # Last, so that a long history cannot use up the requests that the card itself needs.
    if HISTORY in wanted:
        fetched.prefetch = {
            key: content
            for key, content in fetched.prefetch.items()
            if content is not None or not template_of(key, [HISTORY])
        }
        searches = await complete([HISTORY], partial(history_gaps, model, now))
        for number, earlier in enumerate(sorted(fetched.also_searched)):
            await search_replaced(searches, number, earlier)
    # The card does not need these, so it does not wait long for them.
    if later := outcome_keys(model):
        deadline = min(deadline, asyncio.get_running_loop().time() + _SECONDS_FOR_OUTCOMES)
        searches = await complete(later, partial(_current_gaps, model, now))
        for number, earlier in enumerate(sorted(fetched.also_searched)):
            await search_replaced(searches, number, earlier)
    return fetched


def _current_gaps(model: Mapped, now: datetime, found: Chart) -> set[str]:
    return found.gaps_between(model.matters_since(now), now)


def _gaps(
    prefetch: Mapping[str, Any], wanted: list[str], gaps_of: Callable[[Chart], set[str]]
) -> dict[str, set[str]]:
    """Return what is wrong with each key that needs fetching. An absent one has no gap to name."""
    sent = {key: name for key in prefetch if (name := template_of(key, wanted))}
    found = {key: gaps_of(unpack(prefetch[key])) for key in sent if prefetch[key] is not None}
    absent: dict[str, set[str]] = {name: set() for name in wanted if name not in sent.values()}
    return {key: gaps for key, gaps in found.items() if gaps} | absent


def _plan(
    key: str, sent: Any, gaps: set[str], session: Session, wanted: Mapping[str, str], patient: str
) -> Awaitable[Json] | None:
    if WITHHELD in gaps:  # to ask again might get the same part, without the notice
        return None
    following = link_of(part(sent), "next")
    is_first = not (link_of(part(sent), "previous") or link_of(part(sent), "prev"))
    if gaps == {PAGED} and is_first and following and session.may_call(following):
        return session.completed(sent)
    return session.read(_filled(wanted[template_of(key, wanted) or key], patient))


def _replaced(records: list[Any], patient: str, server: str) -> set[str]:
    chart = Chart([resource for record in records for resource in unpack(record).resources])
    with suppress(NoPatientError):
        return Identity(chart, patient, server).replaced
    return set()


def _filled(template: str, patient: str) -> str:
    """Escaped for a search, so that a comma cannot name a second patient, and then for a URL."""
    escaped = "".join(f"\\{c}" if c in "\\,|$" else c for c in patient)
    spelt = quote(escaped, safe="")
    return template.replace(PATIENT_TOKEN, spelt if spelt.strip(".") else spelt.replace(".", "%2E"))
