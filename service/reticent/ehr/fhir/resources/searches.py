"""What a Bundle's ``self`` link says of the search for Observations that made it."""

from datetime import datetime
from typing import NamedTuple
from urllib.parse import parse_qs, unquote

from reticent.ehr.fhir.resources.elements import read_date
from reticent.study.codes import Code
from reticent.study.fhir import Origin

_GIVE_OBSERVATIONS = {"Observation", "$everything"}
_LEAVE_SOME_OUT = {"encounter", "_id", "_lastUpdated", "_since", "issued", "value-quantity"}
_PAGE_SIZES = ("_count", "_maxresults")


class Search(NamedTuple):
    codes: frozenset[str]
    """Without their systems. A search that names none is for all."""
    since: datetime | None
    until: datetime | None
    partial: bool
    """Whether it may have left out results of those codes and dates."""

    def asks_for(self, origin: Origin) -> bool:
        mapped = (Code.parse(code).code for code in (*origin.codes, *origin.panels))
        return not (self.codes and self.codes.isdisjoint(mapped))


def read_search(link: str, matches: int, total: float) -> Search | None:
    """None unless it is a search that gives Observations. ``total`` is 0 if it is not stated."""
    path, _, query = link.partition("?")
    steps, given = unquote(path).split("/"), parse_qs(query)
    if _GIVE_OBSERVATIONS.isdisjoint(steps):
        return None
    tokens = ",".join(given.get("code", ())).split(",")
    # Not every server links to the next page, so a full one may not be the last.
    is_full = total != matches and any(str(matches) in given.get(n, ()) for n in _PAGE_SIZES)
    partial = is_full or "$lastn" in steps or not _LEAVE_SOME_OUT.isdisjoint(given)
    limits = [*given.get("date", ())]
    limits += [f"ge{day}" for day in given.get("start", ()) if "$everything" in steps]
    limits += [f"le{day}" for day in given.get("end", ()) if "$everything" in steps]
    starts, ends = [], []
    for limit in limits:
        prefix, day = (limit[:2], limit[2:]) if limit[:2].isalpha() else ("eq", limit)
        span = read_date(day.replace(" ", "+"))
        if span and prefix in ("ge", "gt", "sa"):
            starts.append(span.first if prefix == "ge" else span.last)
        elif span and prefix in ("le", "lt", "eb"):
            ends.append(span.last if prefix == "le" else span.first)
        else:
            partial = True
    codes = frozenset(token.rpartition("|")[2] for token in tokens if token)
    return Search(codes, max(starts, default=None), min(ends, default=None), partial)
