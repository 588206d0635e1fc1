"""The transductive framework: refitting with each new patient under each label."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from reticent.arrays import Bools, Floats, Matrix, rounded
from reticent.classifiers import Refitter
from reticent.errors import StudyError
from reticent.model.rules import Rule
from reticent.study.schema import Study, classifier_settings
from reticent.uncertainty import METHODS, Calibrator, Scores
from reticent.uncertainty.conformal import Conformal, p_value
from reticent.uncertainty.venn_abers import VennAbers, venn_abers_bound

MAX_TRANSDUCTIVE_ROWS = 2_000

Refits = dict[type[Calibrator], Floats]
"""One classifier's evidence (n, 2), by the calibrator that it stands in for."""

REFITTED: dict[type[Calibrator], Callable[[Scores, Bools, Floats | None, bool], float]] = {
    Conformal: lambda scores, labels, weights, mondrian: p_value(
        scores, labels, weights, mondrian=mondrian
    ),
    VennAbers: lambda scores, labels, weights, _: venn_abers_bound(scores, labels, weights),
}


def check_rows(rows: int, study: Study) -> None:
    if study.framework == "transductive" and rows > MAX_TRANSDUCTIVE_ROWS:
        raise StudyError(
            f"The transductive framework refits for every patient, so it takes at most "
            f"{MAX_TRANSDUCTIVE_ROWS:,} rows, and this cohort has {rows:,}. Use cross."
        )


@dataclass(frozen=True)
class TrainingRows:
    rows: Matrix
    """Encoded. These are patients' data."""
    labels: Bools


@dataclass(frozen=True)
class Transduction:
    training: TrainingRows
    study: Study
    wanted: dict[str, tuple[type[Calibrator], ...]]
    """The classifiers to refit, and the evidence that the rule needs of each."""
    weights: Floats | None = None
    """The training rows' effective censoring weights, if any were censored."""

    @classmethod
    def of(
        cls, rows: Floats, labels: Bools, study: Study, rule: Rule, weights: Floats | None = None
    ) -> Self | None:
        """Return None unless the framework is transductive and some pair can be."""
        uses = {(pair.classifier, METHODS[pair.method].calibrator) for pair in rule.pairs}
        kinds = {n: tuple(k for k in REFITTED if (n, k) in uses) for n in rule.classifiers}
        wanted = {name: needed for name, needed in kinds.items() if needed}
        if study.framework != "transductive" or not wanted:
            return None
        return cls(TrainingRows(rows, labels), study, wanted, weights)

    def __reduce__(self) -> tuple[type[Self], tuple[object, ...]]:
        """Go to another process without the refitters, which are large and quick to rebuild."""
        return type(self), (self.training, self.study, self.wanted, self.weights)

    def refit(self, rows: Floats) -> dict[str, Refits]:
        found = {
            n: {k: np.empty((len(rows), 2)) for k in kinds} for n, kinds in self.wanted.items()
        }
        tried = [np.append(self.training.labels, label) for label in (False, True)]
        weights = None if self.weights is None else np.append(self.weights, 1.0)
        for name, evidence in found.items():
            for patient, row in enumerate(rows):
                for label, raw in enumerate(self._refitters[name](row)):
                    scores = replace(raw, values=rounded(raw.values))
                    for kind, values in evidence.items():
                        values[patient, label] = REFITTED[kind](
                            scores, tried[label], weights, self.study.mondrian
                        )
        return found

    def extremes(self) -> dict[str, Refits]:
        """The evidence for the surest negative and the surest positive that could exist."""
        negatives, positives = np.bincount(self.training.labels, self.weights) + 1
        peers = (negatives, positives) if self.study.mondrian else (negatives + positives - 1,) * 2
        best: Refits = {
            Conformal: np.array([[1, 1 / peers[1]], [1 / peers[0], 1]]),
            VennAbers: np.array([[0, 1 / negatives], [1 - 1 / positives, 1]]),
        }
        return dict.fromkeys(self.wanted, best)

    @cached_property
    def _refitters(self) -> dict[str, Refitter]:
        rows, labels = self.training.rows, self.training.labels
        return {
            name: classifier_settings(self.study, name).refitter(rows, labels, self.study.seed)
            for name in self.wanted
        }
