"""Converting a quantity to a feature's unit: by the mapping's own factors, or else by UCUM."""

import re
import threading
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Any, NamedTuple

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
