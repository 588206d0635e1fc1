"""The last stage of a prediction: from raw predictions to an answer or a reason.

The service, the command line and every validation figure go through ``decide``.
"""

from dataclasses import dataclass

import numpy as np

from reticent.arrays import Bools, Floats, Ints
from reticent.model.predictor import RawPredictions
from reticent.model.rules import Rule
from reticent.schemas.predictions import Reason
from reticent.schemas.thresholds import Thresholds

REASONS: tuple[Reason | None, ...] = (
    None,
    "below_threshold",
    "conflict",
    "missing_data",
    "atypical_patient",
    "class_withheld",
)
ANSWERED, BELOW_THRESHOLD, CONFLICT, MISSING_DATA, ATYPICAL_PATIENT, CLASS_WITHHELD = range(6)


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
    calls = rule.policy.call(raw, rule.pairs, thresholds)
    reached = calls.estimate >= thresholds.for_answers(calls.positive)
    reason = np.where(reached, ANSWERED, BELOW_THRESHOLD)
    if calls.disputed is not None:
        reason[reached & calls.disputed] = CONFLICT
    for label, level in enumerate(thresholds):
        if rule.withholds(label, level):
            reason[reached & (calls.positive == label)] = CLASS_WITHHELD
    reason[raw.atypical] = ATYPICAL_PATIENT
    reason[raw.lacks_data] = MISSING_DATA
    risk = np.where((raw.atypical | raw.lacks_data)[:, None], np.nan, calls.risk)
    return Decisions(reason, calls.positive, calls.estimate, calls.source, risk)
