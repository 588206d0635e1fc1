"""Ordinal regression, for classes that are stages: one direction carries a patient along them."""

import numpy as np

from reticent.arrays import Floats, Labels
from reticent.classifiers.base import Entry
from reticent.classifiers.logistic import Hyperplanes
from reticent.metrics.multinomial import centred, log_chances

ORDINAL = "ordinal"

_PENALTY = 5.0


class Ordinal(Entry):
    name, label, phrase = ORDINAL, "Ordinal regression", "ordinal regression"
    class_scorer = Hyperplanes
    prior = 8.0  # it alone knows the order, and has far fewer parameters for it


def fit_ordinal(rows: Floats, labels: Labels, classes: int, share: float) -> Hyperplanes:
    """The adjacent-categories model, with a ridge penalty for this ``share`` of the final rows."""
    from scipy.optimize import minimize

    places, targets = centred(np.arange(classes) / (classes - 1) * 2), np.eye(classes)[labels]

    def loss(free: Floats) -> tuple[float, Floats]:
        intercepts, direction = free[:classes], free[classes:]
        logs = log_chances(np.outer(rows @ direction, places) + intercepts)
        misses, pull = np.exp(logs) - targets, _PENALTY * share * direction
        gradient = np.concatenate([misses.sum(axis=0), misses @ places @ rows + pull])
        return float(pull @ direction / 2 - (targets * logs).sum()), gradient

    best = minimize(loss, np.zeros(classes + rows.shape[1]), jac=True, method="L-BFGS-B").x
    return Hyperplanes(np.outer(places, best[classes:]), centred(best[:classes]))
