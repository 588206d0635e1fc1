"""The value of one Observation or component, in the feature's own unit or categories.

A quantity is converted by the mapping's own factors, or else by UCUM.
"""

import math
import re
import threading
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Any, NamedTuple

from reticent.ehr.fhir.resources.elements import (
    codes,
    codings,
    is_masked,
    is_redacted,
    number,
    part,
    statuses,
    text,
    why_absent,
)
from reticent.errors import listed, quoted
from reticent.schemas.features import Column
from reticent.schemas.fhir import Json
from reticent.study.codes import Code
from reticent.study.fhir import Origin, feature_value
from reticent.text import as_text

_UCUM = "http://unitsofmeasure.org"
_OFF_SCALE = "is off the scale"
_WITHHELD = "was withheld"
_EXISTS = {
    **dict.fromkeys(("positive-infinity", "negative-infinity", "PINF", "NINF"), _OFF_SCALE),
    "as-text": "is given only as text",
    "unsupported": "could not be sent",
}
_ANNOTATION = re.compile(r"\{[^{}]*\}")
# UCUM ignores annotations, but these put the number on another scale.
_DERIVED = re.compile(
    r"percentile|%ile|(?<![a-z])(?:[zt].?score|log|ln\b|scaled|standard|feu|ddu)", re.IGNORECASE
)
_PROPORTIONAL = {"feu", "ddu"}  # D-dimer's two scales, on either of which 1 ug is 1,000 ng
# Both sides must have the same of these. Most depend on the substance, as [IU] and [CFU] do. Some
# are logarithms, and ucumvert has the wrong factor for a few, such as [Cal].
_NOT_CONVERTED = re.compile(r"\[[^\]]*\]|eq|osm|%")
_CUSTOMARY = re.compile(
    r"\[(?:(?:in|ft|yd|mi)_i|(?:oz|lb|stone)_av|(?:foz|pt|qt|gal)_(?:us|br)|degF|Hg|H2O)\]"
)
_PLAUSIBLE = re.compile(r"(?!.*[A-Za-z*^\]][-+]?\d{3})[!-~]{1,40}")
_PARSING = threading.Lock()


class Value(NamedTuple):
    value: float | str | None = None
    remark: str | None = None
    flaw: str | None = None
    """Without this or a value, nothing was measured."""


def read_value(element: Json, column: Column, origin: Origin) -> Value:
    given = [key for key, value in element.items() if key.startswith("value") and value is not None]
    if flaw := _hidden(element, column):
        return Value(flaw=flaw)
    if element.get("dataAbsentReason") or not given:
        return Value(flaw=_WITHHELD if is_redacted(element) else None)
    if len(given) > 1:
        return Value(flaw="has several values")
    kind, content = given[0], element[given[0]]
    try:
        if kind == "valueInteger" and origin.units:
            return _measured({"value": content}, column, origin)
        if kind == "valueQuantity" and origin.units and isinstance(content, dict):
            return _measured(part(content), column, origin)
        if origin.values and kind == "valueCodeableConcept":
            return _coded(codes(content), column, origin)
        if origin.values and kind in ("valueString", "valueBoolean", "valueInteger"):
            spelt = str(content).lower() if isinstance(content, bool) else text(content)
            return _coded({Code("", spelt)}, column, origin)
    except ValueError as error:
        return Value(flaw=f"is out of range ({error})")
    return Value(flaw="is not of a type that the mapping reads")


def _hidden(element: Json, column: Column) -> str | None:
    """Say why a result that does exist has no exact value."""
    reasons = statuses(element.get("dataAbsentReason"))
    for key, content in element.items():
        if key.startswith(("value", "_value")):
            reasons |= why_absent(content) | why_absent(part(content).get("_value"))
    if is_masked(reasons):
        return _WITHHELD
    if flaw := next((flaw for reason, flaw in _EXISTS.items() if reason in reasons), None):
        return flaw
    beyond = {text(c.get("code")) for c in codings(element.get("interpretation"))} & {"<", ">"}
    return _OFF_SCALE if beyond and not (column.bounds and "valueQuantity" in element) else None


def _measured(quantity: Json, column: Column, origin: Origin) -> Value:
    if (comparator := quantity.get("comparator")) and not (
        column.bounds and comparator in ("<", "<=", ">", ">=")
    ):
        return Value(flaw="is a bound, not an exact value")
    if quantity.get("value") is None:
        return Value()
    if (value := number(quantity["value"])) is None:
        return Value(flaw="is not a number")
    shown = text(quantity.get("unit"))
    unit = text(quantity.get("code")) or shown
    is_ucum = bool(quantity.get("code")) and text(quantity.get("system")) in ("", _UCUM)
    if (way := conversion(unit, origin.units, is_ucum=is_ucum)) is None:
        has = f"has the unit {quoted(unit)}" if unit else "has no unit"
        return Value(flaw=f"{has} (accepted: {listed(origin.units)})")
    if shown in origin.units and shown and not math.isclose(origin.units[shown], way.factor):
        return Value(flaw="has a unit that contradicts its code")
    remark = f"the limit of {comparator}{as_text(value)} {unit}".strip() if comparator else None
    if way.of(1) == 1 and not way.offset:
        return Value(feature_value(column, value), remark)
    if column.means_missing(as_text(value)):
        return Value()
    converted = feature_value(column, way.of(value))
    return Value(converted, remark or f"converted from {as_text(value)} {unit}".strip())


def _coded(found: set[Code], column: Column, origin: Origin) -> Value:
    meanings = {
        feature_value(column, to) for key, to in origin.coded_values().items() if key in found
    }
    if len(meanings) == 1:
        return Value(meanings.pop())
    return Value(flaw="has contradictory codes" if meanings else "has an unmapped coded value")


class Conversion(NamedTuple):
    factor: float
    offset: float = 0.0

    def of(self, value: float) -> float:
        """Rounded, so that 4.1 min is the same as 246 s."""
        return float(f"{value * self.factor + self.offset:.12g}")


def conversion(unit: str, accepted: Mapping[str, float], *, is_ucum: bool) -> Conversion | None:
    """Return the one way from ``unit`` to the feature's, through those that the mapping lists."""
    if unit in accepted:
        return Conversion(accepted[unit])
    if not unit:
        return None
    scale = _scale(unit)
    listed = {name: factor for name, factor in accepted.items() if name and _scale(name) == scale}
    found = [Conversion(factor) for name, factor in listed.items() if _bare(name) == _bare(unit)]
    # Free text is not converted: in UCUM, ft is a femtotonne.
    if not found and is_ucum and scale <= _PROPORTIONAL:
        steps = ((_between(_bare(unit), _bare(name)), factor) for name, factor in listed.items())
        found = [Conversion(s.factor * factor, s.offset * factor) for s, factor in steps if s]
    return found[0] if len({f"{each.of(1):.4g}" for each in found}) == 1 else None


def _scale(unit: str) -> set[str]:
    return set(_DERIVED.findall(unit.lower()))


def _bare(unit: str) -> str:
    """Return mL/min for mL/min/{1.73_m2}, and 1 for {score}."""
    alone = re.sub(rf"[./]{_ANNOTATION.pattern}", "", unit)
    return re.sub("^1/", "/", _ANNOTATION.sub("", alone)) or "1"


def _fixed(unit: str) -> list[str]:
    return sorted(_NOT_CONVERTED.findall(_CUSTOMARY.sub("", unit.replace("[iU]", "[IU]"))))


@lru_cache(maxsize=1024)
def _between(source: str, target: str) -> Conversion | None:
    if not all(map(_PLAUSIBLE.fullmatch, (source, target))) or _fixed(source) != _fixed(target):
        return None
    with _PARSING:
        registry = _registry()
        try:
            given, wanted = registry.from_ucum(source), registry.from_ucum(target)
            # Two ratios may be of different things: HbA1c in mmol/mol is no tenth of that in %.
            if given.dimensionless:
                return None
            zero, one = (
                registry.Quantity(n * given.magnitude, given.units).m_as(wanted.units)
                / wanted.magnitude
                for n in (0, 1)
            )
        except Exception:  # not UCUM, or of another dimension; the parser's errors share no base
            return None
    return Conversion(float(one - zero), float(zero))


@cache
def _registry() -> Any:
    from ucumvert import PintUcumRegistry  # which takes a second, and most sites never need

    return PintUcumRegistry()
