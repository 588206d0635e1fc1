"""Decision policies: how a risk or votes become a class and an estimate, and what is proved."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Literal, NamedTuple, Self

import numpy as np

from reticent.arrays import Bools, Floats, Ints, Labels, rounded
from reticent.model import sets
from reticent.model.predictor import Pair, Predictor, RawPredictions
from reticent.schemas.predictions import Guarantee
from reticent.schemas.thresholds import Thresholds
from reticent.uncertainty import Votes
from reticent.uncertainty.certification import LEVEL
from reticent.uncertainty.conformal import region
from reticent.wording.numbers import span_of

Estimate = Literal["chance", "vote", "distance", "certified"]
Evidence = Literal["risk", "votes"]
Gaps = Literal["averaged", "typical"]

CONFIDENCE = 1 - 2 * LEVEL
_VOID = (
    "Nothing is guaranteed: the proof left out patients whose follow-up ended early, which makes "
    "answers look more often right than they are. Train the model again."
)


class Calls(NamedTuple):
    """Each patient's class and estimate, before the thresholds and the guards."""

    called: Labels
    estimate: Floats
    source: Ints
    risk: Floats
    disputed: Bools | None = None
    possible: Bools | None = None
    """(n, K) Only from a policy with ``sets``."""
    runner_up: Ints | None = None
    """What else is possible, if the one class that is left is withheld."""


@dataclass(frozen=True)
class Certificate:
    """The least estimate at which answers are proved to keep each threshold."""

    patients: int = 0
    """How many were set aside for the proof."""
    thresholds: tuple[float, ...] = ()
    cutoffs: tuple[tuple[float, ...], tuple[float, ...]] = ((), ())
    """For the negative and the positive class. Each rises, and ends where the proof does."""
    first_visits: bool = False
    """Whether the patients had several visits, of which the proof took the first."""

    def highest(self, label: int) -> float | None:
        """Return the highest threshold certified for a class."""
        return self.thresholds[len(self.cutoffs[label]) - 1] if self.cutoffs[label] else None

    def covers(self, label: int, threshold: float) -> bool:
        highest = self.highest(label)
        return highest is not None and threshold <= highest

    def met(self, positive: Bools, estimates: Floats) -> Floats:
        """Return the highest certified threshold that each patient meets, or -1."""
        negatives, positives = (np.searchsorted(c, estimates, side="right") for c in self.cutoffs)
        return np.array([-1.0, *self.thresholds])[np.where(positive, positives, negatives)]


@dataclass(frozen=True, kw_only=True)
class Policy(ABC):
    """A way to decide. Its fields declare what it offers, so that nobody asks which one it is."""

    estimate: Estimate
    """An answer's chance of being right, the surest vote, Luo's distance, or a proved level."""
    decides_by: Evidence
    """A blend's one risk with its 90% range, or pairs that may disagree. It names the predictor."""
    gaps: Gaps
    """Whether the risk allows for a missing value, or takes it as typical."""
    cutoffs: bool = False
    """Whether thresholds are cut-offs on the risk."""
    sets: bool = False
    """Whether it gives every class's chance and those still possible, in place of a risk."""
    next_tests: bool = False
    proof: bool = False
    withholds: bool = False
    """Whether a class is withheld at the thresholds that validation refuted."""
    abstains_on_conflict: bool = False
    risk_methods: tuple[tuple[str, ...], ...] = (("venn_abers",), ("platt", "isotonic"))
    """Among votes, the first of these groups that has pairs gives the risk."""
    certificate: Certificate | None = None
    """The ``proof`` itself, which is saved with the rule."""

    @abstractmethod
    def call(self, raw: RawPredictions, pairs: Sequence[Pair], thresholds: Thresholds) -> Calls:
        """A patient's call must not depend on the other patients."""

    def for_several(self, sensitivity: float | None, *, ordered: bool) -> "Policy | None":
        """Return the policy that takes its place with more than two classes, if there is one."""
        return None

    def within_groups(
        self, calls: Calls, raw: RawPredictions, levels: Floats
    ) -> tuple[Calls, Bools]:
        """Apply the levels (n, K) of the patients' groups, and say whose calls may still stand."""
        own = np.take_along_axis(levels, calls.called.astype(np.intp)[:, None], axis=1)
        return calls, calls.estimate >= own[:, 0]

    def surest(self, raw: RawPredictions, pairs: Sequence[Pair]) -> Calls:
        """Return the calls that a proof ranks, which no threshold has shaped."""
        return self.call(raw, pairs, Thresholds.of(0.0))

    def reaches(self, votes: Votes, levels: Floats | float) -> Bools:
        """Whether one pair's votes would be sure enough by themselves."""
        return votes.reaches(levels)

    def highest_estimate(self, predictor: Predictor) -> float:
        return predictor.highest_estimate()

    def guarantee(
        self, levels: dict[str, float], names: dict[str, str], years: float | None, *, void: bool
    ) -> Guarantee | None:
        """State what is proved of answers at these thresholds, by class, if anything is."""
        return None

    def risk_pairs(self, pairs: Sequence[Pair]) -> tuple[Pair, ...]:
        groups = (tuple(p for p in pairs if p.method in group) for group in self.risk_methods)
        return next(filter(None, groups), ())

    @property
    def unproved(self) -> "Policy":
        """The same way to decide, without a proof."""
        return self

    @property
    def set_aside(self) -> int:
        """How many patients were kept out of every fit, for the proof."""
        return self.certificate.patients if self.certificate else 0


@dataclass(frozen=True, kw_only=True)
class ByRisk(Policy):
    """The estimate is the chance that the answer is right, so the two cannot disagree."""

    estimate: Estimate = "chance"
    decides_by: Evidence = "risk"
    gaps: Gaps = "averaged"
    cutoffs: bool = True
    next_tests: bool = True
    withholds: bool = True

    def call(self, raw: RawPredictions, pairs: Sequence[Pair], thresholds: Thresholds) -> Calls:
        assert raw.blended is not None
        blended, (other, risk) = raw.blended, raw.blended.chances.T
        positive = risk >= other
        if thresholds.common is None:  # a risk exactly on a shared cut-off is ruled in, not out
            positive = (risk >= thresholds.positive) | (positive & (other < thresholds.negative))
        called = np.arange(len(risk)), positive.astype(np.intp)
        return Calls(positive, blended.chances[called], blended.sources[called], blended.risk)

    def for_several(self, sensitivity: float | None, *, ordered: bool) -> "ByChances":
        return ByChances(sensitivity=sensitivity, ordered=ordered)


@dataclass(frozen=True, kw_only=True)
class ByChances(ByRisk):
    """The likeliest of several classes is the answer, if no other is still possible."""

    cutoffs: bool = False
    sets: bool = True
    sensitivity: float | None
    """The share of its own patients for whom each class must stay possible."""
    ordered: bool

    def call(self, raw: RawPredictions, pairs: Sequence[Pair], thresholds: Thresholds) -> Calls:
        assert raw.blended is not None
        blended, chances = raw.blended, raw.blended.chances
        called = np.arange(len(chances)), chances.argmax(axis=1)
        choose = sets.shortest_run if self.ordered else sets.fewest
        possible = choose(chances, np.take(thresholds, called[1]))
        if self.sensitivity:
            assert blended.p_values is not None
            possible |= region(blended.p_values, self.sensitivity)
        if self.ordered:
            possible = sets.without_holes(possible)
        rival = sets.runners_up(chances, ordered=self.ordered)
        answer = called[1], chances[called], blended.sources[called], blended.risk
        return Calls(*answer, possible=possible, runner_up=rival)

    def within_groups(
        self, calls: Calls, raw: RawPredictions, levels: Floats
    ) -> tuple[Calls, Bools]:
        assert raw.blended is not None
        assert calls.possible is not None
        possible = calls.possible | (rounded(1 - raw.blended.chances) < levels)
        if self.ordered:
            possible = sets.without_holes(possible)
        return calls._replace(possible=possible), possible.sum(axis=1) == 1


@dataclass(frozen=True, kw_only=True)
class ByVotes(Policy):
    """The aggregator of Pereira 2020 (section 2.2): the highest estimate that counts, or -1."""

    estimate: Estimate = "vote"
    decides_by: Evidence = "votes"
    gaps: Gaps = "typical"

    def call(self, raw: RawPredictions, pairs: Sequence[Pair], thresholds: Thresholds) -> Calls:
        votes = [raw.votes[pair] for pair in pairs]
        stacked = Votes.stacked(votes)
        classes = stacked.positive
        reached = stacked.reaches(thresholds.for_answers(classes))
        estimates = np.where(reached, stacked.estimate, -1.0)
        source = estimates.argmax(axis=0)  # the first of equals, and the pairs are in tie order
        patients = np.arange(len(source))
        positive, risk, disputed = classes[source, patients], raw.risk(self.risk_pairs(pairs)), None
        if self.abstains_on_conflict:
            disputed = _opposes(risk, positive) | (reached & (classes != positive)).any(axis=0)
        return Calls(positive, estimates[source, patients], source, risk, disputed)

    def surest(self, raw: RawPredictions, pairs: Sequence[Pair]) -> Calls:
        """Only the risk can dispute these: which other votes count depends on a threshold."""
        calls = super().surest(raw, pairs)
        if self.abstains_on_conflict:
            return calls._replace(disputed=_opposes(calls.risk, calls.called))
        return calls


def _opposes(risk: Floats, positive: Bools) -> Bools:
    return np.where(positive, risk[:, 0] < 0.5, risk[:, 0] > 0.5)


@dataclass(frozen=True, kw_only=True)
class Certified(Policy):
    """A certificate's cut-offs apply to another policy's estimate, whatever the thresholds are."""

    base: Policy
    certificate: Certificate

    @classmethod
    def of(cls, base: Policy, certificate: Certificate) -> Self:
        shared = {field.name: getattr(base, field.name) for field in fields(Policy)}
        shared.update(estimate="certified", proof=True, cutoffs=False, withholds=False)
        shared.update(base=base, certificate=certificate)
        return cls(**shared)

    def call(self, raw: RawPredictions, pairs: Sequence[Pair], thresholds: Thresholds) -> Calls:
        calls = self.base.surest(raw, pairs)
        return calls._replace(estimate=self.certificate.met(calls.called, calls.estimate))

    def reaches(self, votes: Votes, levels: Floats | float) -> Bools:
        return self.certificate.met(votes.positive, votes.estimate) >= levels

    def highest_estimate(self, predictor: Predictor) -> float:
        return max(self.certificate.highest(label) or 0.0 for label in (0, 1))

    def guarantee(
        self, levels: dict[str, float], names: dict[str, str], years: float | None, *, void: bool
    ) -> Guarantee:
        if void:  # which training refuses, but an earlier release's model may be
            return Guarantee(0.0, [], self.set_aside, _VOID)
        covered = [n for label, n in enumerate(levels) if self.certificate.covers(label, levels[n])]
        called = [names[label] for label in covered]
        sentences = [_promise([levels[n] for n in covered], called, years)] if covered else []
        if covered and self.certificate.first_visits:
            sentences.append("It was proved at first visits, and not for later ones.")
        sentences += [
            f"No {names[name]} answer is certified at {level:g}, so none is given."
            for name, level in levels.items()
            if name not in covered
        ]
        return Guarantee(CONFIDENCE, covered, self.set_aside, " ".join(sentences))

    @property
    def unproved(self) -> Policy:
        return self.base


def _promise(levels: Sequence[float], classes: Sequence[str], years: float | None) -> str:
    shares = [f"{100 * level:g}%" for level in levels]
    if len(set(shares)) > 1:
        promise = f"these thresholds are right at least {' and '.join(shares)}"
    elif len(classes) > 1:
        promise = f"this threshold are each right at least {shares[0]}"
    else:
        promise = f"this threshold are right at least {shares[0]}"
    when = f" about the next {span_of(years)}" if years else ""
    return (
        f"With {CONFIDENCE:.0%} confidence, answers of {' and of '.join(classes)} at {promise} "
        f"of the time{when}, for patients drawn like the cohort's. That holds over such "
        "answers, not for any one patient."
    )
