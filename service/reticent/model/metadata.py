"""What a model knows besides its arrays."""

from typing import Any

from pydantic import BaseModel, ConfigDict

from reticent.cohort.labelling.flow import Step
from reticent.model.rules import Rule
from reticent.outcomes import Outcome, outcome_of
from reticent.schemas.features import Column
from reticent.schemas.group_figures import GroupFigures
from reticent.schemas.groups import Grouping, Population
from reticent.schemas.history import HistoryUse
from reticent.schemas.models import Lineage, Recalibrated
from reticent.schemas.notices import Notice
from reticent.schemas.publication import Equation
from reticent.schemas.thresholds import Thresholds
from reticent.schemas.validation import AnswerCounts, Figures, Incidence, Sets, Zones, figures_at
from reticent.study.schema import Study
from reticent.wording.notices.patients import PatientWarning
from reticent.wording.notices.validation import withheld

Fields = dict[str, float | int | str | None]


class Reference(BaseModel):
    """A made-up patient and what the model made of them when it was trained."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, revalidate_instances="always")

    features: Fields
    predicted_class: str
    reason: str | None
    numbers: dict[str, float]
    """The predictor's intermediate results."""


class Metadata(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    study: Study
    columns: tuple[Column, ...]
    other_columns: tuple[str, ...]
    unused: tuple[str, ...]
    """Features that selection left out. They are accepted, and need not be sent."""
    classes: tuple[str, ...]
    flow: tuple[Step, ...]
    patients: int
    rows: dict[str, int]
    """By class, of those whose class is known."""
    rule: Rule
    classifiers: dict[str, dict[str, Any]]
    """The settings that each was fitted with, tuned ones included."""
    thresholds: Thresholds
    highest_estimate: float
    validation: tuple[Figures, ...]
    """At thresholds that both classes share, rising. No class is withheld in these."""
    validation_by_class: tuple[Figures, ...] = ()
    """At thresholds that differ. If the model's own do, they come first."""
    validation_without_history: tuple[Figures, ...] = ()
    """At both kinds of threshold, with every history withheld, if the model uses history."""
    zones: Zones | None = None
    """At the model's own thresholds."""
    sets: Sets | None = None
    """In their place, with several classes."""
    groups: tuple[GroupFigures, ...] = ()
    """At the model's own thresholds too."""
    sampled: bool = False
    """Whether all these figures are weighted to a population."""
    population: Population | None = None
    """Several classes have none."""
    groupings: tuple[Grouping, ...] = ()
    """The groups that its features tell, whether the study declared them or not."""
    notices: tuple[Notice, ...] = ()
    references: tuple[Reference, ...] = ()
    libraries: dict[str, str]
    fitted_on: str = ""
    """The keys of the cohort's patients, packed."""
    unopened: tuple[str, ...] = ()
    """More of those, still sealed since their secret is not here. Nobody can be found in them."""
    followed_until: float | None = None
    """The last day of their follow-up, in years, if it was trained on a table of dated visits."""
    lineage: Lineage | None = None
    incidence: Incidence | None = None
    """If it was trained with follow-up in which every patient counts."""
    equations: tuple[Equation, ...] = ()
    ranges: dict[str, tuple[float, float]] | None = None
    """Where 95% of each numeric feature's values lay. Format 1 has none."""
    recalibration: Recalibrated | None = None
    """If there was one, the validation and the zones are of its patients."""
    history: HistoryUse | None = None
    """At any horizon, since every answer gives the risks at them all."""
    others: tuple["Metadata", ...] = ()
    """The same for each of the study's further horizons."""

    @property
    def outcome(self) -> Outcome:
        return outcome_of(self.study, self.classes)

    @property
    def row_count(self) -> int:
        return sum(self.rows.values()) + (self.incidence.censored if self.incidence else 0)

    @property
    def fitted_patients(self) -> int:
        """How many the encoder learnt from, rounded down."""
        reserved = self.study.calibration_share if self.study.framework == "inductive" else 0.0
        return int((self.patients - self.rule.policy.set_aside) * (1 - reserved))

    @property
    def is_weighted(self) -> bool:
        """Whether its counts of outcomes are estimates."""
        return self.sampled or self.is_censored

    @property
    def is_censored(self) -> bool:
        if self.recalibration:  # whose figures are of the site's patients
            return any(notice.code == "censored" for notice in self.notices)
        return self.row_count > sum(self.rows.values())

    @property
    def is_shifted(self) -> bool:
        """Whether its risks were moved to a site's prevalence, without outcomes to check them."""
        return self.population is not None and self.population.basis == "site"

    @property
    def is_recalibrated(self) -> bool:
        return self.recalibration is not None or self.is_shifted

    @property
    def has_cutoffs(self) -> bool:
        """Whether a sensitivity or a specificity set cut-offs on its risk."""
        return self.rule.policy.cutoffs and any(self.study.targets)

    @property
    def overstates(self) -> Notice | None:
        """The warning that censored patients were left out, if any were."""
        return next((notice for notice in self.notices if notice.code == "lost_in_window"), None)

    @property
    def headline(self) -> list[Figures]:
        """The validation figures at the rule's usual thresholds and the model's own."""
        common = self.thresholds.common
        levels = sorted({*self.rule.usual_thresholds, *([] if common is None else [common])})
        figures = [figures_at(self.validation, level) for level in levels]
        return [*figures, self.validation_by_class[0]] if common is None else figures

    @property
    def withheld_from(self) -> dict[str, float]:
        """By class, the threshold from which it is never answered."""
        levels = zip(self.classes, self.rule.withheld_from, strict=True)
        return {name: level for name, level in levels if level is not None}

    def without_history(self) -> "Metadata":
        """The same, with the validation figures that hold for an unknown history."""
        if not (figures := self.validation_without_history):
            return self
        common = tuple(each for each in figures if each.threshold is not None)
        by_class = tuple(each for each in figures if each.threshold is None)
        return self.model_copy(update={"validation": common, "validation_by_class": by_class})

    def withholding(self, thresholds: Thresholds, label: int) -> PatientWarning | None:
        """Say why a class is not answered at these thresholds, if it is withheld."""
        if not self.rule.withholds(label, thresholds[label]):
            return None
        name = self.classes[label]
        lowest = self.withheld_from[name]
        known = (*self.validation_by_class, *self.validation, *self.validation_without_history)
        counts = (each.classes[name] for each in known if each.thresholds[name] == lowest)
        refuting = next(answers for answers in counts if answers.refutes(lowest))
        return withheld(name, refuting, lowest, weighted=self.is_weighted)

    def answers_at(self, thresholds: Thresholds, label: int) -> AnswerCounts:
        return self.figures_for(thresholds, label).classes[self.classes[label]]

    def figures_for(self, thresholds: Thresholds, label: int) -> Figures:
        """Return the figures at the nearest validated threshold of a class that is no higher."""
        name, level = self.classes[label], thresholds[label]
        if thresholds.common is not None:
            return figures_at(self.validation, level)
        # One threshold under a half answers the likelier class only; one of two need not.
        on_the_risk = self.rule.policy.cutoffs and level < 0.5
        known = [*self.validation_by_class, *([] if on_the_risk else self.validation)]
        lower = (figures for figures in known if figures.thresholds[name] <= level)
        return max(lower, key=lambda figures: figures.thresholds[name])
