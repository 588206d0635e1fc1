"""Parts of resources, read so that JSON of the wrong shape is absent and never an exception."""

import math
from typing import Any

from reticent.schemas.fhir import Json, items
from reticent.study.codes import Code

_MASKED = {"masked", "not-permitted", "MSK"}
_SAYS_WHY = ("/data-absent-reason", "/iso21090-nullFlavor")


def part(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def parts(value: Any) -> list[Json]:
    if value is None:  # as most elements are, in each of a long chart's resources
        return []
    if isinstance(value, dict):
        return [value]
    return [item for item in items(value) if isinstance(item, dict)]


def text(value: Any) -> str:
    """A code or an id may have lost its quotes."""
    return value.strip() if isinstance(value, str) else str(value) if type(value) is int else ""


def number(value: Any) -> float | None:
    try:
        return float(value) if type(value) in (int, float) and math.isfinite(value) else None
    except OverflowError:
        return None


def codings(concept: Any) -> list[Json]:
    return [coding for each in parts(concept) for coding in parts(each.get("coding"))]


def codes(concept: Any) -> set[Code]:
    found = (Code.of(text(c.get("system")), text(c.get("code"))) for c in codings(concept))
    return {code for code in found if code.system and code.code}


def wordings(concept: Any) -> list[str]:
    found = [concept, part(concept).get("text"), *(c.get("display") for c in codings(concept))]
    return [words for words in map(text, found) if words]


def statuses(concept: Any) -> set[str]:
    """Of a Condition: a CodeableConcept in R4, and a bare code before."""
    return {text(concept), *(text(coding.get("code")) for coding in codings(concept))} - {""}


def is_modified(element: Json) -> bool:
    """Whether it says that it means something else than FHIR defines, in a way unknown here."""
    return bool(element.get("modifierExtension") or element.get("implicitRules"))


def why_absent(element: Any) -> set[str]:
    """Return the reasons that its extensions give for its having no content."""
    if not (extensions := parts(part(element).get("extension"))):
        return set()
    return {text(e.get("valueCode")) for e in extensions if text(e.get("url")).endswith(_SAYS_WHY)}


def is_masked(reasons: set[str]) -> bool:
    return not _MASKED.isdisjoint(reasons)


def is_redacted(resource: Json) -> bool:
    labels = parts(part(resource.get("meta")).get("security"))
    return any(text(label.get("code")) in ("REDACTED", "MASKED") for label in labels)
