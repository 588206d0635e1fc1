"""The classifiers that a blend weighs, some of them at several strengths."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from reticent.arrays import Floats
from reticent.classifiers import CLASSIFIERS, Classifier, MarginScorer
from reticent.classifiers.logistic import Hyperplane
from reticent.classifiers.splines import Curves
from reticent.cohort.cohort import Cohort
from reticent.study.schema import Study


def list_members(study: Study, rows: int) -> list[Classifier]:
    """A study's own settings win, so one that states ``C`` has that strength alone."""
    found = (
        kind.model_validate(variant | study.classifiers.get(name, {}))
        for name, kind in CLASSIFIERS.items()
        for variant in kind.variants(rows)
    )
    return list(dict.fromkeys(found))


def fit_members(
    members: Sequence[Classifier], rows: Floats, cohort: Cohort, share: float, seed: int
) -> list[MarginScorer]:
    """Fit on rows that are this ``share`` of those that the final fit will have."""
    fits = [m.for_share(share).fit(rows, cohort.labels, seed, cohort.weights) for m in members]
    return cast(list[MarginScorer], fits)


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
