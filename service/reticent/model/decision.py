"""The last stage of a prediction: from a ballot and thresholds to an answer or a reason.

The service, the command line and every validation figure go through ``decide``.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from reticent.arrays import Bools, Floats, Ints, settled
from reticent.model.predictor import Blended, RawPredictions
from reticent.model.rules import Rule
from reticent.schemas.predictions import Reason
from reticent.schemas.thresholds import Thresholds
from reticent.uncertainty import Votes

REASONS: tuple[Reason | None, ...] = (
    None,
    "below_threshold",
    "conflict",
    "missing_data",
    "atypical_patient",
)
ANSWERED, BELOW_THRESHOLD, CONFLICT, MISSING_DATA, ATYPICAL_PATIENT = range(len(REASONS))


@dataclass(frozen=True)
class Decisions:
    """The result for n patients. Class, estimate and source count only where ``answered``."""

    reason: Ints
    """A position in ``REASONS``."""
    positive: Bools
    estimate: Floats
    source: Ints
    """A position in the rule's pairs."""
    risk: Floats
    """(n, 3) The risk, and the low and the high end of its range; NaN where there is none."""

    @property
    def answered(self) -> Bools:
        return np.equal(self.reason, ANSWERED)


def decide(raw: RawPredictions, rule: Rule, threshold: float | Thresholds) -> Decisions:
    """Answer whoever reaches the threshold of their class, unless a guard objects."""
    thresholds = Thresholds.of(threshold)
    # A certificate's cut-offs apply to the highest estimate, whatever that is.
    own = Thresholds.of(0.0) if rule.certificate else thresholds
    calls = _by_risk(raw.blended, own) if raw.blended else _by_votes(raw, rule, own)
    estimate = calls.estimate
    if rule.certificate:
        estimate = rule.certificate.met(calls.positive, estimate)
    reached = estimate >= thresholds.for_answers(calls.positive)
    reason = np.where(reached, ANSWERED, BELOW_THRESHOLD)
    if calls.disputed is not None:
        reason[reached & calls.disputed] = CONFLICT
    reason[raw.atypical] = ATYPICAL_PATIENT
    reason[raw.lacks_data] = MISSING_DATA
    risk = np.where((raw.atypical | raw.lacks_data)[:, None], np.nan, calls.risk)
    return Decisions(reason, calls.positive, estimate, calls.source, risk)


class _Calls(NamedTuple):
    """Each patient's class and estimate, before the certificate and the guards."""

    positive: Bools
    estimate: Floats
    source: Ints
    risk: Floats
    disputed: Bools | None = None


def _by_risk(blended: Blended, thresholds: Thresholds) -> _Calls:
    """The estimate is the chance that the answer is right, so the two cannot disagree."""
    risk = blended.risk[:, 0]
    other, positive = settled(1 - risk), risk >= 0.5
    if thresholds.common is None:  # a risk exactly on a shared cut-off is ruled in, not out
        positive = (risk >= thresholds.positive) | (positive & (other < thresholds.negative))
    source = np.where(positive, blended.sources[:, 1], blended.sources[:, 0])
    return _Calls(positive, np.where(positive, risk, other), source, blended.risk)


def _by_votes(raw: RawPredictions, rule: Rule, thresholds: Thresholds) -> _Calls:
    """The aggregator of Pereira 2020 (section 2.2): the highest estimate that counts, or -1."""
    votes = [raw.votes[pair] for pair in rule.pairs]
    reached = np.array([vote.reaches(thresholds.for_answers(vote.positive)) for vote in votes])
    classes = np.array([vote.positive for vote in votes])
    estimates = np.where(reached, [vote.estimate for vote in votes], -1.0)
    source = estimates.argmax(axis=0)  # the first of equals, and the pairs are in tie order
    patients = np.arange(len(source))
    positive, disputed = classes[source, patients], None
    risk = _mean_risk([raw.votes[pair] for pair in rule.risk_pairs], len(source))
    if rule.abstains_on_conflict:
        disputed = np.where(positive, risk[:, 0] < 0.5, risk[:, 0] > 0.5)
        if not rule.certificate:  # whose answers must not depend on the threshold in other ways
            disputed |= (reached & (classes != positive)).any(axis=0)
    return _Calls(positive, estimates[source, patients], source, risk, disputed)


def _mean_risk(votes: Sequence[Votes], patients: int) -> Floats:
    """The mean probability, between the lowest p0 and the highest p1, or else probability."""
    risk = np.full((patients, 3), np.nan)
    if votes:
        chances = np.array([vote.probability for vote in votes])
        bounded = votes[0].bounds is not None
        bounds = np.array([vote.bounds for vote in votes]) if bounded else chances[:, :, None]
        # Summed pair by pair: numpy's mean would add in another order for a batch of one.
        risk[:, 0] = settled(sum(chances[1:], chances[0]) / len(votes))
        risk[:, 1] = bounds[:, :, 0].min(axis=0)
        risk[:, 2] = bounds[:, :, -1].max(axis=0)
    return risk
