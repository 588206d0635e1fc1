"""The last stage of a prediction: the aggregator of Pereira 2020 (section 2.2), with its guards.

The service, the command line and every validation figure go through ``decide``.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from reticent.arrays import Bools, Floats, Ints, settled
from reticent.model.calibration import Ballot
from reticent.model.rules import Rule
from reticent.uncertainty import Votes

Reason = Literal["below_threshold", "conflict", "missing_data", "atypical_patient"]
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
    """(n, 3) The mean probability, the lowest p0 and the highest p1; NaN where there is none."""

    @property
    def answered(self) -> Bools:
        return np.equal(self.reason, ANSWERED)


def decide(ballot: Ballot, rule: Rule, threshold: float) -> Decisions:
    """Give each patient the highest estimate that reaches the threshold, unless a guard objects."""
    votes = [ballot.votes[pair] for pair in rule.pairs]
    # A certificate's cut-offs apply to the highest estimate, whatever that is.
    reached = np.array([vote.reaches(0.0 if rule.certificate else threshold) for vote in votes])
    classes = np.array([vote.positive for vote in votes])
    estimates = np.where(reached, [vote.estimate for vote in votes], -1.0)
    source = estimates.argmax(axis=0)  # the first of equals, and the pairs are in tie order
    patients = np.arange(len(source))
    positive, any_reached = classes[source, patients], reached[source, patients]
    estimate, risk = estimates[source, patients], _risk(votes, len(source))
    if rule.certificate:
        estimate = rule.certificate.met(positive, estimate)
        any_reached = estimate >= threshold

    reason = np.where(any_reached, ANSWERED, BELOW_THRESHOLD)
    if rule.abstains_on_conflict:
        disputed = np.where(positive, risk[:, 0] < 0.5, risk[:, 0] > 0.5)
        if not rule.certificate:  # whose answers must not depend on the threshold in other ways
            disputed |= (reached & (classes != positive)).any(axis=0)
        reason[any_reached & disputed] = CONFLICT
    reason[ballot.atypical] = ATYPICAL_PATIENT
    reason[ballot.lacks_data] = MISSING_DATA
    risk[ballot.atypical | ballot.lacks_data] = np.nan
    return Decisions(reason, positive, estimate, source, risk)


def _risk(votes: Sequence[Votes], patients: int) -> Floats:
    risk = np.full((patients, 3), np.nan)
    bounded = [(v.probability, v.bounds) for v in votes if v.bounds is not None]
    if bounded:
        probabilities, bounds = (np.array(arrays) for arrays in zip(*bounded, strict=True))
        # Summed pair by pair: numpy's mean would add in another order for a batch of one.
        risk[:, 0] = settled(sum(probabilities[1:], probabilities[0]) / len(bounded))
        risk[:, 1] = bounds[:, :, 0].min(axis=0)
        risk[:, 2] = bounds[:, :, 1].max(axis=0)
    return risk
