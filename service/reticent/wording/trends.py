"""A patient's earlier visits in words: how a feature has gone, and which visits counted."""

from dataclasses import replace

from reticent.schemas.features import Column
from reticent.schemas.history import Trend
from reticent.schemas.predictions import LIMITS_WITH_HISTORY, Explanation, Factor, Prediction
from reticent.text import counted
from reticent.wording.facts import Facts
from reticent.wording.names import amount

UNKNOWN = "Earlier visits are not known, so the model used this visit alone."

_NEGLIGIBLE = 0.05  # of the span of 95% of the cohort's values: about a fifth of an SD


def visits_used(prediction: Prediction) -> str | None:
    if prediction.visits_used is None:
        return None
    if "history_unknown" in prediction.warning_codes:
        return UNKNOWN
    if prediction.visits_used == 1:
        return "The model counted this as a first visit."
    return f"The model used this visit and {counted(prediction.visits_used - 1, 'earlier visit')}."


def with_trends(facts: Facts, explanation: Explanation) -> Explanation:
    """Give each factor with a trend its sentence, and state the limits that then hold."""
    if not facts.uses_history:
        return explanation
    factors = [replace(each, sentence=_sentence(facts, each)) for each in explanation.factors]
    return replace(explanation, factors=factors, limits=LIMITS_WITH_HISTORY)


def basis(facts: Facts, feature: str, trend: Trend) -> str:
    """What a sentence rests on. The earlier level is here, since it moves a risk too."""
    counts = counted(trend.measurements, "measurement")
    if trend.per_year is None:
        return f"{counts}, {_span(trend.years)} before"
    said = f"{counts} in {_span(trend.years)}"
    if _is_yes_or_no(facts, feature):
        return said
    return f"{said}; earlier average: {_level(facts.columns[feature], trend.earlier)}"


def _sentence(facts: Facts, factor: Factor) -> str | None:
    if (trend := factor.trend) is None:
        return None
    column, label = facts.columns[factor.feature], facts.names.features[factor.feature]
    if trend.per_year is None or _is_yes_or_no(facts, factor.feature):
        return f"{label} {_earlier(column, trend)}"
    low, high = facts.ranges.get(factor.feature, (0, 0))
    least = _NEGLIGIBLE * (high - low)
    if abs(trend.per_year * trend.years) > least:
        way = "risen" if trend.per_year > 0 else "fallen"
        return f"{label} has {way} about {_rate(column, abs(trend.per_year), trend.years)}"
    if not isinstance(factor.value, str) and abs(factor.value - trend.earlier) > 2 * least:
        return f"{label} has varied, with no steady rise or fall"
    return f"{label} has stayed about {_level(column, trend.earlier)}"


def _is_yes_or_no(facts: Facts, feature: str) -> bool:
    """Such a feature may be coded as the numbers 0 and 1."""
    column = facts.columns[feature]
    if column.type == "categorical":
        return True
    return column.max in (None, 1) and set(facts.ranges.get(feature, (0, 2))) <= {0, 1}


def _earlier(column: Column, trend: Trend) -> str:
    when = "at an earlier visit" if trend.measurements == 1 else "at earlier visits"
    if column.type == "categorical" and trend.earlier % 1:
        return f'was "{column.categories[1]}" at some earlier visits, but not all'
    if column.type == "categorical":
        return f'was "{column.spelt(trend.earlier)}" {when}'
    if trend.measurements == 1 or trend.earlier == 0:
        return f"was {amount(column, trend.earlier)} {when}"
    return f"averaged {amount(column, _significant(trend.earlier, 2))} {when}"


def _level(column: Column, value: float) -> str:
    whole = abs(value) >= 100 or (abs(value) >= 10 and column.whole)
    return amount(column, float(round(value)) if whole else _significant(value, 3))


def _rate(column: Column, per_year: float, years: float) -> str:
    """One significant figure, unless that is out by over a tenth."""
    unit, in_a_year = _time_unit(years)
    rate = per_year / in_a_year
    rough = _significant(rate, 1)
    shown = rough if abs(rough - rate) <= rate / 10 else _significant(rate, 2)
    if column.unit == "%":  # "2% a year" would read as a share of the value
        return f"{counted(shown, 'percentage point')} a {unit}"
    return f"{amount(column, shown)} a {unit}"


def _time_unit(years: float) -> tuple[str, float]:
    """Never much longer than the span, so that a week's change is not stretched to a year."""
    if years >= 0.8:
        return "year", 1
    return ("month", 12) if 12 * years >= 0.9 else ("day", 365.25)


def _span(years: float) -> str:
    unit, in_a_year = ("month", 12) if 0.8 <= years < 1.9 else _time_unit(years)
    return counted(round(years * in_a_year), unit) if 366 * years >= 0.5 else "under a day"


def _significant(value: float, figures: int) -> float:
    return float(f"{value:.{figures}g}")
