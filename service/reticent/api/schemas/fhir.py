"""The outside of a FHIR Bundle. Its inside is read leniently, in ``api/fhir``."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field


class Bundle(BaseModel):
    """FHIR R4: one Patient, with their Observations and Conditions."""

    model_config = ConfigDict(extra="allow")

    resource_type: Literal["Bundle"] = Field(alias="resourceType")
    entry: list[Any] | None = None

    @property
    def content(self) -> dict[str, Any]:
        return {**(self.model_extra or {}), "resourceType": "Bundle", "entry": self.entry}
