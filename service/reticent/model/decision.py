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
    called: Ints
    """A position in the outcome's classes."""
    estimate: Floats
    source: Ints
    """A position in the rule's pairs."""
    risk: Floats
    """(n, 3) The risk, and the low and the high end of its range; NaN where there is none."""
    chances: Floats | None = None
    """(n, K) Only with several classes, as is the next. NaN where a guard objects."""
    possible: Bools | None = None
    """(n, K) None is, where a guard objects."""

    @property
    def positive(self) -> Bools:
        if self.possible is not None:
            raise TypeError("Several classes have no positive one.")
        return np.equal(self.called, 1)

    @property
    def answered(self) -> Bools:
        return np.equal(self.reason, ANSWERED)


def decide(
    raw: RawPredictions, rule: Rule, threshold: float | Thresholds, values: Floats | None = None
) -> Decisions:
    """Answer whoever reaches the threshold of their class, unless a guard objects.

    The patients' ``values`` (n, d) say which groups they are in, if the rule has cut-offs by group.
    """
    thresholds = Thresholds.of(threshold, len(rule.withheld_from))
    calls = rule.policy.call(raw, rule.pairs, thresholds)
    called = calls.called.astype(np.intp)
    reached = calls.estimate >= thresholds.for_answers(called)
    if rule.groups:
        calls, clears = rule.policy.within_groups(
            calls, raw, rule.groups.levels(values, thresholds)
        )
        reached &= clears
    if calls.possible is not None:
        reached &= calls.possible.sum(axis=1) == 1
    reason = np.where(reached, ANSWERED, BELOW_THRESHOLD)
    if calls.disputed is not None:
        reason[reached & calls.disputed] = CONFLICT
    for label, level in enumerate(thresholds):
        if rule.withholds(label, level):
            reason[reached & (called == label)] = CLASS_WITHHELD
    reason[raw.atypical] = ATYPICAL_PATIENT
    reason[raw.lacks_data] = MISSING_DATA
    refused = (raw.atypical | raw.lacks_data)[:, None]
    answers = reason, called, calls.estimate, calls.source, np.where(refused, np.nan, calls.risk)
    if calls.possible is None or calls.runner_up is None or raw.blended is None:
        return Decisions(*answers)
    # One class that stood alone would be the very answer that is withheld.
    possible, withheld = calls.possible & ~refused, reason == CLASS_WITHHELD
    possible[withheld, calls.runner_up[withheld]] = True
    return Decisions(*answers, np.where(refused, np.nan, raw.blended.chances), possible)
