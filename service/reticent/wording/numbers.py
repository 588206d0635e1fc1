"""How a chance, an estimate, a threshold or a span of time is written."""

import math

from reticent.text import counted


def span_of(years: float) -> str:
    """Return "4 years", or "6 months" or "30 days" for less than one."""
    for unit, count, slack in (("month", 12 * years, 0.01), ("day", 365.25 * years, 0.06)):
        if years < 1 and round(count) and abs(count - round(count)) < slack:
            return counted(round(count), unit)
    return counted(years, "year")


def within(years: float | None) -> str:
    """Return " within 4 years", or nothing without a horizon."""
    return f" within {span_of(years)}" if years else ""


def percent(chance: float) -> str:
    """Never 0% or 100%, which would read as certain."""
    return "under 1%" if chance < 0.01 else "over 99%" if chance > 0.99 else f"{chance:.0%}"


def percent_range(low: float, high: float) -> str:
    return " to ".join(dict.fromkeys(map(percent, (low, high))))


def percent_between(chance: float, cutoffs: tuple[float, float] | None) -> str:
    """With a decimal where a risk between the cut-offs would otherwise seem to be on one."""
    low, high = cutoffs or (0, 0)
    if not low < chance < high or percent(chance) not in (percent(low), percent(high)):
        return percent(chance)
    inward = math.floor if high - chance < chance - low else math.ceil
    return f"{inward(1000 * chance) / 10:.1f}%"


def cutoff_text(risk: float) -> str:
    return f"{100 * risk:.3g}%"


def share(fraction: float) -> str:
    """A share of a count is 0% or 100% only if it is exactly that."""
    return percent(fraction) if fraction % 1 else f"{fraction:.0%}"


def rounded_down(estimate: float) -> str:
    """No estimate may read as higher than it is, or as certainty."""
    thousandths = math.floor(round(1000 * estimate, 6))
    return f"{thousandths / 1000:g}" if thousandths < 1000 else "over 0.999"


def threshold_text(threshold: float) -> str:
    return f"{threshold:.2f}" if round(threshold, 2) == threshold else str(threshold)
