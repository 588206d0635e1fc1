"""What a mapping reads from a chart."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field


@dataclass(frozen=True)
class PassedOver:
    why: str
    reference: str | None


@dataclass(frozen=True)
class FeatureReading:
    feature: str
    value: Annotated[float | str | None, Field(description="Null if it is missing or unusable.")]
    date: str | None
    reference: str | None
    remark: str | None
    unusable: Annotated[str | None, Field(description="Why the current result cannot be used.")]
    passed_over: list[PassedOver]


@dataclass(frozen=True)
class ChartReading:
    model: str
    version: str
    mapping: str
    patient: str
    declined: Annotated[list[str], Field(description="Why the model would not be asked.")]
    cautions: list[str]
    features: list[FeatureReading]
    unmapped: Annotated[
        dict[str, int], Field(description="The Observations that no feature reads, by their codes.")
    ]
