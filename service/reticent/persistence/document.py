"""The schema of model.json in formats 2 and 3.

These names are in users' files, as are those of the classes that are stored whole. Changing one
takes a new format number.
"""

from dataclasses import replace
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from reticent.cohort.labelling.flow import Step
from reticent.errors import ModelError, quoted
from reticent.model.groups import GroupCutoffs
from reticent.model.metadata import Metadata, Reference
from reticent.model.policies import Certificate
from reticent.model.predictor import Pair
from reticent.model.rules import RULES, Rule
from reticent.outcomes import outcome_of
from reticent.schemas.features import Column
from reticent.schemas.group_figures import GroupFigures
from reticent.schemas.groups import Grouping, Population
from reticent.schemas.history import HistoryUse
from reticent.schemas.models import Lineage, LocalFigures, Recalibrated
from reticent.schemas.notices import Notice
from reticent.schemas.publication import Equation
from reticent.schemas.thresholds import Thresholds
from reticent.schemas.validation import AnswerCounts, Figures, Incidence, Sets, Zones
from reticent.study.schema import Study


class _Stored(BaseModel):
    model_config = ConfigDict(
        extra="forbid", from_attributes=True, allow_inf_nan=False, revalidate_instances="always"
    )


class _Feature(_Stored):
    name: str
    type: Literal["numeric", "categorical"]
    min: float | None
    max: float | None
    categories: tuple[str, ...]
    unit: str | None
    description: str | None
    required: bool
    missing: tuple[str, ...]
    decimal: Literal[".", ","] | None
    bounds: Literal["limit"] | None = None
    recode: dict[str, str] = {}
    whole: bool | None = None
    declared: bool | None = None
    """Before format 3, only the study tells."""

    def build(self, study: Study) -> Column:
        listed = self.type == "numeric" or study.lists_categories(self.name)
        declared = listed or bool(study.dictionary) if self.declared is None else self.declared
        return Column.model_validate(dict(self) | {"declared": declared})


class _Rule(_Stored):
    name: str
    pairs: tuple[tuple[str, str], ...]
    abstains_on_conflict: bool
    blends: bool
    risk_methods: tuple[tuple[str, ...], ...]
    certificate: Certificate | None
    withheld_from: tuple[float | None, ...] = (None, None)
    groups: GroupCutoffs | None = None

    @classmethod
    def of(cls, rule: Rule) -> "_Rule":
        known = vars(rule) | vars(rule.policy) | {"blends": rule.policy.decides_by == "risk"}
        return cls.model_validate({name: known[name] for name in cls.model_fields})

    def build(self) -> Rule:
        if self.name in ("custom", "certified") and not self.blends:
            named = Rule.voting(self.name, self.pairs)
        elif self.name in RULES:
            named = RULES[self.name]
        else:
            raise ModelError(f"it needs the rule {quoted(self.name)}, which is not installed")
        policy = replace(
            named.policy.unproved,
            abstains_on_conflict=self.abstains_on_conflict,
            risk_methods=self.risk_methods,
        )
        pairs = tuple(Pair(*pair) for pair in self.pairs)
        rule = Rule(self.name, pairs, policy, withheld_from=self.withheld_from, groups=self.groups)
        return rule.certified(self.certificate) if self.certificate else rule


class _Figures(_Stored):
    thresholds: dict[str, float]
    overall: AnswerCounts
    classes: dict[str, AnswerCounts]
    unanswered: dict[str, int]

    def build(self) -> Figures:
        common = Thresholds(*self.thresholds.values()).common
        return Figures(common, self.overall, self.classes, self.unanswered, self.thresholds)


class _LocalFigures(_Stored):
    predicted: float | None
    observed: float | None
    slope: float | None
    brier: float | None
    auc: float | None
    answers: _Figures

    def build(self) -> LocalFigures:
        risks = self.predicted, self.observed, self.slope, self.brier, self.auc
        return LocalFigures(*risks, self.answers.build())


class _Recalibration(_Stored):
    patients: int
    before: _LocalFigures
    after: _LocalFigures

    def build(self) -> Recalibrated:
        return Recalibrated(self.patients, self.before.build(), self.after.build())


class Document(_Stored):
    study: dict[str, Any]
    """In the study file's own format, with every default spelt out."""
    features: tuple[_Feature, ...]
    other_columns: tuple[str, ...]
    unused: tuple[str, ...]
    classes: tuple[str, ...]
    flow: tuple[Step, ...]
    patients: int
    rows: dict[str, int]
    rule: _Rule
    classifiers: dict[str, dict[str, Any]]
    thresholds: tuple[float, ...]
    """In the order of the classes."""
    highest_estimate: float
    validation: tuple[_Figures, ...]
    validation_by_class: tuple[_Figures, ...]
    zones: Zones | None
    notices: tuple[Notice, ...]
    references: tuple[Reference, ...]
    libraries: dict[str, str]
    fitted_on: str
    """Sealed in the file, like the basis of the lineage."""
    lineage: Lineage | None
    incidence: Incidence | None = None
    equations: tuple[Equation, ...] = ()
    ranges: dict[str, tuple[float, float]] | None = None
    recalibration: _Recalibration | None = None
    sets: Sets | None = None
    history: HistoryUse | None = None
    validation_without_history: tuple[_Figures, ...] = ()
    groups: tuple[GroupFigures, ...] = ()
    sampled: bool = False
    population: Population | None = None
    groupings: tuple[Grouping, ...] = ()
    followed_until: float | None = None
    others: tuple["Document", ...] = ()
    """One for each further horizon, in the study's order."""

    @classmethod
    def of(cls, metadata: Metadata) -> "Document":
        renamed = {
            "study": metadata.study.model_dump(mode="json"),
            "features": metadata.columns,
            "rule": _Rule.of(metadata.rule),
            "fitted_on": " ".join([*metadata.unopened, *metadata.fitted_on.split()]),
            "others": tuple(map(cls.of, metadata.others)),
        }
        same = {name: getattr(metadata, name) for name in cls.model_fields if name not in renamed}
        return cls.model_validate(same | renamed)

    def build(self) -> Metadata:
        study = Study.model_validate(self.study)
        stored = dict(self)
        built = {
            "study": study,
            "columns": tuple(feature.build(study) for feature in stored.pop("features")),
            "rule": self.rule.build().for_outcome(outcome_of(study, self.classes), study),
            "validation": tuple(figures.build() for figures in self.validation),
            "validation_by_class": tuple(figures.build() for figures in self.validation_by_class),
            "validation_without_history": tuple(f.build() for f in self.validation_without_history),
            "recalibration": self.recalibration.build() if self.recalibration else None,
            "population": self.population or self._population_as_counted(),
            "others": tuple(other.build() for other in self.others),
        }
        return Metadata.model_validate(stored | built)

    def _population_as_counted(self) -> Population | None:
        """Before format 3, the risks were always for the cohort as it was."""
        if len(self.classes) > 2:
            return None
        if self.recalibration and self.recalibration.after.observed is not None:
            return Population(self.recalibration.after.observed, "cohort")
        if self.incidence:
            return Population(self.incidence.event, "cohort")
        negatives, positives = (self.rows[name] for name in self.classes)
        return Population(positives / (negatives + positives), "cohort", negatives == positives)
