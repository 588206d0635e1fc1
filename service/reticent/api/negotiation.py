"""Choosing a reply's format by the request's ``Accept`` header."""

import re
from collections.abc import Iterable, Mapping

from fastapi import Request, Response

from reticent.serving.uploads import workbook

CSV, JSON, FHIR = "text/csv", "application/json", "application/fhir+json"

_WEIGHT = re.compile(r";\s*q\s*=\s*([01](?:\.\d{0,3})?)")


def preferred(request: Request, *offered: str) -> str:
    """Return the type with the highest weight (RFC 9110, 12.5.1), or else the first offered."""
    ranges = {}
    for place, part in enumerate(request.headers.get("accept", "").lower().split(",")):
        weight = _WEIGHT.search(part)
        ranges[part.partition(";")[0].strip()] = float(weight[1]) if weight else 1.0, place

    def merit(kind: str) -> tuple[float, int, int]:
        for vagueness, name in enumerate((kind, f"{kind.partition('/')[0]}/*", "*/*")):
            if name in ranges:
                weight, place = ranges[name]
                return (weight, -vagueness, -place) if weight else (-1, 0, 0)
        return 0, 0, 0

    return max(offered, key=merit)


def asks_for_fhir(request: Request) -> bool:
    path = request.scope["path"].removeprefix(request.scope.get("root_path", ""))
    if not path.startswith("/fhir/"):
        return False
    return "_format" in request.query_params or preferred(request, JSON, FHIR) == FHIR


def workbook_response(pieces: Iterable[str], headers: Mapping[str, str]) -> Response:
    named = {"Content-Disposition": 'attachment; filename="predictions.xlsx"', **headers}
    return Response(workbook.as_workbook(pieces), headers=named, media_type=workbook.MEDIA_TYPE)
