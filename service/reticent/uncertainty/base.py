"""What every uncertainty method takes and gives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self, runtime_checkable

import numpy as np

from reticent.arrays import Bools, Floats, Labels, rounded


@dataclass(frozen=True)
class Scores:
    """One classifier's output for n patients.

    ``values`` (n,) is the probability of the positive class, or an SVM's decision value. For an
    SVM only, ``norms`` (n,) is the length of the weight vector of the fit behind each value.
    """

    values: Floats
    norms: Floats | None = None

    @property
    def positive(self) -> Bools:
        """Whether the classifier itself favours the positive class."""
        return self.values > (0.5 if self.norms is None else 0.0)


@dataclass(frozen=True)
class Votes:
    """One pair's class and estimate for n patients, at whatever threshold. Higher is surer."""

    positive: Labels
    """Or the position of the class, if there are several."""
    estimate: Floats
    probability: Floats | None = None
    """(n,) The chance of the positive class, from methods that give one."""
    bounds: Floats | None = None
    """(n, 2) Venn-ABERS' p0 and p1."""
    p_values: Floats | None = None
    """(n, 2) Conformal p-values of the negative and the positive class."""
    floor: Floats | None = None
    """(n,) Where given, the pair is silent at thresholds of this or less."""

    @classmethod
    def stacked(cls, votes: Sequence["Votes"]) -> Self:
        """What ``reaches`` reads of several pairs' votes, with a first axis for the pair."""
        estimates, floors = np.array([vote.estimate for vote in votes]), None
        if any(vote.floor is not None for vote in votes):
            none = np.full(estimates.shape[1], -np.inf)
            floors = np.array([none if vote.floor is None else vote.floor for vote in votes])
        return cls(np.array([vote.positive for vote in votes]), estimates, floor=floors)

    @property
    def signed_estimate(self) -> Floats:
        """Ranks patients from the surest negative to the surest positive."""
        return np.where(self.positive, self.estimate, -self.estimate)

    def reaches(self, threshold: Floats | float) -> Bools:
        """Who gets an answer. An estimate equal to the threshold reaches it."""
        reached = self.estimate >= threshold
        return reached if self.floor is None else reached & (self.floor < threshold)

    def split(self, count: int) -> list["Votes"]:
        """Cut into so many parts of equal length."""
        size = len(self.estimate) // count
        columns: list[Any] = [
            [None] * count if column is None else column.reshape(count, size, *column.shape[1:])
            for column in vars(self).values()
        ]
        return list(map(Votes, *columns))


class Calibrator(Protocol):
    """What a method learns from held-out scores: a dataclass of arrays and numbers."""

    @classmethod
    def fit(
        cls, scores: Scores, labels: Bools, weights: Floats | None = None, *, mondrian: bool = False
    ) -> Self:
        """Learn from scores of patients that the classifier was not fitted on.

        ``weights`` are ``effective`` ones, so that a new patient counts as 1 beside them.
        """

    def apply(self, scores: Scores) -> Floats:
        """Turn new scores into the evidence that the method's vote is cast on."""


@runtime_checkable
class Shiftable(Calibrator, Protocol):
    """A calibrator of probabilities, which can learn from classes that were sampled unequally.

    Under the population's weights, 150 cases might count for 8, and a new one for 1 beside them.
    """

    @classmethod
    def fit_shifted(cls, scores: Scores, labels: Bools, weights: Floats, shift: float) -> Self:
        """Fit the classes as they were sampled, and add ``shift`` to the log-odds."""


def shifted(chances: Floats, log_odds: float) -> Floats:
    return np.asarray(chances / (chances + (1 - chances) * np.exp(-log_odds)))


@dataclass(frozen=True)
class Method:
    """A calibrator, which several methods may share, and a way to vote on its evidence."""

    calibrator: type[Calibrator]
    vote: Callable[[Floats, Bools], Votes]
    """From the evidence, and whether the classifier itself favours the positive class."""
    svm_only: bool = False

    def votes(self, evidence: Sequence[Floats], favoured: Sequence[Bools]) -> list[Votes]:
        """Vote for several classifiers at once, which for a few patients costs as much as one."""
        return self.vote(np.concatenate(evidence), np.concatenate(favoured)).split(len(evidence))


def vote_by_probability(probability: Floats, favoured: Bools) -> Votes:
    """Vote for the likelier class, with its probability as the estimate."""
    probability = rounded(probability)
    positive = np.where(probability == 0.5, favoured, probability > 0.5)
    return Votes(positive, rounded(np.maximum(probability, 1 - probability)), probability)
