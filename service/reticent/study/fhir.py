"""A study's ``[fhir]``: where a chart holds each feature. See docs/reference/fhir.md."""

import math
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    Field,
    PositiveFloat,
    field_validator,
    model_validator,
)

from reticent.errors import StudyError, listed, quoted
from reticent.schemas.features import UNSEEN, Column, Text, Texts
from reticent.study.codes import TEXT, Code, Codes, Pattern, Patterns
from reticent.study.durations import Duration
from reticent.text import as_text, fold, fold_value

GENDERS = ("female", "male", "other", "unknown")
DEATH = "death"
LISTS = ("conditions", "medications", "procedures")

_PRESENCE = {"present": "1", "absent": "0"}

Words = Annotated[Text, Field(min_length=1, max_length=200)]


def _with_factors(units: Any) -> Any:
    names = [units] if isinstance(units, str) else units
    if isinstance(names, list | tuple) and all(isinstance(name, str) for name in names):
        return dict.fromkeys(names, 1.0)
    return units


class Origin(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """Where one feature comes from: a field of the Patient, Observations, or a list's entries."""

    patient: Literal["age", "exact_age", "gender"] | None = None
    codes: Codes = ()
    panels: Codes = ()
    """The Observations that hold ``codes`` as components."""
    units: Annotated[dict[str, PositiveFloat], BeforeValidator(_with_factors)] = {}
    """What to multiply by, for each unit that is accepted. A bare number has the unit ""."""
    values: dict[str, Text] = {}
    """The feature's value for each coded one."""
    max_age: Duration | None = None
    conditions: Patterns | None = None
    medications: Patterns | None = None
    procedures: Patterns | None = None
    ever: bool = False
    """Whether a Condition or a medication that has ended counts too."""

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if sum(map(bool, (self.patient, self.codes, *(getattr(self, n) for n in LISTS)))) != 1:
            raise ValueError(f"give one of patient, codes, {', '.join(LISTS)}")
        if self.listing and (self.panels or self.units):
            raise ValueError(f"{self.listing} have no panels or units")
        if self.listing and self.values and set(self.values) != set(_PRESENCE):
            raise ValueError("the keys of values must be present and absent")
        if self.ever and not (self.conditions or self.medications):
            raise ValueError("ever is for conditions and medications")
        if self.patient and (self.panels or self.units or self.max_age):
            raise ValueError("a field of the Patient has no panels, units or max_age")
        if self.is_age and self.values:
            raise ValueError("an age has no values")
        if self.patient and not set(self.values) <= set(GENDERS):
            raise ValueError(f"the keys of values must be among {', '.join(GENDERS)}")
        if self.codes and not (self.units or self.values):
            raise ValueError('list the units to accept ("" for a bare number), or coded values')
        self.coded_values()
        return self

    @property
    def is_age(self) -> bool:
        return self.patient in ("age", "exact_age")

    @property
    def listing(self) -> str | None:
        """Which of the chart's lists says whether the patient has this, if any."""
        return next((name for name in LISTS if getattr(self, name)), None)

    def coded_values(self) -> dict[Code, str]:
        """A key without a system, such as a gender, a string or ``true``, gets the system ""."""
        values = self.values or {g: g for g in GENDERS[:2] if self.patient == "gender"}
        values = values or (_PRESENCE if self.listing else {})
        return {Code.parse(key) if "|" in key else Code("", key): to for key, to in values.items()}


class Eligibility(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    min_age: int | None = Field(default=None, ge=0)
    max_age: int | None = Field(default=None, ge=0)
    exclude: dict[Words, Patterns] = {}
    require: dict[Words, Patterns] = {}
    ignore_text: Texts = ("family history",)
    """Words that stop a ``text|`` pattern from matching."""

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.max_age is not None and (self.min_age or 0) > self.max_age:
            raise ValueError("min_age is above max_age")
        if any(Pattern.parse(p).system == TEXT for group in self.require.values() for p in group):
            raise ValueError("words can exclude a patient, but require needs codes")
        return self


class Events(BaseModel, frozen=True, extra="forbid"):
    """What ends a patient's follow-up in a chart: conditions that were ever present, or death."""

    event: Texts = Field(min_length=1)
    competing: Texts = ()
    deaths_complete: bool = False
    """Whether the EHR learns of every death, also of those who no longer come."""

    @field_validator("event", "competing")
    @classmethod
    def _codes_or_death(cls, texts: tuple[str, ...]) -> tuple[str, ...]:
        for text in texts:
            if fold(text) != DEATH:
                Pattern.parse(text)
        return tuple(DEATH if fold(text) == DEATH else text for text in texts)

    @model_validator(mode="after")
    def _differ(self) -> Self:
        if both := set(self.event) & set(self.competing):
            raise ValueError(f"{listed(sorted(both))} is both the event and a competing event")
        if self.deaths_complete and DEATH not in (*self.event, *self.competing):
            raise ValueError('deaths_complete needs "death" as the event or a competing event')
        return self

    @property
    def has_diagnoses(self) -> bool:
        return any(text != DEATH for text in (*self.event, *self.competing))


class FhirMapping(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    outcome: Words
    """The positive class, as it reads after "risk of", or what several classes are classes of."""
    classes: dict[str, Words] = {}
    """What each answer says, or with several classes each one's name."""
    diagnosis: bool = False
    """Whether the outcome is about the present, and so has no horizon."""
    max_age: Duration | None = None
    unusable: Literal["decline", "impute"] = "decline"
    show_ineligible: bool = True
    features: dict[str, Origin]
    eligibility: Eligibility = Eligibility()
    identifier: Words | None = None
    """The system of the number that names a patient. By default the Patient's id does."""
    events: Events | None = None

    @model_validator(mode="after")
    def _every_value_expires(self) -> Self:
        if not self.max_age and any(o.codes and not o.max_age for o in self.features.values()):
            raise ValueError('say how old a value may be, such as max_age = "1y"')
        return self

    @model_validator(mode="after")
    def _events_lie_ahead(self) -> Self:
        if self.events and self.diagnosis:
            raise ValueError("events are for a model with a horizon, and not for diagnosis = true")
        return self

    def origins(self, columns: Sequence[Column]) -> list[tuple[Column, Origin]]:
        origins = {fold(name): origin for name, origin in self.features.items()}
        return [(column, origins[fold(column.name)]) for column in columns]

    def statements(self, labels: Sequence[str]) -> dict[str, str]:
        """By class, what a clinician reads for that answer. Empty if the mapping does not say."""
        words = {fold_value(name): text for name, text in self.classes.items()}
        return {label: words[key] for label in labels if (key := fold_value(label)) in words}


def feature_value(column: Column, value: str | float) -> str | float | None:
    """Return a value as the model takes it, None for a missing code, or raise ``ValueError``."""
    if column.type == "categorical":
        position = column.category(as_text(value))
        if position == UNSEEN:  # in a chart it is a value that the mapping cannot place
            raise ValueError(f"expected one of {listed(column.categories)}")
        return None if math.isnan(position) else column.spelt(position)
    if isinstance(value, str) and column.means_missing(value):
        return None
    try:
        number = float(value)
    except ValueError:
        raise ValueError("expected a number") from None
    return None if math.isnan(column.number(number)) else number


def check_mapping(mapping: FhirMapping, columns: Sequence[Column], classes: Sequence[str]) -> None:
    """Refuse a mapping that does not fit the cohort, before any training is spent on it."""
    problems = list(_of_names(mapping, [column.name for column in columns], classes))
    if not problems:
        origins = mapping.origins(columns)
        problems += (
            f"features.{column.name}: {problem}"
            for column, origin in origins
            for problem in _of_feature(column, origin)
        )
        problems += _shared_codes(origins)
    if problems:
        raise StudyError(f"[fhir] does not fit the cohort. {'; '.join(problems)}.")


def _of_names(mapping: FhirMapping, names: Sequence[str], classes: Sequence[str]) -> Iterator[str]:
    known, mapped = set(map(fold, names)), set(map(fold, mapping.features))
    if unknown := [name for name in mapping.features if fold(name) not in known]:
        yield f"features: the model has no {listed(unknown)}"
    if unmapped := [name for name in names if fold(name) not in mapped]:
        yield f"features: map {listed(unmapped)} too, or train without"
    if len(mapped) < len(mapping.features):
        yield "features: one is mapped twice"
    if mapping.events and len(classes) > 2:
        yield f"events: a chart can tell two classes apart, and the model has {len(classes)}"
    if mapping.classes and set(map(fold_value, mapping.classes)) != set(map(fold_value, classes)):
        yield f"classes: give words for {listed(classes)}, and no others"
    elif len(classes) > 2:
        words = [mapping.statements(classes).get(label, label).rstrip(".") for label in classes]
        if len(set(map(fold, words))) < len(classes):
            yield "classes: give each class a name of its own"


def _of_feature(column: Column, origin: Origin) -> Iterator[str]:
    if column.type == "categorical" and (origin.units or origin.is_age):
        yield "a categorical feature takes values, not units or an age"
    for key, value in origin.coded_values().items():
        try:
            feature_value(column, value)
        except ValueError as error:
            yield f"values must say what {quoted(key.code)} becomes ({error})"


def _shared_codes(origins: Sequence[tuple[Column, Origin]]) -> Iterator[str]:
    """One measurement as two features is a slip. One coded answer may fill several."""
    owners: dict[tuple[Code, frozenset[str]], str] = {}
    for column, origin in origins:
        for text in origin.codes if origin.units else ():
            owner = owners.setdefault((Code.parse(text), frozenset(origin.panels)), column.name)
            if owner != column.name:
                yield f"features: {listed([owner, column.name])} both have the code {quoted(text)}"
