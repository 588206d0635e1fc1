"""Cause-specific Cox regression: one hazard for the event, and one for what competes with it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from reticent.arrays import Floats, Ints, Matrix, logit, project, take
from reticent.classifiers.base import Entry
from reticent.metrics.cox import baseline_hazard, fit_cox, fit_cox_by_evidence
from reticent.metrics.survival import CENSORED, COMPETING, EVENT, FollowUp
from reticent.uncertainty import Scores

COX = "cox"
_CAUSES = (EVENT, COMPETING)
_STEPS = 12  # in time, within each of which the two hazards are taken to keep their proportion
_MOST_BENT = 60  # columns; with more, curves would cost much time and gain little
_MOST_ROWS = 20_000  # behind the hazard ratios. The baselines use every row.
_LARGEST_SCORE = 30.0
_PLAIN_PENALTY = 1.0  # just enough to survive indicators that sum to one


@dataclass(frozen=True)
class Hazards:
    """Gives the cumulative incidence of each cause from arrays."""

    weights: Matrix
    """(2, k) For each cause, of the columns or of their ``_terms``."""
    steps: Matrix
    """(2, s) Each cause's baseline hazard within each step of time."""

    @classmethod
    def fit(cls, rows: Floats, follow_up: FollowUp, horizon: float, *, plain: bool = False) -> Self:
        """Fit curves where the data support them, or with ``plain`` the usual straight effects."""
        return cls.fit_each(rows, follow_up, [horizon], plain=plain)[0]

    @classmethod
    def fit_each(
        cls, rows: Floats, follow_up: FollowUp, horizons: Sequence[float], *, plain: bool = False
    ) -> tuple[Self, ...]:
        """As ``fit``, for several horizons, which share their hazard ratios."""
        design = rows if plain or rows.shape[1] > _MOST_BENT else _terms(rows)
        weights = np.array([_weights(rows, design, follow_up, c, plain) for c in _CAUSES])
        scores = _scores(design, weights)
        return tuple(cls(weights, _steps(scores, follow_up, horizon)) for horizon in horizons)

    def incidences(self, rows: Floats) -> Floats:
        """Return (n, 2): the chance of the event, and of a competing one, by the horizon."""
        design = rows if self.weights.shape[1] == rows.shape[1] else _terms(rows)
        hazards = np.exp(_scores(design, self.weights))[:, :, None] * self.steps
        either = np.maximum(hazards[:, 0] + hazards[:, 1], 1e-300)
        ending = np.exp(either - either.cumsum(axis=1)) * -np.expm1(-either)
        return np.asarray(np.vecdot(hazards, (ending / either)[:, None]))

    def margins(self, rows: Floats) -> Floats:
        return logit(self.incidences(rows)[:, 0], 1e-4)

    def score(self, rows: Floats) -> Scores:
        return Scores(self.incidences(rows)[:, 0])


class Cox(Entry):
    name, label, phrase = COX, "Cox regression", "Cox regression"
    scorer = Hazards
    prior = 40.0  # it alone learns from the events' times
    calibrated = True


def _terms(rows: Floats) -> Floats:
    """Each column, a bend in it and an S-shape. Unlike powers, all run straight far out."""
    lengths = np.sqrt(1 + np.square(rows))
    return np.hstack([rows, lengths, rows / lengths])


def _scores(design: Floats, weights: Floats) -> Floats:
    return project(design, weights).clip(-_LARGEST_SCORE, _LARGEST_SCORE)


def _steps(scores: Floats, follow_up: FollowUp, horizon: float) -> Floats:
    ended = follow_up.years[(follow_up.endings != CENSORED) & (follow_up.years <= horizon)]
    count = _STEPS if (follow_up.endings == COMPETING).any() else 1
    times = np.quantile(np.append(ended, horizon), np.arange(1, count + 1) / count)
    totals = [
        baseline_hazard(
            of_cause, follow_up.years, follow_up.endings == cause, times, follow_up.weights
        )
        for cause, of_cause in zip(_CAUSES, scores.T, strict=True)
    ]
    return np.diff(totals, axis=1, prepend=0.0)


def _weights(rows: Floats, design: Floats, follow_up: FollowUp, cause: int, plain: bool) -> Floats:
    sample = slice(None, None, -(-len(rows) // _MOST_ROWS))
    years, happened = follow_up.years[sample], follow_up.endings[sample] == cause
    sampling = take(follow_up.weights, sample)
    if plain:
        penalties = np.full(rows.shape[1], _PLAIN_PENALTY)
        return fit_cox(rows[sample], years, happened, penalties, sampling)
    basis, groups = _apart(rows, design)
    effects = fit_cox_by_evidence(design[sample] @ basis, years, happened, groups, sampling)
    return np.asarray(basis @ effects)


def _apart(rows: Floats, design: Floats) -> tuple[Floats, Ints]:
    """Return a basis for the design in which no curve has a straight part, and its columns' groups.

    The curves can then shrink to nothing by themselves. A column with two values has none.
    """
    width, identity = rows.shape[1], np.eye(design.shape[1])
    basis, groups = list(identity[:width]), [0] * width
    centred = design - design.mean(axis=0)
    for term in range(width, design.shape[1]):
        straight, curve = centred[:, term % width], centred[:, term]
        slope = straight @ curve / max(straight @ straight, 1e-12)
        if (curve - slope * straight).std() > 0.02:
            basis.append(identity[term] - slope * identity[term % width])
            groups.append(1)
    return np.array(basis).T, np.array(groups)
