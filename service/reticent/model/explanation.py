"""Which features moved a patient's risk away from a typical patient's. See docs/methods.md."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from reticent.arrays import Floats, Ints, settled
from reticent.cohort.features import Column
from reticent.model.facts import Facts
from reticent.model.predictor import Predictor

METHOD = "Shapley values, sampled, against one typical patient (the cohort's medians)"
LIMITS = (
    "This describes the model, not causes. Related features share their effect, and a feature "
    "that is missing or typical has none."
)

_MOST_FACTORS = 8
_MIXTURES = 1024  # of the patient and the typical one: what an explanation may cost
_MOST_ORDERS = (32, 256)  # for pairs that vote, as their saved models expect, and for a blend


@dataclass(frozen=True)
class Factor:
    feature: str
    value: float | str
    typical: float | str
    effect: Annotated[float, Field(description="Above zero is towards the positive class.")]
    direction: Literal["raises", "lowers"]


@dataclass(frozen=True)
class Explanation:
    """`typical` plus the effects of the `factors` and the `others` is `patient`."""

    scale: Annotated[
        Literal["risk", "vote"],
        Field(description="Without a risk: the pairs' mean estimate, signed by class, -1 to 1."),
    ]
    typical: float
    patient: float
    factors: Annotated[list[Factor], Field(description="The largest effects first.")]
    others: Annotated[
        float, Field(description="The remaining features' effects together, with the gaps'.")
    ]
    method: str = METHOD
    limits: str = LIMITS


def explain(facts: Facts, predictor: Predictor, values: Floats) -> Explanation:
    """Explain one patient (d,), by changing the typical patient into them a feature at a time."""
    typical = predictor.encoder.fills
    differs = predictor.encoder.used & ~np.isnan(values) & (values != typical)
    # By name, so that the order of a table's columns changes no sample.
    changed = np.array(
        sorted(np.flatnonzero(differs), key=lambda n: facts.columns[n].name), np.intp
    )
    turns = _turns(len(changed), _MOST_ORDERS[facts.rule.blends], facts.study.seed)
    mixtures = np.tile(
        np.where(np.isnan(values), np.nan, typical), (len(turns), len(changed) + 1, 1)
    )
    taken = turns[:, None, :] < np.arange(len(changed) + 1)[:, None]
    mixtures[:, :, changed] = np.where(taken, values[changed], typical[changed])
    scale, scores = predictor.leanings(mixtures.reshape(-1, len(typical)), quickly=True)
    paths = scores.reshape(len(turns), -1)
    effects = settled(np.take_along_axis(np.diff(paths, axis=1), turns, axis=1).mean(axis=0))
    largest = [n for n in np.argsort(-np.abs(effects), kind="stable") if effects[n]]
    factors = [
        Factor(
            facts.columns[changed[n]].name,
            _spelt(facts.columns[changed[n]], values[changed[n]]),
            _spelt(facts.columns[changed[n]], typical[changed[n]]),
            float(effects[n]),
            "raises" if effects[n] > 0 else "lowers",
        )
        for n in largest[:_MOST_FACTORS]
    ]
    start, end = predictor.leanings(np.array([typical, values]))[1].tolist()
    # A blend averages over a patient's gaps. What that adds belongs to no known feature.
    of_gaps = (end - paths[0, -1]) - (start - paths[0, 0])
    others = float(settled(effects[largest[_MOST_FACTORS:]].sum(keepdims=True) + of_gaps)[0])
    return Explanation(scale, start, end, factors, others)


def _turns(count: int, most: int, seed: int) -> Ints:
    """Return (orders, count): when each feature changes. Every order comes with its reverse."""
    pairs = min(max(_MIXTURES // (count + 1), 2), most) // 2
    forward = np.random.default_rng(seed).random((pairs, count)).argsort(axis=1)
    return np.concatenate([forward, count - 1 - forward])


def _spelt(column: Column, value: float) -> float | str:
    return column.categories[int(value)] if column.categories else float(value)
