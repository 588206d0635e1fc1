"""Each pair on its own, in the inner validation (Pereira 2020, Tables 3 to 5). No guard applies.

Whether methods differ in AUC is Friedman's test, then Wilcoxon's with Bonferroni's correction.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from reticent.arrays import Bools, Floats, rounded
from reticent.classifiers import CLASSIFIERS
from reticent.metrics.ranking import auc
from reticent.model.predictor import Pair
from reticent.model.rules import PAPER_METHODS, RULES, THRESHOLDS, Rule, in_tie_order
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

COMPARED_METHODS = (*PAPER_METHODS, "cp_region")
LEVEL = 0.05

_LEAST_METHODS = _LEAST_RUNS = 3


def pair_thresholds(pair: Pair) -> tuple[float, ...]:
    return (EVERYONE, *Rule.voting("", [pair]).usual_thresholds)


def measure_pair(
    pair: Pair, votes: Votes, labels: Bools, weights: Floats | None, sampling: Floats | None
) -> Floats:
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
                np.average(answered, weights=sampling),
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


@dataclass(frozen=True)
class Contrast:
    better: str
    worse: str
    difference: float
    p_value: float
    corrected: float


@dataclass(frozen=True)
class Comparison:
    """The methods of one classifier at one threshold, over the runs where all have an AUC."""

    methods: tuple[str, ...]
    """From the highest mean AUC down."""
    runs: int
    statistic: float
    p_value: float
    contrasts: tuple[Contrast, ...]

    @property
    def beaten(self) -> list[str]:
        """The methods that the first is significantly better than."""
        won = (c for c in self.contrasts if c.better == self.methods[0] and self.p_value < LEVEL)
        return [contrast.worse for contrast in won if contrast.corrected < LEVEL]


def compare_methods(results: PairResults) -> dict[tuple[str, float], Comparison | None]:
    return {
        (classifier, threshold): compare(
            {m: results.by_run(Pair(classifier, m), threshold, "auc") for m in COMPARED_METHODS}
        )
        for classifier in COMPARED_CLASSIFIERS
        for threshold in THRESHOLDS
    }


def compare(areas: Mapping[str, Floats]) -> Comparison | None:
    """Leave out methods that have an AUC in under half the runs, then the incomplete runs."""
    from scipy.stats import friedmanchisquare, wilcoxon

    usable = {name: aucs for name, aucs in areas.items() if np.isnan(aucs).mean() <= 0.5}
    complete = ~np.isnan(list(usable.values())).any(axis=0)
    if len(usable) < _LEAST_METHODS or complete.sum() < _LEAST_RUNS:
        return None
    table = {name: rounded(aucs[complete]) for name, aucs in usable.items()}
    methods = tuple(sorted(table, key=lambda name: -table[name].mean()))
    matches = list(combinations(methods, 2))
    contrasts = []
    for better, worse in matches:
        gaps = rounded(table[better] - table[worse])
        p_value = float(wilcoxon(gaps).pvalue) if gaps.any() else 1.0
        corrected = min(1.0, p_value * len(matches))
        contrasts.append(Contrast(better, worse, float(gaps.mean()), p_value, corrected))
    differ = np.ptp(list(table.values()), axis=0).any()
    statistic, p_value = friedmanchisquare(*table.values()) if differ else (0.0, 1.0)
    return Comparison(
        methods, int(complete.sum()), float(statistic), float(p_value), tuple(contrasts)
    )
