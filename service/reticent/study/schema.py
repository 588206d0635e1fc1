"""The study: a cohort's outcome, its features, and the settings to train with."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    ValidationError,
    field_validator,
    model_validator,
)

from reticent.classifiers import CLASSIFIERS, Classifier
from reticent.classifiers.own import OWN_CLASSIFIERS
from reticent.errors import StudyError, listed, quoted
from reticent.schemas.features import Encoding, Feature, Text, Texts
from reticent.study.durations import ONE, SEVERAL, YEAR, Duration, Horizons, TimeUnit, seconds_in
from reticent.study.equation import PublishedEquation
from reticent.study.fhir import FhirMapping
from reticent.study.refresh import Refresh
from reticent.study.visits import Condition, DateFormat, Visits
from reticent.text import fold, fold_value

_Level = Annotated[float, Field(ge=0, le=1)]
_BY_CLASS = "(by class)"
_Threshold = Annotated[
    Annotated[_Level, Tag(ONE)] | Annotated[dict[Text, _Level], Tag(_BY_CLASS)],
    Discriminator(lambda value: _BY_CLASS if isinstance(value, Mapping) else ONE),
]


class Study(BaseModel):
    """Everything that training needs besides the patients. See docs/reference/study.md."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    description: str | None = None
    population: str | None = None
    intended_use: str | None = None
    simulated: bool = False

    data: Path | None = None
    sheet: Text | None = None
    encoding: Encoding | None = None
    decimal: Literal[".", ","] | None = None
    missing: Texts = ()
    bounds: Literal["limit"] | None = None
    dictionary: Path | None = None
    baseline_event: Text | None = None
    outcome_event: Text | None = None
    repeats: Literal["first", "last"] | None = None

    target: Text | None = None
    positive: Text | None = None
    follow_up: Text | None = None
    start: Text | None = None
    time_unit: TimeUnit | None = None
    date_format: DateFormat | None = None
    competing: Texts = ()
    id: Text | None = None
    drop: Texts = ()
    keep: Texts = ()
    categorical: Texts = ()
    features: dict[str, Feature] = {}
    include: dict[str, Condition] = {}
    visits: Visits | None = None
    subgroups: Texts = ()
    horizon: Horizons | None = None
    reporting_lag: Duration | None = None
    refresh: Refresh = Refresh()
    fhir: FhirMapping | None = None

    rule: str | tuple[str, ...] = "blend"
    framework: Literal["cross", "inductive", "transductive"] = "cross"
    mondrian: bool = False
    select_features: bool = False
    tune: bool = False
    threshold: _Threshold | None = None
    sensitivity: float | None = Field(default=None, gt=0, lt=1)
    specificity: float | None = Field(default=None, gt=0, lt=1)
    folds: int = Field(default=5, ge=4, le=10)
    calibration_share: float = Field(default=1 / 3, ge=0.2, le=0.5)
    certification_share: float = Field(default=0.5, ge=0.1, le=0.95)
    seed: int = Field(default=0, ge=0, lt=2**32)
    classifiers: dict[str, dict[str, Any]] = {}
    score: Text | None = None
    equation: PublishedEquation | None = None
    estimator: Any = Field(default=None, exclude=True)

    @field_validator("framework", "time_unit", "bounds", "repeats", mode="before")
    @classmethod
    def _in_any_case(cls, value: Any) -> Any:
        return fold(value) if isinstance(value, str) else value

    @field_validator("classifiers")
    @classmethod
    def _known_settings(cls, overrides: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
        for name, settings in overrides.items():
            if name not in CLASSIFIERS:
                raise ValueError(f"{quoted(name)} is not one of {listed(CLASSIFIERS)}")
            try:
                CLASSIFIERS[name].model_validate(settings)
            except ValidationError as error:
                known = listed(CLASSIFIERS[name].model_fields)
                raise ValueError(f"{name}.{explain(error)} (its settings: {known})") from None
        return overrides

    @field_validator("score", mode="before")
    @classmethod
    def _one_score(cls, score: Any) -> Any:
        if not isinstance(score, list | tuple):
            return score
        if len(score) != 1:
            raise ValueError("a model takes one score. Any other can be an ordinary feature")
        return score[0]

    @field_validator("estimator")
    @classmethod
    def _is_a_classifier(cls, estimator: Any) -> Any:
        scores = any(hasattr(estimator, name) for name in ("predict_proba", "decision_function"))
        if estimator is None or (
            scores and hasattr(estimator, "get_params") and not isinstance(estimator, type)
        ):
            return estimator
        raise ValueError(
            "expected a scikit-learn classifier with predict_proba or decision_function, such as "
            "RandomForestClassifier(), given from Python"
        )

    @model_validator(mode="after")
    def _one_role_per_column(self) -> Self:
        roles = [self.target, self.follow_up, self.id, *dict.fromkeys(self.drop), *self.features]
        for name, uses in Counter(fold(name) for name in roles if name).items():
            if uses > 1:
                raise ValueError(
                    f"column {quoted(name)} is named more than once among target, "
                    f"{'follow_up, ' * bool(self.follow_up)}id, drop and features"
                )
        if both := [name for name in self.drop if self.keeps(name)]:
            raise ValueError(f"column {quoted(both[0])} is both dropped and kept")
        return self

    @model_validator(mode="after")
    def _one_outcome(self) -> Self:
        if self.outcome_event and not self.baseline_event:
            raise ValueError("outcome_event needs baseline_event, the event of the features")
        if self.visits and self.baseline_event:
            raise ValueError("[visits] chooses the baseline, so leave out baseline_event")
        if self.visits and (self.target or self.positive):
            raise ValueError("[visits] makes the outcome, so leave out target and positive")
        if self.visits and self.visits.time and not self.id:
            raise ValueError("[visits] needs id, the column that names the patient")
        if self.visits and self.horizon not in (None, self.visits.window):
            raise ValueError("the window of [visits] is the horizon, so leave out horizon")
        return self

    @model_validator(mode="after")
    def _follow_up_is_whole(self) -> Self:
        keys = ("start", "time_unit", "date_format", "competing")
        if not self.follow_up and (stray := [key for key in keys if getattr(self, key)]):
            where = "belongs in [visits]" if self.visits else "needs follow_up, the column of times"
            raise ValueError(f"{stray[0]} {where}")
        if len(self.horizons) > 1 and not self.timed:
            raise ValueError("several horizons need follow_up, the column of times, or [visits]")
        if not self.follow_up:
            return self
        if self.visits:
            raise ValueError("[visits] makes the outcome, so leave out follow_up")
        if not (self.target and self.horizon):
            raise ValueError(
                "follow_up needs target, the column of statuses, and horizon, in years"
            )
        if (self.time_unit == "dates" or self.date_format) and not self.start:
            raise ValueError("dates need start, the column that says when follow-up began")
        if self.date_format and self.time_unit not in (None, "dates"):
            raise ValueError(f"date_format is for dates, and time_unit is {self.time_unit}")
        if self.start and fold(self.start) in (fold(self.follow_up), fold(self.target)):
            raise ValueError("start, follow_up and target must be different columns")
        if self.positive and fold_value(self.positive) in map(fold_value, self.competing):
            raise ValueError(f"{quoted(self.positive)} is both the event and a competing event")
        return self

    @model_validator(mode="after")
    def _risk_has_a_window(self) -> Self:
        if self.fhir and self.fhir.diagnosis == bool(self.years_ahead):
            raise ValueError(
                "[fhir] needs either the study's horizon, or diagnosis = true for an outcome in "
                "the present: FHIR reads a risk without a time window as lifelong"
            )
        return self

    @model_validator(mode="after")
    def _transductive_rule(self) -> Self:
        """The blend has no pair that refits, so asking for refits asks for a rule that has."""
        if self.framework == "transductive" and "rule" not in self.model_fields_set:
            self.__dict__["rule"] = "calibrated"
        return self

    def keeps(self, column: str) -> bool:
        """Whether the user has checked the column, and wants it used as it is."""
        return fold(column) in map(fold, self.keep)

    def names_as_feature(self, column: str) -> bool:
        return fold(column) in map(fold, (*self.features, *self.keep, *self.own_features))

    def lists_categories(self, column: str) -> bool:
        return any(own.categories and fold(n) == fold(column) for n, own in self.features.items())

    def missing_in(self, column: str) -> tuple[str, ...]:
        """The codes for every column, and those that are given as ``COLUMN=CODE`` for this one."""
        codes = map(_column_and_code, self.missing)
        return tuple(code for name, code in codes if not name or fold(name) == fold(column))

    @property
    def own_classifiers(self) -> list[str]:
        """The user's own models that it gives."""
        return [name for name in OWN_CLASSIFIERS if getattr(self, name) is not None]

    @property
    def own_features(self) -> list[str]:
        """The features that its score and its equation read."""
        terms = self.equation.coefficients if self.equation else ()
        return [*filter(None, [self.score]), *terms]

    @property
    def targets(self) -> tuple[float | None, float | None]:
        """What sets the threshold of the negative and of the positive class, if anything."""
        return self.sensitivity, self.specificity

    def without_targets(self) -> Self:
        """The same study, with no sensitivity or specificity to meet."""
        if not any(self.targets):
            return self
        return self.model_copy(update=dict.fromkeys(("sensitivity", "specificity", "threshold")))

    @property
    def years_ahead(self) -> float | None:
        """The default horizon, if the outcome has one."""
        return next(iter(self.horizons), None)

    @property
    def horizons(self) -> tuple[float, ...]:
        stated = self.visits.window if self.visits else self.horizon
        return stated if isinstance(stated, tuple) else (stated,) if stated else ()

    def at(self, horizon: float | None) -> Self:
        """The same study, with another of its horizons as the default."""
        if horizon == self.years_ahead:
            return self
        moved = (horizon, *(years for years in self.horizons if years != horizon))
        if self.visits:
            visits = self.visits.model_copy(update={"window": moved})
            return self.model_copy(update={"visits": visits, "horizon": None})
        return self.model_copy(update={"horizon": moved})

    @property
    def timed(self) -> bool:
        """Whether the outcome is an event with follow-up, where otherwise it is two classes."""
        return bool(self.follow_up or self.visits)

    @property
    def drops_censored(self) -> bool:
        return self.visits is not None and self.visits.censoring == "drop"

    @property
    def seconds_to_settle(self) -> float:
        """How long after a prediction an outcome of either class has had time to be reported."""
        lag = self.reporting_lag or ("6mo" if self.years_ahead else "0s")
        return (self.years_ahead or 0.0) * YEAR + seconds_in(lag)

    @property
    def outcome_columns(self) -> list[str]:
        """The columns that the outcome is made of, as far as the study names them."""
        visits = [self.visits.time, *self.visits.outcome_columns] if self.visits else []
        return list(filter(None, [self.target, self.follow_up, *visits]))

    @property
    def named_columns(self) -> list[str]:
        """Every column that the study mentions, once."""
        timing = [self.visits.time, *self.visits.outcome_columns] if self.visits else []
        coded = [name for name, _ in map(_column_and_code, self.missing)]
        chosen = (self.features, self.drop, self.keep, self.categorical)
        lists = (*chosen, self.include, self.subgroups, coded)
        timing += [self.follow_up, self.start, self.refresh.time, *self.own_features]
        names = [self.target, self.id, *timing, *(name for names in lists for name in names)]
        return list({fold(name): name for name in names if name}.values())


def _column_and_code(entry: str) -> tuple[str, str]:
    """Split "glucose=0". A code such as "<=0" is for every column, and has no name."""
    name, _, code = entry.rpartition("=")
    return (name.strip(), code.strip()) if any(map(str.isalnum, name)) else ("", entry)


def classifier_settings(study: Study, name: str) -> Classifier:
    """Return a classifier with the study's overrides applied."""
    return CLASSIFIERS[name].model_validate(study.classifiers.get(name, {}))


def make_study(settings: Mapping[str, Any], source: str = "The study") -> Study:
    try:
        return Study.model_validate(settings)
    except ValidationError as error:
        raise StudyError(f"{source} is not valid. {explain(error)}.") from None


def explain(error: ValidationError) -> str:
    problems = []
    for problem in error.errors():
        message = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden":
            message = "no such setting"
        place = ".".join(
            str(part) for part in problem["loc"] if part not in (ONE, SEVERAL, _BY_CLASS)
        )
        problems.append(f"{place}: {message}" if place else message[0].upper() + message[1:])
    return "; ".join(problems)
