"""Whether methods differ in AUC: Friedman's test, then Wilcoxon's with Bonferroni's correction."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from reticent.arrays import Floats, rounded
from reticent.evaluation.measures.pairs import COMPARED_CLASSIFIERS, PairResults
from reticent.model.predictor import Pair
from reticent.model.rules import PAPER_METHODS, THRESHOLDS

COMPARED_METHODS = (*PAPER_METHODS, "cp_region")
LEVEL = 0.05

_LEAST_METHODS = _LEAST_RUNS = 3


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
