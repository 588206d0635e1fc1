"""The study, and its keys in groups by task. Each group checks its keys; ``Study`` joins them.

A key that has a ``Flag`` is a flag of every command that takes its group. A new key goes in its
group, and its type in ``keywords`` for editors.
"""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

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
from reticent.classifiers.custom import CUSTOM_CLASSIFIERS
from reticent.errors import StudyError, listed, quoted
from reticent.schemas.features import Encoding, Feature, Text, Texts
from reticent.study.durations import (
    ONE,
    SEVERAL,
    YEAR,
    Duration,
    Horizons,
    Refresh,
    TimeUnit,
    seconds_in,
)
from reticent.study.fhir import FhirMapping
from reticent.study.visits import Condition, DateFormat, Visits
from reticent.text import fold, fold_value

DecimalMark = Literal[".", ","]
_Level = Annotated[float, Field(ge=0, le=1)]
_Share = Annotated[float, Field(gt=0, lt=1)]
_Seed = Annotated[int, Field(ge=0, lt=2**32)]
_RAREST = 0.0001
_BY_CLASS = "(by class)"
_EQUALS = re.compile("(?<![<>])=")  # a label may be ">=3"
_Threshold = Annotated[
    Annotated[_Level, Tag(ONE)] | Annotated[dict[Text, _Level], Tag(_BY_CLASS)],
    Discriminator(lambda value: _BY_CLASS if isinstance(value, Mapping) else ONE),
]


@dataclass(frozen=True)
class Flag:
    """How the command line takes a key. A ``list`` is a flag that may be repeated."""

    metavar: str | None
    help: str
    kind: Any = str
    name: str | None = None
    """If it is not the key's."""


def _flag(*settings: Any, default: Any = None) -> Any:
    field = Field(default=default)
    field.metadata.append(Flag(*settings))
    return field


def _repeated(metavar: str, meaning: str, name: str | None = None) -> Any:
    return _flag(metavar, f"{meaning} May be repeated.", list[str], name, default=())


def _switch(meaning: str) -> Any:
    return _flag(None, meaning, bool, default=False)


class Keys(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @field_validator(
        "framework", "time_unit", "bounds", "repeats", mode="before", check_fields=False
    )
    @classmethod
    def _in_any_case(cls, value: Any) -> Any:
        return fold(value) if isinstance(value, str) else value


class PublishedEquation(Keys):
    """The log-odds of the positive class."""

    intercept: float = 0.0
    coefficients: dict[Text, float | dict[Text, float]] = Field(min_length=1)
    """By feature: one for each unit of a number, or one for each category but the reference."""


class AboutKeys(Keys):
    """What is shown with the model."""

    description: str | None = None
    population: str | None = None
    intended_use: str | None = None
    simulated: bool = False


class TableKeys(Keys):
    """Where the table is, and how to read its cells."""

    data: Path | None = _flag("FILE", "A table to use in place of the study's.", Path)
    sheet: Text | None = _flag("NAME", "The sheet of a workbook.")
    encoding: Encoding | None = _flag("NAME", "Of the text, such as cp1251.")
    decimal: DecimalMark | None = _flag(".|,", "The decimal mark, if it is unclear.", DecimalMark)
    missing: Texts = _repeated("[COL=]CODE", "A code for a gap: -9, or bmi=0 in one column.")
    bounds: Literal["limit"] | None = _flag("limit", 'Read a bound such as "<0.6" as its limit.')

    def missing_in(self, column: str) -> tuple[str, ...]:
        """The codes for every column, and those that are given as ``COLUMN=CODE`` for this one."""
        codes = map(_column_and_code, self.missing)
        return tuple(code for name, code in codes if not name or fold(name) == fold(column))


class RedcapKeys(Keys):
    """How to read a REDCap export."""

    dictionary: Path | None = _flag("FILE", "The data dictionary.", Path)
    baseline_event: Text | None = _flag("EVENT", "The event with the features.")
    outcome_event: Text | None = _flag("EVENT", "The event with the outcome.")
    repeats: Literal["first", "last"] | None = _flag(
        "first|last", "The instance of repeating forms to use."
    )

    @model_validator(mode="after")
    def _has_a_baseline(self) -> Self:
        if self.outcome_event and not self.baseline_event:
            raise ValueError("outcome_event needs baseline_event, the event of the features")
        return self


class Clock(NamedTuple):
    """The column that says when each row's follow-up began, if there is one."""

    column: str | None
    dated: bool
    date_format: str | None


class OutcomeKeys(Keys):
    """What is predicted, and how far ahead."""

    target: Text | None = _flag("COL", "The outcome's column.")
    positive: Text | None = _flag("VALUE", "The class that risks are the chance of.")
    order: Texts = _flag(
        "A,B,C", "Every class, from first to last, if they are stages.", default=()
    )
    merge: dict[Text, Text] = _flag(
        "OLD=NEW", "Count a label as another class. May be repeated.", list[str], default={}
    )
    follow_up: Text | None = _flag(
        "COL", "The time to each row's status, which --target then holds."
    )
    start: Text | None = _flag("COL", "When follow-up began, if --follow-up is its end.")
    time_unit: TimeUnit | None = _flag(
        "UNIT", "years, months, weeks, days, hours or dates. [default: years]"
    )
    date_format: DateFormat | None = _flag("FORMAT", "Where it is unclear, such as %d/%m/%Y.")
    competing: Texts = _repeated("VALUE", "A status that rules the event out.")
    visits: Visits | None = None
    horizon: Horizons | None = _flag(
        "YEARS", "Predict the event within this time. May be repeated.", list[float]
    )
    reporting_lag: Duration | None = None

    @field_validator("order", mode="before")
    @classmethod
    def _split_at_commas(cls, order: Any) -> Any:
        return order.split(",") if isinstance(order, str) else order

    @field_validator("order")
    @classmethod
    def _each_class_once(cls, order: tuple[str, ...]) -> tuple[str, ...]:
        if len(order) == 1 or not all(order):
            raise ValueError("expected two classes or more, as in CN,MCI,dementia")
        for name, uses in Counter(map(fold_value, order)).items():
            if uses > 1:
                raise ValueError(f"{quoted(name)} is listed twice")
        return order

    @field_validator("merge", mode="before")
    @classmethod
    def _split_at_equals(cls, merge: Any) -> Any:
        entries = [merge] if isinstance(merge, str) else merge
        if not isinstance(entries, list | tuple):
            return merge
        pairs = [_EQUALS.split(str(entry), maxsplit=1) for entry in entries]
        if any(len(pair) != 2 for pair in pairs):
            raise ValueError("expected OLD=NEW, a label and the class that it joins")
        if len({old for old, _ in pairs}) < len(set(map(tuple, pairs))):
            raise ValueError("a label can join only one class")
        return dict(pairs)

    @field_validator("merge")
    @classmethod
    def _merges_in_one_step(cls, merge: dict[str, str]) -> dict[str, str]:
        """A label that was both a class and another's label would be ambiguous in an outcome."""
        joins: dict[str, str] = {}
        for old, new in merge.items():
            if not (old and new):
                raise ValueError("expected OLD=NEW, a label and the class that it joins")
            if joins.setdefault(fold_value(old), fold_value(new)) != fold_value(new):
                raise ValueError("a label can join only one class")
        for new in merge.values():
            if joins.get(fold_value(new), fold_value(new)) != fold_value(new):
                raise ValueError(
                    f"{quoted(new)} is both a label to merge and a class to join. Give each label "
                    "its final class, under a name that is not itself merged"
                )
        return merge

    @model_validator(mode="after")
    def _classes_are_plain(self) -> Self:
        if (self.order or self.merge) and (self.follow_up or self.visits):
            key = "order" if self.order else "merge"
            raise ValueError(f"{key} is for a column of classes, and not for follow_up or [visits]")
        if self.order and self.positive:
            raise ValueError(
                "order keeps every class, and positive sets one against the rest. Give only one"
            )
        return self

    @model_validator(mode="after")
    def _one_outcome(self) -> Self:
        if self.visits and (self.target or self.positive):
            raise ValueError("[visits] makes the outcome, so leave out target and positive")
        if self.visits and self.horizon not in (None, self.visits.window):
            raise ValueError("the window of [visits] is the horizon, so leave out horizon")
        return self

    @model_validator(mode="after")
    def _follow_up_is_whole(self) -> Self:
        keys = ("start", "time_unit", "date_format", "competing")
        if not self.follow_up and (stray := [key for key in keys if getattr(self, key)]):
            where = "belongs in [visits]" if self.visits else "needs follow_up, the column of times"
            raise ValueError(f"{stray[0]} {where}")
        if len(self.horizons) > 1 and not (self.follow_up or self.visits):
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
    def takes_every_visit(self) -> bool:
        return bool(self.visits and self.visits.time and self.visits.take == "all")

    @property
    def keeps_time_of_day(self) -> bool:
        """Whether visits of one day are told apart, as they were if training's times were hours."""
        unit = self.visits.unit if self.visits else "dates"
        return unit == "hours" or (unit == "days" and min(self.horizons) < 30 / 365.25)

    @property
    def drops_censored(self) -> bool:
        return self.visits is not None and self.visits.censoring == "drop"

    @property
    def seconds_to_settle(self) -> float:
        """How long after a prediction an outcome of either class has had time to be reported."""
        lag = self.reporting_lag or ("6mo" if self.years_ahead else "0s")
        return (self.years_ahead or 0.0) * YEAR + seconds_in(lag)

    @property
    def ending_columns(self) -> list[str]:
        """The columns that say how and when follow-up ended. They tell the future."""
        if self.visits:
            return self.visits.outcome_columns
        return [name for name in (self.target, self.follow_up) if name]

    @property
    def outcome_columns(self) -> list[str]:
        """The columns that the outcome is made of, as far as the study names them."""
        time = [self.visits.time] if self.visits and self.visits.time else []
        return [*time, *self.ending_columns]

    @property
    def clock(self) -> Clock:
        if visits := self.visits:
            return Clock(visits.time, visits.unit == "dates", visits.date_format)
        dated = bool(self.start) and self.time_unit in (None, "dates")
        return Clock(self.start, dated, self.date_format)


class ColumnKeys(Keys):
    """What the other columns are for, and which rows count."""

    id: Text | None = _flag("COL", "The column that names the patient.")
    drop: Texts = _repeated("COL", "A column to leave out.")
    keep: Texts = _repeated("COL", "A doubted column to use as it is.")
    categorical: Texts = _repeated("COL", "A column whose numbers are categories.")
    features: dict[str, Feature] = {}
    include: dict[str, Condition] = {}

    @model_validator(mode="after")
    def _dropped_or_kept(self) -> Self:
        if both := [name for name in self.drop if self.keeps(name)]:
            raise ValueError(f"column {quoted(both[0])} is both dropped and kept")
        return self

    def keeps(self, column: str) -> bool:
        """Whether the user has checked the column, and wants it used as it is."""
        return fold(column) in map(fold, self.keep)

    def lists_categories(self, column: str) -> bool:
        return any(f.categories and fold(n) == fold(column) for n, f in self.features.items())


class PopulationKeys(Keys):
    """Whom the cohort stands for, and the groups among them."""

    prevalence: float | None = _flag(
        "P", "The share with the outcome in the real population, such as 0.05.", float
    )
    sample_weight: Text | None = _flag("COL", "How many patients each row stands for.")
    subgroups: Texts = _repeated(
        "COL", "A column whose groups must each be served well.", name="subgroup"
    )

    @field_validator("prevalence")
    @classmethod
    def _is_a_share(cls, share: float | None) -> float | None:
        if share is not None and not _RAREST <= share <= 1 - _RAREST:
            raise ValueError(f"expected a share from {_RAREST} to {1 - _RAREST}: 5% is 0.05")
        return share


class ModelKeys(Keys):
    """What is fitted, and how."""

    rule: str | tuple[str, ...] = _flag(
        "NAME",
        "{rules}, or pairs such as ridge:venn_abers,nb:cp_pr. [default: blend]",
        default="blend",
    )
    framework: Literal["cross", "inductive", "transductive"] = _flag(
        "NAME", "cross, inductive or transductive. [default: cross]", default="cross"
    )
    mondrian: bool = _switch("Compute conformal p-values within each class.")
    select_features: bool = _switch("Select features inside every fit.")
    tune: bool = _switch("Choose the SVMs' settings by ten-fold validation.")
    folds: int = Field(default=5, ge=3, le=10)
    calibration_share: float = Field(default=1 / 3, ge=0.2, le=0.5)
    certification_share: float = Field(default=0.5, ge=0.1, le=0.95)
    seed: _Seed = _flag("N", "[default: 0]", int, default=0)
    classifiers: dict[str, dict[str, Any]] = {}
    score: Text | None = _flag(
        "COL", "A column that holds an existing score, as a classifier.", list[str]
    )
    equation: PublishedEquation | None = None
    estimator: Any = Field(default=None, exclude=True)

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
    def _transductive_rule(self) -> Self:
        """The blend has no pair that refits, so asking for refits asks for a rule that has."""
        if self.framework == "transductive" and "rule" not in self.model_fields_set:
            self.__dict__["rule"] = "calibrated"
        return self

    @property
    def custom_classifiers(self) -> list[str]:
        """Those that the user gives: a score, an equation or an estimator."""
        return [name for name in CUSTOM_CLASSIFIERS if getattr(self, name) is not None]

    @property
    def custom_features(self) -> list[str]:
        """The features that its score and its equation read."""
        terms = self.equation.coefficients if self.equation else ()
        return [*filter(None, [self.score]), *terms]


class ThresholdKeys(Keys):
    """When the model answers."""

    threshold: _Threshold | None = _flag(
        "T|CLASS=T",
        "The least estimate to accept. Repeat for each class. [default: 0.9]",
        list[str],
    )
    sensitivity: _Share | None = _flag(
        "S", "Rule out so few that this share of positives is kept.", float
    )
    specificity: _Share | None = _flag(
        "S", "Rule in so few that this share of negatives is spared.", float
    )

    @property
    def targets(self) -> tuple[float | None, float | None]:
        """What sets the threshold of the negative and of the positive class, if anything."""
        return self.sensitivity, self.specificity

    def without_targets(self) -> Self:
        """The same study, with no sensitivity or specificity to meet."""
        if not any(self.targets):
            return self
        return self.model_copy(update=dict.fromkeys(("sensitivity", "specificity", "threshold")))


# The last group's keys are stored first.
class Study(
    ThresholdKeys,
    ModelKeys,
    PopulationKeys,
    ColumnKeys,
    OutcomeKeys,
    RedcapKeys,
    TableKeys,
    AboutKeys,
):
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
    def _weights_fit_the_outcome(self) -> Self:
        if self.prevalence and (self.follow_up or self.visits):
            raise ValueError(
                "prevalence is for a column of two classes. With follow-up, give each patient's "
                "weight in a column, and name it with sample_weight"
            )
        used = (self.id, *self.outcome_columns, *self.features, *self.keep, *self.custom_features)
        if self.sample_weight and fold(self.sample_weight) in {fold(n) for n in used if n}:
            raise ValueError(
                f"column {quoted(self.sample_weight)} holds the sampling weights, so it cannot "
                "also be a feature, the id or the outcome"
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
        return fold(column) in map(fold, (*self.features, *self.keep, *self.custom_features))

    @property
    def named_columns(self) -> list[str]:
        """Every column that the study mentions, once."""
        timing = [self.visits.time, *self.visits.outcome_columns] if self.visits else []
        coded = [name for name, _ in map(_column_and_code, self.missing)]
        chosen = (self.features, self.drop, self.keep, self.categorical)
        lists = (*chosen, self.include, self.subgroups, coded)
        timing += [self.follow_up, self.start, self.refresh.time, *self.custom_features]
        names = [self.target, self.id, self.sample_weight, *timing]
        names += [name for each in lists for name in each]
        return list({fold(name): name for name in names if name}.values())


def classifier_settings(study: Study, name: str) -> Classifier:
    """Return a classifier with the study's overrides applied."""
    return CLASSIFIERS[name].model_validate(study.classifiers.get(name, {}))


def make_study(settings: Mapping[str, Any], source: str = "The study") -> Study:
    try:
        return Study.model_validate(settings)
    except ValidationError as error:
        raise StudyError(f"{source} is not valid. {explain(error)}.") from None


def _column_and_code(entry: str) -> tuple[str, str]:
    """Split "glucose=0". A code such as "<=0" is for every column, and has no name."""
    name, _, code = entry.rpartition("=")
    return (name.strip(), code.strip()) if any(map(str.isalnum, name)) else ("", entry)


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
