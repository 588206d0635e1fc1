"""The schema of model.json in formats 2 and 3.

These names are stored in users' files. They are apart from the classes that use them, so that
those can be renamed; changing one here takes a new format number.
"""

from dataclasses import replace
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from reticent.cohort.labelling.flow import Step
from reticent.errors import ModelError, quoted
from reticent.model.metadata import Metadata, Reference
from reticent.model.policies import Certificate
from reticent.model.predictor import Pair
from reticent.model.rules import RULES, Rule
from reticent.schemas.features import Column
from reticent.schemas.models import Lineage, LocalFigures, Recalibrated
from reticent.schemas.notices import Notice
from reticent.schemas.publication import Comparison, Equation, Term
from reticent.schemas.thresholds import Thresholds
from reticent.schemas.validation import AnswerCounts, Figures, Incidence, Rate, Zone, Zones
from reticent.study.schema import Study


class _Stored(BaseModel):
    model_config = ConfigDict(extra="forbid", from_attributes=True, allow_inf_nan=False)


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


class _Step(_Stored):
    reason: str
    excluded: int
    rows: int
    patients: int


class _Certificate(_Stored):
    patients: int
    thresholds: tuple[float, ...]
    cutoffs: tuple[tuple[float, ...], tuple[float, ...]]


class _Rule(_Stored):
    name: str
    pairs: tuple[tuple[str, str], ...]
    abstains_on_conflict: bool
    blends: bool
    risk_methods: tuple[tuple[str, ...], ...]
    certificate: _Certificate | None
    withheld_from: tuple[float | None, float | None] = (None, None)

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
        rule = Rule(self.name, pairs, policy, withheld_from=self.withheld_from)
        return rule.certified(Certificate(**dict(self.certificate))) if self.certificate else rule


class _Tally(_Stored):
    answered: int
    correct: int
    share: float
    accuracy: float | None
    low: float | None
    high: float | None

    def build(self) -> AnswerCounts:
        return AnswerCounts(
            self.answered, self.correct, self.share, self.accuracy, self.low, self.high
        )


class _Figures(_Stored):
    thresholds: dict[str, float]
    overall: _Tally
    classes: dict[str, _Tally]
    unanswered: dict[str, int]

    def build(self) -> Figures:
        classes = {name: counts.build() for name, counts in self.classes.items()}
        common = Thresholds(*self.thresholds.values()).common
        return Figures(common, self.overall.build(), classes, self.unanswered, self.thresholds)


class _Rate(_Stored):
    count: int
    total: int
    value: float | None
    low: float | None
    high: float | None

    def build(self) -> Rate:
        return Rate(self.count, self.total, self.value, self.low, self.high)


class _Zone(_Stored):
    share: float
    events: _Rate

    def build(self) -> Zone:
        return Zone(self.share, self.events.build())


class _Zones(_Stored):
    rule_out: _Zone
    between: _Zone
    rule_in: _Zone
    sensitivity: _Rate
    specificity: _Rate

    def build(self) -> Zones:
        zones = self.rule_out.build(), self.between.build(), self.rule_in.build()
        return Zones(*zones, self.sensitivity.build(), self.specificity.build())


class _Notice(_Stored):
    code: str
    message: str
    column: str | None = None
    severity: Literal["error", "warning", "note"] = "warning"


class _Reference(_Stored):
    features: dict[str, float | int | str | None]
    predicted_class: str
    reason: str | None
    numbers: dict[str, float]


class _Lineage(_Stored):
    parent: str
    basis: str
    check: str


class _Incidence(_Stored):
    horizon: float
    event: float
    competing: float | None
    censored: int


class _Term(_Stored):
    feature: str
    category: str | None
    coefficient: float
    step: float
    odds_ratio: float
    low: float
    high: float
    typical: float | str
    unit: str | None


class _Comparison(_Stored):
    measure: Literal["auc", "brier"]
    equation: float
    model: float
    loss: float
    low: float
    high: float


class _Equation(_Stored):
    classifier: str
    positive_class: str
    horizon: float | None
    intercept: float
    terms: tuple[_Term, ...]
    comparisons: tuple[_Comparison, ...]

    def build(self) -> Equation:
        terms = tuple(Term(**dict(term)) for term in self.terms)
        comparisons = tuple(Comparison(**dict(each)) for each in self.comparisons)
        about = self.classifier, self.positive_class, self.horizon
        return Equation(*about, self.intercept, terms, comparisons)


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
    classes: tuple[str, str]
    flow: tuple[_Step, ...]
    patients: int
    rows: dict[str, int]
    rule: _Rule
    classifiers: dict[str, dict[str, Any]]
    thresholds: tuple[float, float]
    """Of the negative and of the positive class."""
    highest_estimate: float
    validation: tuple[_Figures, ...]
    validation_by_class: tuple[_Figures, ...]
    zones: _Zones | None
    notices: tuple[_Notice, ...]
    references: tuple[_Reference, ...]
    libraries: dict[str, str]
    fitted_on: str
    lineage: _Lineage | None
    incidence: _Incidence | None = None
    equations: tuple[_Equation, ...] = ()
    ranges: dict[str, tuple[float, float]] | None = None
    recalibration: _Recalibration | None = None
    others: tuple["Document", ...] = ()
    """One for each further horizon, in the study's order."""

    @classmethod
    def of(cls, metadata: Metadata) -> "Document":
        renamed = {
            "study": metadata.study.model_dump(mode="json"),
            "features": metadata.columns,
            "rule": _Rule.of(metadata.rule),
            "others": tuple(map(cls.of, metadata.others)),
        }
        same = {name: getattr(metadata, name) for name in cls.model_fields if name not in renamed}
        return cls.model_validate(same | renamed)

    def build(self) -> Metadata:
        study = Study.model_validate(self.study)
        return Metadata(
            study=study,
            columns=tuple(feature.build(study) for feature in self.features),
            other_columns=self.other_columns,
            unused=self.unused,
            classes=self.classes,
            flow=tuple(Step(s.reason, s.excluded, s.rows, s.patients) for s in self.flow),
            patients=self.patients,
            rows=self.rows,
            rule=self.rule.build(),
            classifiers=self.classifiers,
            thresholds=Thresholds(*self.thresholds),
            highest_estimate=self.highest_estimate,
            validation=tuple(figures.build() for figures in self.validation),
            validation_by_class=tuple(figures.build() for figures in self.validation_by_class),
            zones=self.zones.build() if self.zones else None,
            notices=tuple(Notice(**dict(notice)) for notice in self.notices),
            references=tuple(Reference(**dict(reference)) for reference in self.references),
            libraries=self.libraries,
            fitted_on=self.fitted_on,
            lineage=Lineage(**dict(self.lineage)) if self.lineage else None,
            incidence=Incidence(**dict(self.incidence)) if self.incidence else None,
            equations=tuple(equation.build() for equation in self.equations),
            ranges=self.ranges,
            recalibration=self.recalibration.build() if self.recalibration else None,
            others=tuple(other.build() for other in self.others),
        )
