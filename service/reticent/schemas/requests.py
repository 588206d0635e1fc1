"""Requests for predictions and reports of outcomes, with their replies and errors."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    WithJsonSchema,
    model_validator,
)

from reticent.errors import ThresholdError
from reticent.schemas.history import MOST_VISITS
from reticent.schemas.notices import Notice
from reticent.schemas.predictions import Guarantee, Prediction
from reticent.schemas.thresholds import parse_threshold
from reticent.schemas.times import now, read_time
from reticent.text import as_text

Status = Literal["recorded", "unchanged", "corrected", "superseded"]


def not_ahead(moment: datetime) -> datetime:
    if moment > now() + timedelta(days=1):  # a day covers every time zone
        raise ValueError("expected a time that has passed")
    return moment


def _as_moment(value: Any) -> datetime:
    return read_time(value if isinstance(value, str) else "")


def _as_threshold(value: Any) -> Any:
    levels = value.values() if isinstance(value, dict) else [] if value is None else [value]
    if not all(type(level) in (int, float) and 0 <= level <= 1 for level in levels):
        raise ValueError("expected a number from 0 to 1, or such a number for each class")
    return value


def _query_threshold(texts: list[str]) -> list[str]:
    try:
        _as_threshold(parse_threshold(texts))
    except ThresholdError:
        raise ValueError("expected a number from 0 to 1, or CLASS=NUMBER for each class") from None
    return texts


_LEVEL = {"type": "number", "minimum": 0, "maximum": 1}
_BY_CLASS = {"type": "object", "additionalProperties": _LEVEL, "minProperties": 1}
_THRESHOLD_SCHEMA = WithJsonSchema({"anyOf": [_LEVEL, _BY_CLASS, {"type": "null"}]})
_REPEATED = {"type": "array", "items": {"type": "string"}}
QueryThreshold = Annotated[
    list[str],
    AfterValidator(_query_threshold),
    WithJsonSchema({"anyOf": [_LEVEL, _REPEATED, {"type": "null"}]}),
]
IN_A_QUERY = "A number, or repeated as `CLASS=NUMBER` for each class. By default the model's."
NEW_ONLY = (
    "With `new`, an assessment that you have sent before keeps its record, and gets no second. An "
    "`Idempotency-Key` is then needless, and is ignored."
)
Reused = Annotated[
    list[str], Field(description="The ids of those predictions that were recorded before.")
]
A_HORIZON = "In years: one of the model's `horizons`. By default its first."
PlainText = Annotated[str, Field(max_length=256, pattern=r"^[^\x00]*$")]
PatientId = Annotated[
    PlainText,
    BeforeValidator(lambda v: str(v) if type(v) is int else v, json_schema_input_type=str | int),
]
VersionName = PatientId  # text, or a whole number
Label = Annotated[
    str,
    BeforeValidator(
        lambda v: as_text(v) if isinstance(v, int | float) else v,
        json_schema_input_type=str | float | bool,
    ),
]
Moment = Annotated[datetime, PlainValidator(_as_moment, json_schema_input_type=str)]
# Checked later against the chosen model's features, which gives the better message.
FeatureValue = Annotated[Any, WithJsonSchema({"type": ["number", "string", "boolean", "null"]})]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class Visit(_Strict):
    as_of: Moment = Field(description="In ISO 8601, and not after the patient's own `as_of`.")
    features: dict[str, FeatureValue] = Field(description="What was measured at this visit.")


class Patient(_Strict):
    id: PatientId | None = Field(
        default=None,
        description="Names the patient in the records, so keep it the same in every request. "
        "Returned as text; without one, the position is, counted from 1.",
    )
    as_of: Annotated[Moment, AfterValidator(not_ahead)] | None = Field(
        default=None, description="When the patient was assessed, in ISO 8601. By default now."
    )
    features: dict[str, FeatureValue] = Field(
        description="By name, as `GET /models/{name}` lists them. Null or absent means missing."
    )
    history: Annotated[list[Visit], Field(max_length=MOST_VISITS, fail_fast=True)] | None = Field(
        default=None,
        description="The earlier visits, in any order. An empty list says that this is a first "
        "visit. Null or absent says that the history is unknown.",
    )
    example: bool = Field(
        default=False,
        description="Marks made-up values. They are recorded under no id, and never monitored.",
    )


class PredictRequest(_Strict):
    model: str | None = Field(default=None, description="May be left out when one is loaded.")
    version: VersionName | None = Field(
        default=None, description="Or its number. By default the current."
    )
    threshold: Annotated[Any, PlainValidator(_as_threshold), _THRESHOLD_SCHEMA] = Field(
        default=None,
        description="The least estimate to accept: a number, or one for each class, as in "
        '`{"converter": 0.6, "stable": 0.95}`. Of two classes, those must sum to at least 1. A '
        "class that is not named keeps the model's.",
    )
    horizon: float | None = Field(default=None, description=A_HORIZON)
    patients: list[Patient] = Field(min_length=1, fail_fast=True)
    details: bool = Field(default=False, description="Add every pair's own vote.")
    explain: bool = Field(default=False, description="Add the features that moved the risk most.")
    suggest: bool = Field(default=False, description="Add `next_tests` for unanswered patients.")
    words: bool = Field(default=False, description="Add `wording`: the answer in sentences.")
    record: Literal["all", "new"] = Field(default="all", description=NEW_ONLY)

    def count_keys(self) -> int:
        """In all the objects that are known to be in the JSON, each distinct key once."""
        visits = [visit for patient in self.patients for visit in patient.history or ()]
        parts: list[Patient | Visit] = [*self.patients, *visits]
        keys = sum([len(part.model_fields_set) + len(part.features) for part in parts])
        by_class = len(self.threshold) if isinstance(self.threshold, dict) else 0
        return len(self.model_fields_set) + by_class + keys


@dataclass(frozen=True)
class RecordedPrediction(Prediction):
    """One patient's answer, or the reason why there is none."""

    prediction_id: Annotated[str, Field(description="Its id in the audit trail.")] = field(
        kw_only=True
    )


@dataclass(frozen=True)
class PredictResponse:
    model: str
    version: str
    rule: str
    threshold: Annotated[float | None, Field(description="Null where the classes' differ.")]
    thresholds: Annotated[dict[str, float], Field(description="By class.")] = field(
        default_factory=dict, kw_only=True
    )
    horizon: Annotated[
        float | None, Field(description="The years that the answers are about, if any.")
    ] = field(default=None, kw_only=True)
    positive_class: Annotated[
        str | None,
        Field(description="The class that `risk` is the chance of. Null with several classes."),
    ]
    simulated: Annotated[bool, Field(description="Whether the training patients were simulated.")]
    guarantee: Annotated[Guarantee | None, Field(description="From the `certified` rule only.")]
    warnings: Annotated[list[str], Field(description="About the model, not about one patient.")]
    predictions: Annotated[
        list[RecordedPrediction], Field(description="In the order of the request.")
    ]
    reused: Reused = field(default_factory=list)


class Outcome(_Strict):
    prediction_id: str | None = Field(default=None, description="Or else name the `patient`.")
    patient: Annotated[PatientId, Field(min_length=1)] | None = Field(
        default=None,
        description="As sent to `/predict`. The outcome applies to each of their predictions by "
        "the model that was assessed up to its date.",
    )
    model: PlainText | None = Field(
        default=None, description="With `patient`. May be left out when one is loaded."
    )
    outcome: Label | None = Field(
        description="With a `date`: `event`, `competing` or `last_contact`. Without one: the "
        "patient's class at the prediction's horizon. Null withdraws it."
    )
    date: Moment | None = Field(default=None, description="When it happened, in ISO 8601.")
    correction: bool = Field(
        default=False, description="Needed to bring back an outcome that was corrected away."
    )
    replaces: list[PlainText] | None = Field(
        default=None,
        max_length=1000,
        description="The ids of the reports that you saw, or `[]` if there were none. If another "
        "one stands, the reply is 409.",
    )

    @model_validator(mode="after")
    def _names_one(self) -> Self:
        by_id = self.prediction_id is not None
        if by_id == (self.patient is not None) or (by_id and self.model is not None):
            raise ValueError("expected either a prediction_id, or a patient and a model")
        return self


class OutcomesRequest(_Strict):
    outcomes: list[Outcome] = Field(min_length=1, fail_fast=True)


@dataclass(frozen=True)
class OutcomeReceipt:
    prediction_id: Annotated[str | None, Field(description="Null for a report by patient.")]
    status: Annotated[
        Status,
        Field(description="`superseded`: a correction or a more telling report stands."),
    ]


@dataclass(frozen=True)
class PatientReceipt(OutcomeReceipt):
    patient: str
    model: str
    predictions: Annotated[
        int, Field(description="How many the outcome is about. With 0, check the id and the date.")
    ]


@dataclass(frozen=True)
class OutcomesResponse:
    outcomes: Annotated[
        list[PatientReceipt | OutcomeReceipt], Field(description="In the order of the request.")
    ]


@dataclass(frozen=True)
class Erased:
    erased: Annotated[int, Field(description="How many predictions.")]
    complete: Annotated[
        bool,
        Field(
            description="False while a reader keeps their bytes in SQLite's log, or a model "
            "cannot be checked because its secret is missing."
        ),
    ] = True
    fitted_versions: Annotated[
        list[str], Field(description="As MODEL/VERSION: those that were fitted on the patient.")
    ] = field(default_factory=list)
    warnings: Annotated[list[Notice], Field(description="What erasure did not reach.")] = field(
        default_factory=list
    )
    found: Annotated[
        bool, Field(description="False if no record had this id, so that nothing was erased.")
    ] = True


class FieldProblem(BaseModel):
    location: str = Field(examples=["patients[0].features.age"])
    patient: int | None = Field(description="The patient's position, counted from 0.")
    field: str | None
    message: str


class OpenChoice(FieldProblem):
    """A doubt about an uploaded table, which one of the upload's parameters settles."""

    option: str = Field(examples=["date_order"])
    choices: list[str] = Field(examples=[["dmy", "mdy"]])


class Error(BaseModel):
    code: str = Field(description="Permanent; the message is not.", examples=["invalid_request"])
    message: str
    problems: list[OpenChoice | FieldProblem]


class ErrorResponse(BaseModel):
    """The body of every error. It names fields and never repeats their values."""

    error: Error
