"""The prefetch key for earlier Observations. If it is not whole, only the history is unknown."""

from collections.abc import Sequence
from datetime import datetime

from reticent.ehr.fhir.mapped import Mapped
from reticent.ehr.fhir.resources.bundles import PAGED, WARNED, WITHHELD, Chart
from reticent.ehr.fhir.resources.elements import effective
from reticent.ehr.hooks.discovery import HISTORY, PAGE_SIZE, history_since, observations_since


def history_gaps(model: Mapped, now: datetime, found: Chart) -> set[str]:
    """Say what is wrong with one such key, for deciding whether to fetch."""
    start, gaps = history_since(model, now), _gaps(found)
    if found.masked:
        return gaps | {WITHHELD}
    for search in found.searches:
        if search.since and (start is None or search.since > start):
            gaps.add("it does not reach back far enough")
    return gaps


def add_history(
    model: Mapped, now: datetime, chart: Chart, sent: Sequence[Chart], unfetched: str | None
) -> None:
    """Add what was ``sent`` under the key to the chart that the other keys make."""
    gaps = {gap for found in sent for gap in _gaps(found)}
    if sent:
        chart.searches = [search for found in sent for search in found.searches]
    elif not (chart.searches or _reaches_beyond_its_template(model, now, chart)):
        gaps.add(f"the EHR did not send the prefetch key {HISTORY}")
    chart.history_gaps = {f"{gap}, and {unfetched}" if unfetched else gap for gap in gaps}
    # The current Observations come under both keys.
    present = {each.reference: each.content for each in chart.of_kind("Observation")}
    for found in sent:
        chart.resources += [r for r in found.resources if present.get(r.reference) != r.content]
        chart.masked += filter(None, found.masked)
        if found.warned:
            chart.history_gaps.add(WARNED)


def _gaps(found: Chart) -> set[str]:
    gaps = set(found.gaps)
    if None in found.masked:
        gaps.add(WITHHELD)
    is_full = len(found.resources) == PAGE_SIZE and not found.searches  # the template's own limit
    if is_full or any(search.partial for search in found.searches):
        gaps.add(PAGED)
    return gaps


def _reaches_beyond_its_template(model: Mapped, now: datetime, chart: Chart) -> bool:
    """Whether the caller sends all Observations under one key, as it would in a Bundle."""
    start = observations_since(model, now)
    dates = (effective(observation.content) for observation in chart.of_kind("Observation"))
    return start is not None and any(when and when.last < start for when in dates)
