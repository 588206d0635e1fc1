"""Luo 2011's baseline, in plain scikit-learn, and its measure of a confidence's worth."""

from typing import NamedTuple

import numpy as np
from sklearn.svm import SVC

from reticent.arrays import Bools, Floats


class Calls(NamedTuple):
    positive: Bools
    confidence: Floats
    score: Floats
    """What the confidence is made from."""
    repaired: Bools
    """The class if a row whose multiplier is C under both labels goes by its side instead."""


def transduce(rows: Floats, labels: Bools, new: Floats, cost: float, gamma: float) -> Calls:
    """Refit with each new row under each label, and rank its Lagrange multiplier (section III.B).

    The score is that multiplier under the rejected label, as a share of C. Equal p-values, which
    the paper does not mention, go to the side that the two refits favour together.
    """
    p_values, multipliers, sides = np.empty((3, len(new), 2))
    for number, row in enumerate(new):
        joined = np.vstack([rows, row])
        for label in (0, 1):
            machine = SVC(C=cost, gamma=gamma).fit(joined, np.append(labels, label))
            shares = np.zeros(len(joined))
            shares[machine.support_] = np.abs(machine.dual_coef_[0]) / cost
            p_values[number, label] = np.mean(shares >= shares[-1])
            multipliers[number, label] = shares[-1]
            sides[number, label] = machine.decision_function(row[None])[0]
    lead = p_values[:, 1] - p_values[:, 0]
    side = sides.sum(axis=1) > 0
    positive = np.where(lead == 0, side, lead > 0)
    repaired = np.where((multipliers == 1).all(axis=1), side, positive)
    return Calls(positive, 1 - p_values.min(axis=1), np.where(positive, *multipliers.T), repaired)


def average_errors(confidence: Floats, right: Bools) -> float:
    """For each row, the right answers that are less sure plus the wrong ones that are surer."""
    lower = confidence[right] < confidence[:, None]
    higher = confidence[~right] > confidence[:, None]
    return float(lower.sum() + higher.sum()) / len(right)
