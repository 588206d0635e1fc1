"""The value of one Observation or component, in the feature's own unit or categories."""

import math
import re
from decimal import Decimal
from typing import Any, NamedTuple

from reticent.ehr.fhir.resources.elements import (
    codes,
    codings,
    is_masked,
    is_redacted,
    number,
    part,
    parts,
    statuses,
    text,
    why_absent,
    wordings,
)
from reticent.ehr.fhir.resources.units import Conversion, conversion
from reticent.errors import listed, quoted
from reticent.schemas.features import Column
from reticent.schemas.fhir import Json
from reticent.study.codes import NO_ANSWER, UNKNOWN, Code
from reticent.study.fhir import Origin, feature_value
from reticent.text import as_text

NO_UNIT = "is text without a unit"
"""The one flaw that leaves a gap, and declines nobody."""

_UCUM = "http://unitsofmeasure.org"
_OFF_SCALE = "is off the scale"
_WITHHELD = "was withheld"
_EXISTS = {
    **dict.fromkeys(("positive-infinity", "negative-infinity", "PINF", "NINF"), _OFF_SCALE),
    "as-text": "is given only as text",
    "unsupported": "could not be sent",
}
_WRITTEN = re.compile(
    r"(?P<comparator>[<>]=?)? ?(?P<number>[-+]?(?:\d{1,15}(?:[.,]\d{1,15})?|[.,]\d{1,15}))"
    r"(?: ?(?P<unit>[^\d\s.,].{0,40})| (?P<power>10[*^].{1,40}))?",
    re.ASCII,
)
_MAY_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_COMPARATORS = str.maketrans({"\u2264": "<=", "\u2265": ">="})
_SAYS_UNKNOWN = re.compile(r"unknown|unk|not (?:known|asked|recorded)|declined|refused", re.I)
_CODED = ("valueCodeableConcept", "valueString", "valueBoolean", "valueInteger")
_AS_IT_IS = Conversion(1.0)
_COARSEST = 0.05


class Value(NamedTuple):
    value: float | str | None = None
    remark: str | None = None
    flaw: str | None = None
    """Without this or a value, nothing was measured."""
    written: tuple[float, Conversion] | None = None
    """An exact quantity's number as the chart has it, and the way from its unit."""

    def repeats(self, other: "Value") -> bool:
        """Whether it is the other in a less direct unit, as far as their rounding can tell."""
        if not (self.written and other.written):
            return False
        (mine, my_way), (theirs, their_way) = self.written, other.written
        if math.isclose(my_way.factor, their_way.factor):
            return False
        my_margin, their_margin = _margin(mine) * my_way.factor, _margin(theirs) * their_way.factor
        if abs(my_way.of(mine) - their_way.of(theirs)) > my_margin + their_margin:
            return False
        if _AS_IT_IS in (my_way, their_way):
            return their_way == _AS_IT_IS
        return (their_margin, their_way) < (my_margin, my_way)


def _margin(written: float) -> float:
    """Half of its last digit. A whole number may have lost its ".0", so 1 is not 0.5 to 1.5."""
    if isinstance(written, int):
        return min(0.5, _COARSEST * abs(written))
    return 0.5 * 10.0 ** int(Decimal(repr(written)).as_tuple().exponent)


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
            return _measured(content, column, origin)
        if found := _coded(_as_codes(kind, content), column, origin):
            return found
        if _is_unknown(kind, content, column):
            return Value()
        if kind == "valueString" and origin.units:
            return _written(element, column, origin)
    except ValueError as error:
        return Value(flaw=f"is out of range ({error})")
    if origin.values and kind in _CODED:
        return Value(flaw="has an unmapped coded value")
    return Value(flaw="is not of a type that the mapping reads")


def _hidden(element: Json, column: Column) -> str | None:
    """Say why a result that does exist has no exact value."""
    reasons = statuses(element.get("dataAbsentReason"))
    for key, content in element.items():
        if key.startswith(("value", "_value")):
            reasons |= why_absent(content) | why_absent(part(content).get("_value"))
    if not (reasons or "interpretation" in element):
        return None
    if is_masked(reasons):
        return _WITHHELD
    if flaw := next((flaw for reason, flaw in _EXISTS.items() if reason in reasons), None):
        return flaw
    beyond = {text(c.get("code")) for c in codings(element.get("interpretation"))} & {"<", ">"}
    has_limit = column.bounds and ("valueQuantity" in element or "valueString" in element)
    return _OFF_SCALE if beyond and not has_limit else None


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
    written = None if comparator else (quantity["value"], way)
    if way == _AS_IT_IS or (way.of(1) == 1 and not way.offset):
        return Value(feature_value(column, value), remark, written=written)
    if column.means_missing(as_text(value)):
        return Value()
    remark = remark or f"converted from {as_text(value)} {unit}".strip()
    return Value(feature_value(column, way.of(value)), remark, written=written)


def _written(element: Json, column: Column, origin: Origin) -> Value:
    """Read text such as "0.7", "0,7 mg/dL" or "<0.6" as the quantity that it spells."""
    words = " ".join(text(element["valueString"]).translate(_COMPARATORS).split())
    if not (found := _WRITTEN.fullmatch(words)):
        return Value(flaw="is not a number")
    if _MAY_BE_THOUSANDS.fullmatch(digits := found["number"]):
        return Value(flaw="has a comma that may mark decimals or thousands")
    value = int(digits) if digits.lstrip("+-").isdigit() else float(digits.replace(",", "."))
    quantity = {"value": value, "comparator": found["comparator"]}
    if unit := found["unit"] or found["power"]:
        return _measured(quantity | {"unit": unit}, column, origin)
    if units := _unit_of_the_range(element):
        return _measured(quantity | units, column, origin)
    if "" in origin.units or (found["comparator"] and not column.bounds):
        return _measured(quantity, column, origin)
    if conversion("1", origin.units, is_ucum=False):  # a score has no unit to leave out
        return _measured(quantity | {"unit": "1"}, column, origin)
    return Value(flaw=NO_UNIT)


def _unit_of_the_range(element: Json) -> Json:
    """A laboratory gives its reference range in the unit of the result."""
    ranges = parts(element.get("referenceRange"))
    ends = (part(each.get(end)) for each in ranges for end in ("low", "high"))
    units = [{key: text(end.get(key)) for key in ("code", "system", "unit")} for end in ends]
    named = [unit for unit in units if unit["code"] or unit["unit"]]
    return named[0] if named and all(unit == named[0] for unit in named) else {}


def _as_codes(kind: str, content: Any) -> set[Code]:
    if kind == "valueCodeableConcept":
        return codes(content)
    spelt = str(content).lower() if isinstance(content, bool) else text(content)
    return {Code("", spelt)} if kind in _CODED else set()


def _coded(found: set[Code], column: Column, origin: Origin) -> Value | None:
    """Return None if the mapping lists none of them."""
    meanings = {
        feature_value(column, to) for key, to in origin.coded_values().items() if key in found
    }
    if len(meanings) > 1:
        return Value(flaw="has contradictory codes")
    return Value(meanings.pop()) if meanings else None


def _is_unknown(kind: str, content: Any, column: Column) -> bool:
    if kind == "valueString" and isinstance(content, str):
        is_gap = column.type == "numeric" and column.means_missing(content)
        return is_gap or bool(_SAYS_UNKNOWN.fullmatch(content.strip()))
    if kind != "valueCodeableConcept":
        return False
    if found := codes(content):
        return not UNKNOWN.isdisjoint(found)
    if said := wordings(content):
        return all(map(_SAYS_UNKNOWN.fullmatch, said))
    return not NO_ANSWER.isdisjoint(why_absent(content))
