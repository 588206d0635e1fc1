"""From a result's unit to a feature's: by the mapping's own factors, or else by UCUM."""

import re
import threading
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Any, NamedTuple

# UCUM ignores annotations, yet {packs} are no {cigarettes}. So any that is not named here counts.
_ANNOTATION = re.compile(r"\{[^{}]*\}")
_SAYS_NOTHING = re.compile(r"(?:test|total)?(?:score|point)|pt|count|number|#|")
# These repeat what the result's code says, so one side may leave them out.
_LABEL = re.compile(
    r"(?:heart)?beat|breath|cell|copie|copy|word|platelet|[rw]bc|ratio|index|inr|titer|ph"
    r"|creat(?:inine)?|cre|(?:total)?(?:hb|hgb|hemoglobin)(?:a1c)?|total|vol|oxygen"
)
_NOT_PROPORTIONAL = re.compile(
    r"percentile|%ile|(?<![a-z])(?:[zt].?score|log|ln\b|scaled|standard)", re.IGNORECASE
)
_MICRO = str.maketrans("\u00b5\u03bc", "uu")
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
    return _through(unit, tuple(accepted.items()), is_ucum) if unit else None


@lru_cache(maxsize=1024)
def _through(
    unit: str, accepted: tuple[tuple[str, float], ...], is_ucum: bool
) -> Conversion | None:
    listed = {name: factor for name, factor in accepted if name and _mean_the_same(name, unit)}
    found = [Conversion(factor) for name, factor in listed.items() if _bare(name) == _bare(unit)]
    # Free text is not converted: in UCUM, ft is a femtotonne.
    if not found and is_ucum and not _NOT_PROPORTIONAL.search(unit):
        steps = ((_between(_bare(unit), _bare(name)), factor) for name, factor in listed.items())
        found = [Conversion(s.factor * factor, s.offset * factor) for s, factor in steps if s]
    return found[0] if len({f"{each.of(1):.4g}" for each in found}) == 1 else None


def _mean_the_same(one: str, other: str) -> bool:
    """Whether their annotations do."""
    first, second = _annotations(one), _annotations(other)
    if first and second:
        return first == second
    return all(map(_LABEL.fullmatch, first | second))


def _annotations(unit: str) -> set[str]:
    """Without case, separators or a plural's s."""
    words = (re.sub(r"[{}\s_.-]", "", each).lower() for each in _ANNOTATION.findall(unit))
    singular = (word.removesuffix("s") for word in words)
    return {word for word in singular if not _SAYS_NOTHING.fullmatch(word)}


def _bare(unit: str) -> str:
    """Return mL/min for mL/min/{1.73_m2}, and 1 for {score}."""
    alone = re.sub(rf"[./]{_ANNOTATION.pattern}", "", unit.translate(_MICRO))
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
