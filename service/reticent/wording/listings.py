"""The tables behind an answer: the risk over time, the factors, the pairs and the values."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

from reticent.schemas.predictions import (
    Explanation,
    Factor,
    HorizonRisk,
    Listing,
    PairDetail,
    Prediction,
    Row,
    Source,
)
from reticent.text import counted
from reticent.wording import trends
from reticent.wording.facts import Facts
from reticent.wording.names import amount
from reticent.wording.numbers import percent, percent_range, rounded_down, share, span_of

_MINUS = "\N{MINUS SIGN}"


def pair_name(facts: Facts, pair: Source | PairDetail) -> str:
    return facts.names.pairs[f"{pair.classifier}:{pair.method}"]


def competing_range(risk: HorizonRisk) -> str | None:
    if risk.competing_low is None or risk.competing_high is None:
        return None
    return percent_range(risk.competing_low, risk.competing_high)


def over_time(facts: Facts, prediction: Prediction) -> Listing | None:
    if not prediction.risks or prediction.horizon is None:
        return None
    headings, rows = ["Within", "Risk", "Range"], []
    if prediction.competing_risk is not None:
        ranged = any(map(competing_range, prediction.risks))
        headings.append("Competing event first (range)" if ranged else "Competing event first")
    for risk in prediction.risks:
        span, figure = span_of(risk.horizon), facts.risk(risk.probability)
        cells = [span, figure, percent_range(risk.low, risk.high)]
        sentence = f"Risk of {facts.names.event} within {span}: {figure}."
        if risk.competing is not None:
            cells.append(percent(risk.competing))
            sentence += f" Of {facts.competing} first: {cells[-1]}."
            if could_be := competing_range(risk):
                cells[-1] += f" ({could_be})"
        rows.append(Row(cells, sentence))
    note = f"The answer above is for {span_of(prediction.horizon)}."
    return Listing("Risk over time", None, headings, rows, note)


def factors(facts: Facts, explanation: Explanation | None) -> Listing | None:
    """The middle headings name the two directions. The other features' row comes last."""
    if explanation is None:
        return None
    explanation = trends.with_trends(facts, explanation)
    note = f"Method: {explanation.method}. {explanation.limits}"
    if not explanation.factors:
        lead = "No value moves this patient away from a typical one."
        return Listing("Main factors", lead, [], [], note)
    on_risk, rows, of_class = explanation.scale == "risk", [], explanation.of_class
    what = "risk" if of_class is None else f"chance of {facts.names.classes[of_class]}"
    for factor in explanation.factors:
        effect = _effect(factor.effect, on_risk=on_risk)
        does = f"weighs {'towards' if factor.effect > 0 else 'against'} {facts.names.event}"
        if on_risk:
            does = f"{factor.direction} the {what} by {effect.lstrip('+' + _MINUS)}"
            does += " percentage points"
        rows.append(_factor(facts, factor, effect, does))
    if explanation.others:
        rest = "All other features" + (", and time in follow-up" if facts.uses_history else "")
        rows.append(Row([rest, "", _effect(explanation.others, on_risk=on_risk)]))
    if on_risk:
        lead = f"Against a typical patient's risk of {percent(explanation.typical)}, in "
        if of_class is not None:
            lead = f"The {what}, against a typical patient's {percent(explanation.typical)}, in "
        lead += "percentage points."
        headings = ["Feature", "lowers", "raises", "Effect"]
    else:
        lead = f"Against a typical patient, on the pairs' mean vote from {_MINUS}1 to 1. "
        lead += "These are not risks."
        headings = ["Feature", *facts.names.classes.values(), "Vote"]
    return Listing("Main factors", lead, headings, rows, note)


def _factor(facts: Facts, factor: Factor, effect: str, does: str) -> Row:
    if factor.trend and factor.sentence:
        basis = trends.basis(facts, factor.feature, factor.trend)
        return Row([factor.sentence, basis, effect], f"{factor.sentence} ({basis}), which {does}.")
    column, label = facts.columns[factor.feature], facts.names.features[factor.feature]
    values = f"{amount(column, factor.value)} (typical: {amount(column, factor.typical)})"
    return Row([label, values, effect], f"{label}: {values} {does}.")


def _effect(effect: float, *, on_risk: bool) -> str:
    size, least, digits = (100 * abs(effect), 0.1, 1) if on_risk else (abs(effect), 0.01, 2)
    sign = "+" if effect > 0 else _MINUS
    return f"<{least}" if size < least / 2 else f"{sign}{size:.{digits}f}"


def weights(facts: Facts, votes: Sequence[PairDetail], source: Source | None) -> Listing:
    """Where one risk decides, no pair answers alone, so each has its own risk and its weight."""

    def own(vote: PairDetail) -> str:
        if not facts.several:
            return percent(vote.probability or 0)
        return f"{facts.names.classes[vote.predicted_class]}: {percent(vote.uncertainty_estimate)}"

    rows = [Row([pair_name(facts, vote), own(vote), share(vote.weight or 0)]) for vote in votes]
    note = (
        "A pair is a classifier with a way to calibrate it. Their "
        f"{'chances' if facts.several else 'risks'} are weighted together and calibrated once more."
    )
    if source:
        note += " The source pair pushed hardest toward the answer."
    if facts.several:
        headings = ["Pair", "Its likeliest class", "Weight"]
        note += _p_values(facts, votes[0])
        return Listing("Where the chances come from", None, headings, rows, note)
    headings = ["Pair", "Its own risk", "Weight"]
    return Listing("Where the risk comes from", None, headings, rows, note)


def _p_values(facts: Facts, vote: PairDetail) -> str:
    """Every pair carries those of the whole blend."""
    falling = sorted((vote.p_values or {}).items(), key=lambda each: -each[1])
    each = "; ".join(f"{facts.names.classes[label]}, {value:.2g}" for label, value in falling)
    return (
        f" Conformal p-values: {each}. Each says how well the patient fits among that class's own "
        f"patients, and is not a chance. Credibility is {rounded_down(vote.credibility or 0)}, and "
        f"confidence {rounded_down(vote.confidence or 0)}."
    )


def estimates(facts: Facts, votes: Sequence[PairDetail]) -> Listing:
    names, levels = facts.names.classes, facts.thresholds.by_class(list(facts.names.classes))
    rows = [
        Row([pair_name(facts, v), names[v.predicted_class], rounded_down(v.uncertainty_estimate)])
        for v in votes
    ]
    note = "A pair is a classifier with a way to measure its sureness. Higher is surer. "
    if any(vote.method == "dcp" for vote in votes):
        note += (
            "A distance estimate says how far the patient is from the boundary between the "
            "classes. It is not a chance."
        )
    else:
        note += "An estimate is not the patient's risk."
    if facts.estimate == "certified":
        note += (
            " This rule holds each estimate to a cut-off proved for its class, which can lie on "
            "either side of the threshold."
        )
    elif any(
        v.uncertainty_estimate >= levels[v.predicted_class] and not v.reaches_threshold
        for v in votes
    ):
        note += " A conformal region counts only when it holds exactly one class."
    headings = ["Pair", "Says", "Estimate"]
    return Listing("How sure the model is", _tally(facts, votes), headings, rows, note)


def _tally(facts: Facts, votes: Sequence[PairDetail]) -> str:
    bar = "the proved cut-off" if facts.estimate == "certified" else "the threshold"
    reached = Counter(facts.names.classes[v.predicted_class] for v in votes if v.reaches_threshold)
    if not reached:
        return f"No pair reaches {bar}."
    split = ": " + " and ".join(f"{count} for {name}" for name, count in reached.items())
    if len(reached) == 1:
        split = f", for {next(iter(reached))}"
    if len(votes) == 1:
        return f"The model's one pair reaches {bar}{split}."
    verb = "reaches" if reached.total() == 1 else "reach"
    return f"{reached.total()} of {counted(len(votes), 'pair')} {verb} {bar}{split}."


def values_used(facts: Facts, values: Mapping[str, float | str]) -> Listing:
    rows = []
    for name, value in values.items():
        missing = isinstance(value, float) and math.isnan(value)
        text = "Not known" if missing else amount(facts.columns[name], value)
        rows.append(Row([facts.names.features[name], text]))
    return Listing("Values used", None, ["Feature", "Value"], rows)
