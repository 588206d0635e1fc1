"""The rule r2's choice of one method for each classifier."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from reticent.arrays import Bools, Floats, effective
from reticent.metrics.ranking import auc
from reticent.model.predictor import Pair
from reticent.model.rules import THRESHOLDS, Rule, in_tie_order
from reticent.uncertainty import Votes

_FEW_ANSWERS = 10


def keep_best(rule: Rule, merits: Mapping[Pair, float]) -> Rule:
    """Keep, for each classifier, the method with the best AUC among the patients it answers."""
    best = [
        max((pair for pair in rule.pairs if pair.classifier == name), key=merits.__getitem__)
        for name in rule.classifiers
    ]
    return replace(rule, pairs=in_tie_order(best), keeps_best=False)


def merit(votes: Votes, labels: Bools, weights: Floats | None = None) -> float:
    """Return the mean, over the usual thresholds, of the AUC among the answered.

    A cautious method may answer too few of a class to have an AUC. It then counts with its
    accuracy, drawn toward the threshold, which is all that silence claims. A method that answers
    many must beat that.
    """
    merits, counts = [], np.ones(len(labels)) if weights is None else effective(weights)
    for threshold in THRESHOLDS:
        answered = votes.reaches(threshold)
        outcomes, sizes = labels[answered], counts[answered]
        if min(sizes @ outcomes, sizes @ ~outcomes) >= _FEW_ANSWERS:
            merits.append(auc(votes.signed_estimate[answered], outcomes, sizes) or 0.0)
        else:
            right = sizes @ (votes.positive[answered] == outcomes)
            merits.append((right + _FEW_ANSWERS * threshold) / (sizes.sum() + _FEW_ANSWERS))
    return float(np.mean(merits))
