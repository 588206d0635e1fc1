"""The value of one Observation or component, in the feature's own unit or categories."""

from typing import NamedTuple

from reticent.ehr.fhir.elements import codes, number, part, text
from reticent.errors import listed, quoted
from reticent.schemas.features import Column
from reticent.schemas.fhir import Json
from reticent.study.codes import Code
from reticent.study.fhir import Origin, feature_value
from reticent.text import as_text


class Value(NamedTuple):
    value: float | str | None = None
    remark: str | None = None
    flaw: str | None = None
    """Without this or a value, nothing was measured."""


def read_value(element: Json, column: Column, origin: Origin) -> Value:
    given = [key for key, value in element.items() if key.startswith("value") and value is not None]
    if element.get("dataAbsentReason") or not given:
        return Value()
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
    if (factor := origin.units.get(unit)) is None:
        has = f"has the unit {quoted(unit)}" if unit else "has no unit"
        return Value(flaw=f"{has} (accepted: {listed(origin.units)})")
    if shown and origin.units.get(shown, factor) != factor:
        return Value(flaw="has a unit that contradicts its code")
    remark = f"the limit of {comparator}{as_text(value)} {unit}".strip() if comparator else None
    if factor == 1:
        return Value(feature_value(column, value), remark)
    if column.means_missing(as_text(value)):
        return Value()
    # Rounded, so that 4.1 min is the same as 246 s.
    converted = feature_value(column, float(f"{value * factor:.12g}"))
    return Value(converted, remark or f"converted from {as_text(value)} {unit}".strip())


def _coded(found: set[Code], column: Column, origin: Origin) -> Value:
    meanings = {
        feature_value(column, to) for key, to in origin.coded_values().items() if key in found
    }
    if len(meanings) == 1:
        return Value(meanings.pop())
    return Value(flaw="has contradictory codes" if meanings else "has an unmapped coded value")
