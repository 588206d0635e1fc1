"""The classifiers that a blend weighs, some of them at several strengths."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np

from reticent.arrays import Floats
from reticent.classifiers import CLASSIFIERS, Classifier, MarginScorer
from reticent.classifiers.logistic import Hyperplane
from reticent.classifiers.splines import Curves
from reticent.cohort.cohort import Cohort
from reticent.study.schema import Study


class Member(NamedTuple):
    classifier: str
    settings: Classifier


def _variants(rows: int) -> dict[str, list[dict[str, Any]]]:
    # Scoring takes a step for each level of the deepest tree, and few patients go far past balance.
    depth = rows.bit_length() + 3
    return {
        "ridge": [{"C": cost} for cost in (0.01, 0.05, 0.3, 2.0)],
        "svm_rbf": [{"max_rows": 4_000}],
        "forest": [{"max_features": 0.4, "max_samples": 10_000, "max_depth": depth}],
        "lasso": [{}],
        "splines": [{"C": cost} for cost in (0.3, 3.0)],
        "boosting": [{}],
    }


def list_members(study: Study, rows: int) -> list[Member]:
    """A study's own settings win, so one that states ``C`` has that strength alone."""
    found = (
        Member(name, CLASSIFIERS[name].model_validate(variant | study.classifiers.get(name, {})))
        for name, variants in _variants(rows).items()
        for variant in variants
    )
    return list(dict.fromkeys(found))


def fit_members(
    members: Sequence[Member], rows: Floats, cohort: Cohort, share: float, seed: int
) -> list[MarginScorer]:
    """Fit on rows that are this ``share`` of those that the final fit will have.

    Penalties shrink in proportion. Otherwise the final fit, with more rows against the same
    penalty, would give wider scores than those that calibrated it, and be too sure.
    """
    scorers = []
    for _, settings in members:
        if settings.scorer in (Hyperplane, Curves):
            settings = settings.model_copy(update={"C": settings.model_dump()["C"] / share})
        scorers.append(cast(MarginScorer, settings.fit(rows, cohort.labels, seed, cohort.weights)))
    return scorers


def merge(scorers: Sequence[MarginScorer], shares: Floats) -> MarginScorer:
    """Return one scorer whose margin is the weighted mean of those of one classifier's variants."""
    if len(scorers) == 1:
        return scorers[0]
    linear = cast(Sequence[Hyperplane | Curves], scorers)
    return replace(
        linear[0],
        weights=np.average([scorer.weights for scorer in linear], axis=0, weights=shares),
        intercept=float(np.average([scorer.intercept for scorer in linear], weights=shares)),
    )
