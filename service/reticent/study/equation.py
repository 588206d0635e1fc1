"""A published regression equation, as a study states it."""

from pydantic import BaseModel, ConfigDict, Field

from reticent.schemas.features import Text


class PublishedEquation(BaseModel):
    """The log-odds of the positive class."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    intercept: float = 0.0
    coefficients: dict[Text, float | dict[Text, float]] = Field(min_length=1)
    """By feature: one for each unit of a number, or one for each category but the reference."""
