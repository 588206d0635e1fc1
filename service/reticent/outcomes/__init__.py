"""What a model predicts: the states that a patient can be in at a horizon."""

from reticent.outcomes.base import Outcome
from reticent.study.schema import Study

__all__ = ["Outcome", "outcome_of"]


def outcome_of(study: Study, classes: tuple[str, str]) -> Outcome:
    """Return the outcome that a study describes, with the classes that its table has."""
    competing = study.visits.competing if study.visits else study.competing
    return Outcome(classes, study.horizons, study.target, competing)
