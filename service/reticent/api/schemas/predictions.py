"""Requests for predictions and reports of outcomes, with their replies."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    WithJsonSchema,
)

from reticent.cohort.text import as_text
from reticent.model.certified import Guarantee
from reticent.model.prediction import Prediction
from reticent.records.outcomes import Status
from reticent.records.stamps import now, read_time

_STRICT = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


def _not_ahead(moment: datetime) -> datetime:
    if moment > now() + timedelta(days=1):  # a day covers every time zone
        raise ValueError("expected a time that has passed")
    return moment


def _as_moment(value: Any) -> datetime:
    return read_time(value if isinstance(value, str) else "")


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


class Patient(BaseModel):
    model_config = _STRICT

    id: PatientId | None = Field(
        default=None,
        description="Names the patient in the records, so keep it the same in every request. "
        "Returned as text; without one, the position is, counted from 1.",
    )
    as_of: Annotated[Moment, AfterValidator(_not_ahead)] | None = Field(
        default=None, description="When the patient was assessed, in ISO 8601. By default now."
    )
    features: dict[str, FeatureValue] = Field(
        description="By name, as `GET /models/{name}` lists them. Null or absent means missing."
    )


class PredictRequest(BaseModel):
    model_config = _STRICT

    model: str | None = Field(default=None, description="May be left out when one is loaded.")
    version: VersionName | None = Field(
        default=None, description="Or its number. By default the current."
    )
    threshold: float | None = Field(
        default=None,
        ge=0,
        le=1,
        description="The least estimate to accept. By default the model's.",
    )
    patients: list[Patient] = Field(min_length=1, fail_fast=True)
    details: bool = Field(default=False, description="Add every pair's own vote.")
    explain: bool = Field(default=False, description="Add the features that moved the risk most.")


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
    threshold: float
    positive_class: Annotated[str, Field(description="The class that `risk` is the chance of.")]
    simulated: Annotated[bool, Field(description="Whether the training patients were simulated.")]
    guarantee: Annotated[Guarantee | None, Field(description="From the `certified` rule only.")]
    warnings: Annotated[list[str], Field(description="About the model, not about one patient.")]
    predictions: Annotated[
        list[RecordedPrediction], Field(description="In the order of the request.")
    ]


class Outcome(BaseModel):
    model_config = _STRICT

    prediction_id: str
    outcome: Label | None = Field(description="One of the model's classes. Null withdraws it.")
    correction: bool = Field(
        default=False, description="Needed to bring back an outcome that was corrected away."
    )


class OutcomesRequest(BaseModel):
    model_config = _STRICT

    outcomes: list[Outcome] = Field(min_length=1, fail_fast=True)


@dataclass(frozen=True)
class OutcomeReceipt:
    prediction_id: str
    status: Annotated[
        Status,
        Field(description="`superseded`: it was corrected earlier, and the correction stands."),
    ]


@dataclass(frozen=True)
class OutcomesResponse:
    outcomes: Annotated[list[OutcomeReceipt], Field(description="In the order of the request.")]


@dataclass(frozen=True)
class Erased:
    erased: Annotated[int, Field(description="How many predictions.")]
