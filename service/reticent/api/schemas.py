"""The bodies of requests and responses."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema

from reticent.cohort.features import Column
from reticent.cohort.notices import Notice
from reticent.model.certified import Guarantee
from reticent.model.prediction import Prediction, Source
from reticent.model.storage import SavedModel
from reticent.model.validation import Figures

_STRICT = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

PatientId = Annotated[
    str,
    Field(max_length=256),
    BeforeValidator(lambda v: str(v) if type(v) is int else v, json_schema_input_type=str | int),
]
# Checked later against the chosen model's features, which gives the better message.
FeatureValue = Annotated[Any, WithJsonSchema({"type": ["number", "string", "boolean", "null"]})]


class Patient(BaseModel):
    model_config = _STRICT

    id: PatientId | None = Field(
        default=None, description="Returned as text. By default the position, counted from 1."
    )
    features: dict[str, FeatureValue] = Field(
        description="By name, as `GET /models/{name}` lists them. Null or absent means missing."
    )


class PredictRequest(BaseModel):
    model_config = _STRICT

    model: str | None = Field(default=None, description="May be left out when one is loaded.")
    threshold: float | None = Field(
        default=None,
        ge=0,
        le=1,
        description="The least estimate to accept. By default the model's.",
    )
    patients: list[Patient] = Field(min_length=1, fail_fast=True)
    details: bool = Field(default=False, description="Add every pair's own vote.")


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
    predictions: Annotated[list[Prediction], Field(description="In the order of the request.")]


class ModelSummary(BaseModel):
    name: str
    version: str
    created: str
    description: str | None
    simulated: bool = Field(description="Whether the training patients were simulated.")
    classes: tuple[str, str]
    positive_class: str
    rule: str
    threshold: float = Field(description="Used when a request names none.")

    @classmethod
    def of(cls, saved: SavedModel, **more: Any) -> Self:
        facts = saved.model.facts
        return cls(
            name=saved.name,
            version=saved.version,
            created=saved.created,
            description=facts.study.description,
            simulated=facts.study.simulated,
            classes=facts.classes,
            positive_class=facts.classes[1],
            rule=facts.rule.name,
            threshold=facts.threshold,
            **more,
        )


class ModelDetail(ModelSummary):
    framework: str
    mondrian: bool
    pairs: list[Source]
    features: tuple[Column, ...]
    unused: tuple[str, ...] = Field(description="Left out by feature selection; need not be sent.")
    guarantee: Guarantee | None = Field(description="At the model's own threshold.")
    most_missing: int = Field(description="A patient missing more features is `missing_data`.")
    highest_estimate: float = Field(description="No patient can reach a higher threshold.")
    patients: int = Field(description="In the training cohort.")
    rows: dict[str, int] = Field(description="In the training cohort, by class.")
    validation: list[Figures] = Field(description="Cross-validated by patient.")
    warnings: tuple[Notice, ...]
    seed: int
    libraries: dict[str, str]


def describe(saved: SavedModel) -> ModelDetail:
    facts = saved.model.facts
    return ModelDetail.of(
        saved,
        framework=facts.study.framework,
        mondrian=facts.study.mondrian,
        pairs=[Source(*pair) for pair in facts.rule.pairs],
        features=facts.columns,
        unused=facts.unused,
        guarantee=saved.model.guarantee(facts.threshold),
        most_missing=saved.model.calibration.guards.most_missing,
        highest_estimate=facts.highest_estimate,
        patients=facts.patients,
        rows=facts.rows,
        validation=facts.headline,
        warnings=facts.notices,
        seed=facts.study.seed,
        libraries=facts.libraries,
    )


class Refusal(BaseModel):
    name: str
    reason: str


class ModelList(BaseModel):
    models: list[ModelSummary]
    refused: list[Refusal] = Field(description="Models in the folder that are not served.")


class Live(BaseModel):
    status: Literal["live"] = "live"


class Ready(BaseModel):
    status: Literal["ready"] = "ready"
    models: int
    refused: int


class FieldProblem(BaseModel):
    location: str = Field(examples=["patients[0].features.age"])
    patient: int | None = Field(description="The patient's position, counted from 0.")
    field: str | None
    message: str


class Error(BaseModel):
    code: str = Field(description="Permanent; the message is not.", examples=["invalid_request"])
    message: str
    problems: list[FieldProblem]


class ErrorResponse(BaseModel):
    """The body of every error. It names fields and never repeats their values."""

    error: Error
