"""What a model knows besides its arrays. This is the schema of a saved model's model.json."""

from typing import Any

from pydantic import BaseModel, ConfigDict

from reticent.cohort.features import Column
from reticent.cohort.flow import Step
from reticent.cohort.notices import Notice
from reticent.cohort.study import Study
from reticent.model.rules import Rule
from reticent.model.validation import Figures, figures_at


class Reference(BaseModel):
    """A made-up patient and what the model made of them when it was trained."""

    features: dict[str, float | int | str | None]
    predicted_class: str
    reason: str | None
    numbers: dict[str, float]
    """Each classifier's score, and each pair's estimate signed by its class."""


class Lineage(BaseModel):
    """How a refresh made this version from another."""

    parent: str
    basis: str
    """A digest of the rows and settings that it had to work with."""
    check: str
    """What the check found, in words."""


class Facts(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    study: Study
    columns: tuple[Column, ...]
    other_columns: tuple[str, ...]
    unused: tuple[str, ...]
    """Features that selection left out. They are accepted, and need not be sent."""
    classes: tuple[str, str]
    flow: tuple[Step, ...]
    patients: int
    rows: dict[str, int]
    """By class."""
    rule: Rule
    classifiers: dict[str, dict[str, Any]]
    """The settings that each was fitted with, tuned ones included."""
    threshold: float
    highest_estimate: float
    validation: tuple[Figures, ...]
    notices: tuple[Notice, ...] = ()
    references: tuple[Reference, ...] = ()
    libraries: dict[str, str]
    fitted_on: str = ""
    """The keys of the cohort's patients, packed."""
    lineage: Lineage | None = None

    @property
    def headline(self) -> list[Figures]:
        """The validation figures at the rule's usual thresholds and the model's own."""
        thresholds = sorted({*self.rule.usual_thresholds, self.threshold})
        return [figures_at(self.validation, threshold) for threshold in thresholds]
