"""A prediction as callers see it, in Python and in JSON."""

from dataclasses import dataclass
from itertools import compress
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from reticent.arrays import Bools, Floats
from reticent.model.decision import Reason
from reticent.model.explanation import Explanation
from reticent.model.rules import Pair
from reticent.uncertainty import Votes
from reticent.uncertainty.conformal import confidence, credibility, region


@dataclass(frozen=True)
class Source:
    """The pair that gave the answer or, in a blend, pushed hardest toward it."""

    classifier: str
    method: str


@dataclass(frozen=True)
class Risk:
    """The chance of the positive class, given the values that are known.

    Under `blend`, `low` to `high` is a 90% range for where it might move with another cohort, or
    once the missing values are known. It does not cover a wrong model. Under the other rules it is
    the range across the calibrated pairs, and no confidence interval.
    """

    probability: float
    low: float
    high: float


@dataclass(frozen=True)
class NextTest:
    """A missing feature that might settle the case."""

    feature: str
    chance_of_answer: Annotated[
        float, Field(description="That the patient gets an answer once this alone is known.")
    ]


@dataclass(frozen=True)
class PairDetail:
    """One pair's own vote, before the guards. What its method does not give is null."""

    classifier: str
    method: str
    predicted_class: str
    uncertainty_estimate: Annotated[float, Field(description="Higher is surer.")]
    reaches_threshold: Annotated[
        bool, Field(description="Under `certified`, whether it meets its class's proved cut-off.")
    ]
    probability: Annotated[float | None, Field(description="Of the positive class.")]
    p0: float | None
    p1: float | None
    p_values: Annotated[dict[str, float] | None, Field(description="By class.")]
    credibility: float | None
    confidence: float | None
    region: Annotated[
        list[str] | None, Field(description="The classes with a p-value above 1 - threshold.")
    ]
    weight: Annotated[float | None, Field(description="Its share of a blend.")] = None


@dataclass(frozen=True)
class Prediction:
    """One patient's answer, or the reason why there is none."""

    id: str
    predicted_class: Annotated[str, Field(description="A cohort's label, or `unpredictable`.")]
    uncertainty_estimate: Annotated[
        float | None,
        Field(
            description="Under `blend`, the chance that the answer is right. Under `certified`, "
            "the highest certified threshold that the patient meets. Otherwise the source pair's "
            "estimate. **Higher is surer.**"
        ),
    ]
    source: Source | None
    reason: Annotated[Reason | None, Field(description="Why the patient is unpredictable.")]
    risk: Risk | None
    warnings: list[str]
    details: Annotated[
        list[PairDetail] | None, Field(description="Every pair's vote, when asked for.")
    ] = None
    explanation: Annotated[
        Explanation | None, Field(description="When asked for, unless a guard refused the patient.")
    ] = None
    next_tests: Annotated[
        list[NextTest] | None,
        Field(description="With `suggest`, from a blend: best first, and empty for an answer."),
    ] = None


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
