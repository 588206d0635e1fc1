"""The policy that answers only at thresholds that were proved, and what it proves in words."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

from reticent.arrays import Bools, Floats
from reticent.model.policies import Calls, Certificate, Policy
from reticent.model.predictor import Pair, Predictor, RawPredictions
from reticent.schemas.predictions import Guarantee
from reticent.schemas.thresholds import Thresholds
from reticent.uncertainty import Votes
from reticent.uncertainty.certification import LEVEL
from reticent.wording.numbers import span_of

CONFIDENCE = 1 - 2 * LEVEL
_VOID = (
    "Nothing is guaranteed: the proof left out patients whose follow-up ended early, which makes "
    "answers look more often right than they are. Train the model again."
)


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
        return calls._replace(estimate=self.certificate.met(calls.positive, calls.estimate))

    def reaches(self, votes: Votes, levels: Floats | float) -> Bools:
        return self.certificate.met(votes.positive, votes.estimate) >= levels

    def highest_estimate(self, predictor: Predictor) -> float:
        return max(self.certificate.highest(label) or 0.0 for label in (0, 1))

    def guarantee(self, levels: dict[str, float], years: float | None, *, void: bool) -> Guarantee:
        if void:  # which training refuses, but an earlier release's model may be
            return Guarantee(0.0, [], self.set_aside, _VOID)
        covered = [n for label, n in enumerate(levels) if self.certificate.covers(label, levels[n])]
        sentences = [_promise([levels[n] for n in covered], covered, years)] if covered else []
        sentences += [
            f"No {name} answer is certified at {level:g}, so none is given."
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
