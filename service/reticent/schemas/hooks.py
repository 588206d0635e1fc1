"""The requests of CDS Hooks 2.0. Fields that are not listed, such as extensions, are dropped."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)
from pydantic.alias_generators import to_camel

from reticent.schemas.fhir import Json, items, pruned
from reticent.schemas.requests import Moment

_MOST_FEEDBACK = 1000

Short = Annotated[str, Field(max_length=1024)]


def _or_none(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    """A request that needs no token must not fail for a malformed one."""
    try:
        return validate(value)
    except ValidationError:
        return None


class _Message(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, coerce_numbers_to_str=True)


class HookContext(_Message):
    patient_id: Annotated[Short, Field(min_length=1)]
    user_id: Short | None = None
    encounter_id: Short | None = None


class FhirAuthorization(BaseModel):
    access_token: SecretStr | None = Field(default=None, description="Never stored or logged.")


class HookRequest(_Message):
    hook: Literal["patient-view"]
    hook_instance: Annotated[Short, Field(min_length=1)]
    context: HookContext
    fhir_server: Short | None = Field(
        default=None, description="Called only if the operator lists it."
    )
    fhir_authorization: Annotated[FhirAuthorization | None, WrapValidator(_or_none)] = None
    prefetch: dict[str, Any] | None = Field(default=None, description="As discovery asks.")


class Coding(_Message):
    system: Short | None = None
    code: Short | None = None
    display: Short | None = None


class OverrideReason(Coding):
    """The reason's coding may also stand in place of the whole."""

    reason: Coding | None = None
    user_comment: Annotated[str, Field(max_length=20_000)] | None = None


class AcceptedSuggestion(_Message):
    id: Short | None = None


Reasons = Annotated[
    list[OverrideReason],
    Field(max_length=20),
    BeforeValidator(items, json_schema_input_type=OverrideReason | list[OverrideReason] | None),
]


class CardFeedback(_Message):
    card: Short = Field(description="The card's `uuid`.")
    outcome: Literal["accepted", "overridden"]
    outcome_timestamp: Moment
    accepted_suggestions: Annotated[list[AcceptedSuggestion], Field(max_length=20)] | None = None
    override_reason: Reasons = []
    override_reasons: Reasons = Field(default=[], description="Epic's name for the same.")

    @property
    def content(self) -> Json:
        """In one spelling, so that a repeat is known as one."""
        reasons = [*self.override_reason, *self.override_reasons]
        said = {
            "outcome": self.outcome,
            "outcomeTimestamp": f"{self.outcome_timestamp.isoformat()}Z",
            "acceptedSuggestions": [each.model_dump() for each in self.accepted_suggestions or ()],
            "overrideReasons": [reason.model_dump(by_alias=True) for reason in reasons],
        }
        return dict(pruned(said))


class FeedbackRequest(_Message):
    feedback: list[CardFeedback] = Field(max_length=_MOST_FEEDBACK, fail_fast=True)


@dataclass(frozen=True)
class FeedbackReceipt:
    recorded: Annotated[int, Field(description="Items that are in the audit trail, once each.")]
    unknown: Annotated[int, Field(description="Items about no card on record. They are dropped.")]
