"""Each pair's own vote, for callers who ask for details."""

from itertools import compress
from typing import Any

import numpy as np

from reticent.arrays import Bools, Floats
from reticent.model.predictor import Pair
from reticent.schemas.predictions import PairDetail
from reticent.uncertainty import Votes
from reticent.uncertainty.conformal import confidence, credibility, region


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
