"""What a model predicts: the states that a patient can be in at a horizon.

``base`` has the interface, and the plain case of classes that are known for everyone. ``follow_up``
has the kinds in which a patient may be lost before the horizon, and ``censoring`` their weights.
``classes`` has the kind with more than two, and ``onsets`` dates an event between two visits.
"""

import numpy as np

from reticent.metrics.survival import FollowUp
from reticent.outcomes.base import Outcome
from reticent.outcomes.classes import SeveralClasses
from reticent.outcomes.follow_up import (
    DropCensored,
    OnsetBetweenVisits,
    ReportedClasses,
    TimeToEvent,
)
from reticent.study.schema import Study

__all__ = [
    "Outcome",
    "keeping_censored",
    "outcome_of",
    "reported_outcome",
    "with_labels_of",
    "with_usual_gap",
]


def outcome_of(study: Study, classes: tuple[str, ...]) -> Outcome:
    """Return the outcome that a study describes, with the classes that its table has."""
    if visits := study.visits:
        if visits.spreads_onsets:
            return OnsetBetweenVisits(classes, study.horizons, None, visits.competing, visits.gap)
        kind = DropCensored if visits.censoring == "drop" else TimeToEvent
        return kind(classes, study.horizons, competing=visits.competing)
    if study.follow_up:
        return TimeToEvent(classes, study.horizons, study.target, study.competing)
    merged = tuple(study.merge.items())
    if len(classes) > 2:
        ordered = bool(study.order)
        return SeveralClasses(classes, study.horizons, study.target, ordered=ordered, merged=merged)
    return Outcome(classes, study.horizons, study.target, merged=merged)


def reported_outcome(study: Study, classes: tuple[str, ...]) -> Outcome:
    """The same for patients in the records, of whom any may be lost before a horizon."""
    outcome = outcome_of(study, classes)
    if outcome.horizons and outcome.positive_class and not outcome.dates_events:
        return ReportedClasses(classes, outcome.horizons, outcome.column, merged=outcome.merged)
    return outcome


def with_usual_gap(study: Study, follow_up: FollowUp) -> Study:
    """The same study, which states how long the intervals of these onsets usually are."""
    visits, onsets = study.visits, follow_up.onsets
    if visits is None or visits.gap or onsets is None or not onsets.is_open.any():
        return study
    gap = float(f"{np.median((onsets.latest - onsets.earliest)[onsets.is_open]):.3g}")
    return study.model_copy(update={"visits": visits.model_copy(update={"gap": gap})})


def with_labels_of(study: Study, outcome: Outcome) -> Study:
    """The same study, which states every label that a cohort's table had for its classes."""
    if not outcome.merged:
        return study
    order = outcome.classes if study.order else ()
    positive = outcome.positive_class if study.positive else None
    changes = {"merge": dict(outcome.merged), "order": order, "positive": positive}
    return study.model_copy(update=changes)


def keeping_censored(study: Study) -> Study:
    """The same study, in which every patient counts whatever training did."""
    if study.visits is None:
        return study
    visits = study.visits.model_copy(update={"censoring": "weight"})
    return study.model_copy(update={"visits": visits})
