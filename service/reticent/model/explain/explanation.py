"""The reasons for one answer: the features that moved the risk, and the vote of each pair.

docs/explanation/methods.md has the method.
"""

from itertools import compress
from typing import Any

import numpy as np

from reticent.arrays import Bools, Floats, Ints, is_unavailable, rounded
from reticent.model.metadata import Metadata
from reticent.model.predictor import Pair, Predictor
from reticent.schemas.features import Column
from reticent.schemas.predictions import Explanation, Factor, PairDetail
from reticent.uncertainty import Votes
from reticent.uncertainty.conformal import confidence, credibility, region
from reticent.wording.names import NOT_DONE

_MOST_FACTORS = 8
_MIXTURES = 1024  # of the patient and the typical one: what an explanation may cost
_MOST_ORDERS = {"risk": 256, "votes": 32}  # saved models that vote expect the fewer


def explain(metadata: Metadata, predictor: Predictor, values: Floats) -> Explanation:
    """Explain one patient (d,), by changing the typical patient into them a feature at a time."""
    typical, gaps = predictor.typical, np.isnan(values)
    gaps[predictor.indicated] = is_unavailable(values)[predictor.indicated]  # "not done" is known
    same = (values == typical) | (np.isnan(values) & np.isnan(typical))
    differs = predictor.encoder.used & ~gaps & ~same
    # By name, so that the order of a table's columns changes no sample.
    changed = np.array(
        sorted(np.flatnonzero(differs), key=lambda n: metadata.columns[n].name), np.intp
    )
    turns = _turns(len(changed), _MOST_ORDERS[metadata.rule.policy.decides_by], metadata.study.seed)
    mixtures = np.tile(np.where(gaps, values, typical), (len(turns), len(changed) + 1, 1))
    taken = turns[:, None, :] < np.arange(len(changed) + 1)[:, None]
    mixtures[:, :, changed] = np.where(taken, values[changed], typical[changed])
    scale, scores = predictor.scores(mixtures.reshape(-1, len(typical)), quickly=True)
    paths = scores.reshape(len(turns), -1)
    effects = rounded(np.take_along_axis(np.diff(paths, axis=1), turns, axis=1).mean(axis=0))
    largest = [n for n in np.argsort(-np.abs(effects), kind="stable") if effects[n]]
    factors = [
        Factor(
            metadata.columns[changed[n]].name,
            _spelt(metadata.columns[changed[n]], values[changed[n]]),
            _spelt(metadata.columns[changed[n]], typical[changed[n]]),
            float(effects[n]),
            "raises" if effects[n] > 0 else "lowers",
        )
        for n in largest[:_MOST_FACTORS]
    ]
    start, end = predictor.scores(np.array([typical, values]))[1].tolist()
    # A blend averages over a patient's gaps. What that adds belongs to no known feature.
    of_gaps = (end - paths[0, -1]) - (start - paths[0, 0])
    others = float(rounded(effects[largest[_MOST_FACTORS:]].sum(keepdims=True) + of_gaps)[0])
    return Explanation(scale, start, end, factors, others)


def _turns(count: int, most: int, seed: int) -> Ints:
    """Return (orders, count): when each feature changes. Every order comes with its reverse."""
    pairs = min(max(_MIXTURES // (count + 1), 2), most) // 2
    forward = np.random.default_rng(seed).random((pairs, count)).argsort(axis=1)
    return np.concatenate([forward, count - 1 - forward])


def _spelt(column: Column, value: float) -> float | str:
    return NOT_DONE if np.isnan(value) else column.spelt(value)


def pair_details(
    pair: Pair,
    votes: Votes,
    reached: Bools,
    classes: tuple[str, str],
    threshold: Floats | float,
    weight: float | None,
) -> list[PairDetail]:
    """Spell out one pair's votes, patient by patient."""
    nothing = [None] * len(votes.estimate)
    p_values = votes.p_values
    conformal: list[list[Any]] = [nothing] * 4
    if p_values is not None:
        levels = np.reshape(threshold, (-1, 1))
        conformal = [
            [dict(zip(classes, row, strict=True)) for row in p_values.tolist()],
            credibility(p_values).tolist(),
            confidence(p_values).tolist(),
            [list(compress(classes, row)) for row in region(p_values, levels).tolist()],
        ]
    columns = [
        [classes[positive] for positive in votes.positive.tolist()],
        votes.estimate.tolist(),
        reached.tolist(),
        nothing if votes.probability is None else votes.probability.tolist(),
        *([nothing] * 2 if votes.bounds is None else votes.bounds.T.tolist()),
        *conformal,
        [weight] * len(nothing),
    ]
    return [PairDetail(*pair, *row) for row in zip(*columns, strict=True)]
