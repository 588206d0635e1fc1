"""The body of an error."""

from pydantic import BaseModel, Field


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
