"""Each pair on its own, in the inner validation (Pereira 2020, Tables 3 to 5). No guard applies."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from reticent.arrays import Bools, Floats
from reticent.classifiers import CLASSIFIERS
from reticent.metrics.ranking import auc
from reticent.model.predictor import Pair
from reticent.model.rules import RULES, Rule, in_tie_order
from reticent.uncertainty import METHODS, Votes

COMPARED_CLASSIFIERS = tuple(
    name
    for name in CLASSIFIERS
    if any(
        rule.policy.decides_by == "votes" and name in rule.classifiers for rule in RULES.values()
    )
)
"""Those of the rules that vote. The others are tested in the blend."""
EVERY_PAIR = in_tie_order(
    (classifier, name)
    for classifier in COMPARED_CLASSIFIERS
    for name, method in METHODS.items()
    if CLASSIFIERS[classifier].is_svm or not method.svm_only
)
MEASURES = ("share", "accuracy", "auc", "sensitivity", "specificity")
EVERYONE = 0.0
"""Stands for no threshold: the paper's row "All"."""


def pair_thresholds(pair: Pair) -> tuple[float, ...]:
    return (EVERYONE, *Rule.voting("", [pair]).usual_thresholds)


def measure_pair(pair: Pair, votes: Votes, labels: Bools, weights: Floats | None = None) -> Floats:
    """Return (thresholds, measures); NaN where too few patients were answered to say."""
    counts = np.ones(len(labels)) if weights is None else weights

    def accuracy(rows: Bools) -> float | None:
        total = counts[rows].sum()
        return float(counts[rows & (votes.positive == labels)].sum() / total) if total else None

    table = []
    for threshold in pair_thresholds(pair):
        answered = votes.reaches(threshold) | (threshold == EVERYONE)
        table.append(
            [
                answered.mean(),
                accuracy(answered),
                auc(votes.signed_estimate[answered], labels[answered], counts[answered]),
                accuracy(answered & labels),
                accuracy(answered & ~labels),
            ]
        )
    return np.array(table, dtype=np.float64)


@dataclass(frozen=True)
class Average:
    mean: float
    sd: float | None
    runs: int
    """Those in which the measure was defined."""


@dataclass(frozen=True)
class PairResults:
    """For each pair, its measures (runs, thresholds, measures). A run is one cross-validation."""

    values: dict[Pair, Floats]

    @classmethod
    def of(cls, runs: Sequence[dict[Pair, Floats]]) -> "PairResults":
        return cls({pair: np.array([run[pair] for run in runs]) for pair in runs[0]})

    @property
    def runs(self) -> int:
        return len(next(iter(self.values.values())))

    def by_run(self, pair: Pair, threshold: float, measure: str) -> Floats:
        level = pair_thresholds(pair).index(threshold)
        return self.values[pair][:, level, MEASURES.index(measure)]

    def average(self, pair: Pair, threshold: float, measure: str) -> Average | None:
        values = self.by_run(pair, threshold, measure)
        known = values[~np.isnan(values)]
        if not len(known):
            return None
        sd = float(known.std(ddof=1)) if len(known) > 1 else None
        return Average(float(known.mean()), sd, len(known))
