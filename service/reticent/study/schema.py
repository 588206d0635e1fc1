"""The study: a cohort's outcome, its features, and the settings to train with.

Here are the checks and the questions that span several groups of keys.
"""

from collections import Counter
from collections.abc import Mapping
from typing import Any, Self

from pydantic import ValidationError, model_validator

from reticent.classifiers import CLASSIFIERS, Classifier
from reticent.errors import StudyError, quoted
from reticent.study.durations import Refresh
from reticent.study.fhir import FhirMapping
from reticent.study.keys import (
    AboutKeys,
    ColumnKeys,
    ModelKeys,
    OutcomeKeys,
    RedcapKeys,
    TableKeys,
    ThresholdKeys,
    column_and_code,
    explain,
)
from reticent.text import fold


# The last group's keys are stored first.
class Study(ThresholdKeys, ModelKeys, ColumnKeys, OutcomeKeys, RedcapKeys, TableKeys, AboutKeys):
    """Everything that training needs besides the patients. See docs/reference/study.md."""

    refresh: Refresh = Refresh()
    fhir: FhirMapping | None = None

    @model_validator(mode="after")
    def _one_role_per_column(self) -> Self:
        roles = [self.target, self.follow_up, self.id, *dict.fromkeys(self.drop), *self.features]
        for name, uses in Counter(fold(name) for name in roles if name).items():
            if uses > 1:
                outcome = "target, follow_up" if self.follow_up else "target"
                raise ValueError(
                    f"column {quoted(name)} is named more than once among {outcome}, id, drop and "
                    "features"
                )
        return self

    @model_validator(mode="after")
    def _visits_fit_the_table(self) -> Self:
        if self.visits and self.baseline_event:
            raise ValueError("[visits] chooses the baseline, so leave out baseline_event")
        if self.visits and self.visits.time and not self.id:
            raise ValueError("[visits] needs id, the column that names the patient")
        return self

    @model_validator(mode="after")
    def _risk_has_a_window(self) -> Self:
        if self.fhir and self.fhir.diagnosis == bool(self.years_ahead):
            raise ValueError(
                "[fhir] needs either the study's horizon, or diagnosis = true for an outcome in "
                "the present: FHIR reads a risk without a time window as lifelong"
            )
        return self

    def names_as_feature(self, column: str) -> bool:
        return fold(column) in map(fold, (*self.features, *self.keep, *self.own_features))

    @property
    def named_columns(self) -> list[str]:
        """Every column that the study mentions, once."""
        timing = [self.visits.time, *self.visits.outcome_columns] if self.visits else []
        coded = [name for name, _ in map(column_and_code, self.missing)]
        chosen = (self.features, self.drop, self.keep, self.categorical)
        lists = (*chosen, self.include, self.subgroups, coded)
        timing += [self.follow_up, self.start, self.refresh.time, *self.own_features]
        names = [self.target, self.id, *timing, *(name for names in lists for name in names)]
        return list({fold(name): name for name in names if name}.values())


def classifier_settings(study: Study, name: str) -> Classifier:
    """Return a classifier with the study's overrides applied."""
    return CLASSIFIERS[name].model_validate(study.classifiers.get(name, {}))


def make_study(settings: Mapping[str, Any], source: str = "The study") -> Study:
    try:
        return Study.model_validate(settings)
    except ValidationError as error:
        raise StudyError(f"{source} is not valid. {explain(error)}.") from None
