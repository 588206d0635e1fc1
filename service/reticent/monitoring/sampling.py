"""Whom the rows of a refresh stand for, where the training table was a weighted sample."""

from dataclasses import replace

import numpy as np

from reticent.arrays import Bools, Floats, Labels, effective
from reticent.monitoring.window import Rows
from reticent.outcomes import Outcome


def ready_to_join(parts: list[Rows]) -> list[Rows]:
    """Beside a part that has weights, plain patients get NaN, which tells them apart later."""
    if all(part.follow_up.weights is None for part in parts):
        return parts
    return [
        _weighing(part, np.full(len(part.keys), np.nan)) if part.follow_up.weights is None else part
        for part in parts
    ]


def weighted(rows: Rows, outcome: Outcome) -> Rows:
    """A plain patient counts as one, and so does the table's average row."""
    given = rows.follow_up.weights
    if given is None or np.isnan(given).all():
        return _weighing(rows, None)
    weights = np.nan_to_num(given, nan=1.0)
    if not outcome.dates_events and outcome.known(rows.follow_up).all():
        weights = _evened(weights, ~np.isnan(given), outcome.labels(rows.follow_up))
    return _weighing(rows, weights / weights.mean())


def _evened(weights: Floats, sampled: Bools, labels: Labels) -> Floats:
    """Share each class's total so that its sampled rows tell as much of it as plain ones do.

    Both are draws from that class. Otherwise 5 recorded cases would outweigh 50 of a case-control
    study's, and the fit would rest on them.
    """
    evened = weights.copy()
    for label in np.unique(labels):
        own = labels == label
        evened[own & sampled] = effective(weights[own & sampled])
        evened[own] *= weights[own].sum() / evened[own].sum()
    return evened


def _weighing(rows: Rows, weights: Floats | None) -> Rows:
    return replace(rows, follow_up=replace(rows.follow_up, weights=weights))
