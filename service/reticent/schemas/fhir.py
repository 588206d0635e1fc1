"""The outside of a FHIR Bundle, and what a mapping reads from it. ``ehr/fhir`` reads the inside."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field


class Bundle(BaseModel, extra="allow"):
    """FHIR R4: one Patient, with their Observations and Conditions."""

    resource_type: Literal["Bundle"] = Field(alias="resourceType")
    entry: list[Any] | None = None

    @property
    def content(self) -> dict[str, Any]:
        return {**(self.model_extra or {}), "resourceType": "Bundle", "entry": self.entry}


Json = dict[str, Any]


def items(value: Any) -> list[Any]:
    """Take a single item in place of a list too, as JSON made from XML has it."""
    return value if isinstance(value, list) else [] if value is None else [value]


def pruned(value: Any) -> Any:
    """Leave out what is null or empty, which neither FHIR nor CDS Hooks allows."""
    empty: tuple[Any, ...] = (None, "", [], {})
    if isinstance(value, dict):
        return {key: kept for key, item in value.items() if (kept := pruned(item)) not in empty}
    if isinstance(value, list):
        return [kept for item in value if (kept := pruned(item)) not in empty]
    return value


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
class EarlierResult:
    feature: str
    value: float | str
    date: str | None
    reference: str | None
    remark: str | None


@dataclass(frozen=True)
class HistoryReading:
    date: Annotated[str, Field(description="Of the current visit.")]
    earlier: Annotated[list[EarlierResult], Field(description="Oldest first.")]
    carried: Annotated[
        list[str], Field(description="The features whose current values are of an earlier visit.")
    ]
    unknown: Annotated[list[str], Field(description="Why the history is unknown, if it is.")]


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
    history: Annotated[HistoryReading | None, Field(description="Null if the model uses none.")]
