"""The bars of the report's histograms, which a figure draws and a table lists."""

import math

import numpy as np

from reticent.arrays import Bools, Floats, Ints, join, take
from reticent.classifiers.cox import COX
from reticent.evaluation.measures.calibration_curve import DRAWN
from reticent.evaluation.measures.comparators import COMPARATORS
from reticent.evaluation.measures.pairs import COMPARED_CLASSIFIERS, COMPARED_METHODS
from reticent.evaluation.measures.performance import HeldOut
from reticent.evaluation.measures.risks import RiskAssessment
from reticent.model.predictor import Pair
from reticent.uncertainty import Votes

EDGES: Floats = np.linspace(0, 1, 26)


def reach_of(assessment: RiskAssessment) -> float:
    """How far the axes of risk run. With a rare outcome, all that matters lies in the corner."""
    models = assessment.models.values()
    highest = max(max(risk, share.high) for quality in models for risk, share in quality.groups)
    nearly_all = float(np.quantile(assessment.judged.risks, DRAWN[1]))
    return min(math.ceil(max(12 * highest, 10 * nearly_all)) / 10, 1.0)


def risk_bars(assessment: RiskAssessment) -> tuple[Floats, Ints]:
    """Return the edges and the counts of the first model's risks. The last bar runs to 1."""
    edges = np.append(reach_of(assessment) * EDGES[:-1], 1.0)
    return edges, np.histogram(assessment.judged.risks, edges)[0]


def estimate_bars(held_out: HeldOut) -> dict[Pair, Ints]:
    """By pair, the right and the wrong predictions (2, bars), on the positive class's scale."""
    unweighted, rows = held_out.cohort.unweighted()  # drawn in proportion to their weights

    def votes(rule: str) -> dict[Pair, Votes]:
        folds = held_out.fold_results[rule]
        places = join([fold.rows for fold in folds]).argsort()[rows]
        return take(join([fold.raw.votes for fold in folds]), places)

    cast = votes("r1")
    shown = {Pair(c, m): cast[Pair(c, m)] for c in COMPARED_CLASSIFIERS for m in COMPARED_METHODS}
    if COX in held_out.fold_results:
        shown[COMPARATORS[COX]] = votes(COX)[COMPARATORS[COX]]
    return {pair: _bars(given, unweighted.labels) for pair, given in shown.items()}


def _bars(votes: Votes, labels: Bools) -> Ints:
    sureness = votes.estimate.clip(0.5)
    places, right = np.where(votes.positive, sureness, 1 - sureness), votes.positive == labels
    return np.array([np.histogram(places[rows], EDGES)[0] for rows in (right, ~right)])
