"""The reasons for one answer: the features that moved the risk.

docs/explanation/methods.md has the method.
"""

from dataclasses import replace

import numpy as np

from reticent.arrays import DECIMALS, Bools, Floats, Ints, is_unavailable, rounded
from reticent.cohort.inputs.histories import Histories
from reticent.model.metadata import Metadata
from reticent.model.predictor import Predictor, Scale
from reticent.schemas.features import Column
from reticent.schemas.history import Trend
from reticent.schemas.predictions import Explanation, Factor
from reticent.wording.names import NOT_DONE

_MOST_FACTORS = 8
_MIXTURES = 1024  # of the patient and the typical one: what an explanation may cost
_MOST_ORDERS = {"risk": 256, "votes": 32}  # saved models that vote expect the fewer
_MOST_ORDERS_OF_TRENDS = 16


def explain(
    metadata: Metadata, predictor: Predictor, values: Floats, history: Histories | None = None
) -> Explanation:
    """Explain one patient (d,), by changing the typical patient into them a feature at a time.

    Until then every feature has been steady. Their histories follow, again one at a time.
    """
    ends = (
        predictor.scores(predictor.typical[None])[1][0],
        predictor.scores(values[None], history)[1][0],
    )
    label = int(ends[1].argmax()) if metadata.rule.policy.sets else None
    start, end = (float(each if label is None else each[label]) for each in ends)
    step = predictor.current.summaries
    trends = step.trends(history) if step and history and step.reads(history)[0] else None
    scale, factors = _of_values(metadata, predictor, values, trends, label)
    if history and trends:
        factors += _of_trends(metadata, predictor, values, history, trends)
    largest = sorted(factors, key=lambda factor: -abs(factor.effect))[:_MOST_FACTORS]
    # A blend averages over a patient's gaps. What that adds belongs to no known feature.
    others = round(end - start - sum(factor.effect for factor in largest), DECIMALS)
    of_class = None if label is None else metadata.classes[label]
    return Explanation(scale, start, end, largest, others, of_class=of_class)


def _of_values(
    metadata: Metadata,
    predictor: Predictor,
    values: Floats,
    trends: dict[int, Trend] | None,
    label: int | None,
) -> tuple[Scale, list[Factor]]:
    """``trends`` is None if the history is unknown, and ``label`` with two classes."""
    typical, gaps = predictor.typical, np.isnan(values)
    gaps[predictor.indicated] = is_unavailable(values)[predictor.indicated]  # "not done" is known
    same = (values == typical) | (np.isnan(values) & np.isnan(typical))
    differs = predictor.encoder.used & ~gaps & ~same
    # By name, so that the order of a table's columns changes no sample.
    changed = np.array(
        sorted(np.flatnonzero(differs), key=lambda n: metadata.columns[n].name), np.intp
    )
    turns = _turns(len(changed), _MOST_ORDERS[metadata.rule.policy.decides_by], metadata.study.seed)
    taken = _taken(turns)
    mixtures = np.tile(np.where(gaps, values, typical), (len(taken), 1))
    mixtures[:, changed] = np.where(taken, values[changed], typical[changed])
    steady = None
    if trends is not None:
        years = np.array([max(each.years for each in trends.values())] if trends else [])
        steady = _histories(mixtures, years, mixtures[:, None].repeat(len(years), axis=1))
    scale, scores = predictor.scores(mixtures, steady, quickly=True)
    scores = scores if label is None else scores[:, label]
    effects = zip(changed.tolist(), _effects(scores, turns), strict=True)
    return scale, [_factor(metadata, values, typical, n, effect) for n, effect in effects if effect]


def _of_trends(
    metadata: Metadata,
    predictor: Predictor,
    values: Floats,
    history: Histories,
    trends: dict[int, Trend],
) -> list[Factor]:
    earlier, changed = history.of_row(0), list(trends)
    assert earlier is not None
    turns = _turns(len(changed), _MOST_ORDERS_OF_TRENDS, metadata.study.seed)
    real = np.zeros((len(turns) * (len(changed) + 1), len(values)), dtype=bool)
    real[:, changed] = _taken(turns)
    steady = np.where(np.isnan(earlier.values), np.nan, values)
    visits = np.where(real[:, None], earlier.values, steady)
    mixed = _histories(np.where(real, history.current, values), earlier.years_before, visits)
    scores = predictor.scores(np.tile(values, (len(real), 1)), mixed, quickly=True)[1]
    effects = zip(changed, _effects(scores, turns), strict=True)
    return [
        replace(_factor(metadata, values, predictor.typical, n, effect), trend=trends[n])
        for n, effect in effects
        if effect
    ]


def _histories(current: Floats, years_before: Floats, visits: Floats) -> Histories:
    """Of n patients who all have their k ``visits`` (n, k, d) at the same times."""
    count, length = len(current), len(years_before)
    starts, times = np.arange(count) * length, np.tile(-years_before, count)
    visits = visits.reshape(len(times), current.shape[1])
    return Histories(times, visits, starts, starts + length, np.zeros(count), current)


def _factor(metadata: Metadata, values: Floats, typical: Floats, n: int, effect: float) -> Factor:
    column = metadata.columns[n]
    value, usual = _spelt(column, values[n]), _spelt(column, typical[n])
    return Factor(column.name, value, usual, effect, "raises" if effect > 0 else "lowers")


def _taken(turns: Ints) -> Bools:
    """Return (orders * (count + 1), count): which have changed at each step of each order."""
    orders, count = turns.shape
    taken = turns[:, None, :] < np.arange(count + 1)[:, None]
    return taken.reshape(orders * (count + 1), count)


def _effects(scores: Floats, turns: Ints) -> list[float]:
    steps = np.diff(scores.reshape(len(turns), -1), axis=1)
    return [*rounded(np.take_along_axis(steps, turns, axis=1).mean(axis=0)).tolist()]


def _turns(count: int, most: int, seed: int) -> Ints:
    """Return (orders, count): when each feature changes. Every order comes with its reverse."""
    pairs = min(max(_MIXTURES // (count + 1), 2), most) // 2
    forward = np.random.default_rng(seed).random((pairs, count)).argsort(axis=1)
    return np.concatenate([forward, count - 1 - forward])


def _spelt(column: Column, value: float) -> float | str:
    return NOT_DONE if np.isnan(value) else column.spelt(value)
