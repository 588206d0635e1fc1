"""Every pair's own vote on each patient."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np

from reticent.arrays import Bools, Floats
from reticent.cohort.inputs.histories import Histories
from reticent.model.metadata import Metadata
from reticent.model.predictor import Pair, Predictor, RawPredictions
from reticent.schemas.predictions import PairDetail
from reticent.schemas.thresholds import Thresholds
from reticent.uncertainty import Votes
from reticent.uncertainty.conformal import confidence, credibility, region


def details_of(
    metadata: Metadata,
    whole: Predictor,
    raw: RawPredictions,
    thresholds: Thresholds,
    values: Floats,
    histories: Histories | None,
) -> list[list[PairDetail]]:
    """By patient. Which pairs a blend weighs, and how, depends on whether it has a history."""
    rule, predictor, classes = metadata.rule, whole.current, metadata.classes
    step = predictor.summaries
    known = step.reads(histories) if step and histories else np.zeros(len(raw.atypical), bool)
    weights = [predictor.weights if k else predictor.without_history.weights for k in known]
    by_pair, found = predictor.votes(raw), [list[PairDetail]() for _ in known]
    own = None
    if rule.groups and rule.policy.cutoffs:
        own = np.maximum(rule.groups.levels(values, thresholds), thresholds)
    for pair in rule.pairs:
        votes, shares = by_pair[pair], [each.get(pair) for each in weights]
        level = thresholds.for_answers(votes.positive)
        if own is not None:
            level = np.where(votes.positive, own[:, 1], own[:, 0])
        reached = rule.policy.reaches(votes, level)
        details = _of_pair(pair, votes, reached, classes, level, shares)
        for listed, detail, weighed in zip(found, details, weights, strict=True):
            if pair in weighed or not weighed:
                listed.append(detail)
    return found


def _of_pair(
    pair: Pair,
    votes: Votes,
    reached: Bools,
    classes: tuple[str, ...],
    threshold: Floats | float,
    weights: Sequence[float | None],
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
        list(weights),
    ]
    return [PairDetail(*pair, *row) for row in zip(*columns, strict=True)]
