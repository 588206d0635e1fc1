"""Queries on the audit trail. A misspelt one is refused, or it would select every patient."""

from pydantic import BaseModel, ConfigDict, Field

from reticent.api.schemas.predictions import Moment, PlainText
from reticent.records.lookup import LONGEST_PAGE, Selection


class OnePatient(BaseModel):
    model_config = ConfigDict(extra="forbid")

    patient: PlainText


class RecordQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    patient: PlainText | None = None
    model: PlainText | None = None
    version: PlainText | None = None
    since: Moment | None = Field(default=None, description="Made at this time or later.")
    before: Moment | None = Field(default=None, description="Made before this time.")

    def selection(self) -> Selection:
        return Selection(self.patient, self.model, self.version, self.since, self.before)


class PageQuery(RecordQuery):
    after: str | None = Field(
        default=None, pattern="^[0-9a-f-]{36}$", description="The last page's `next`."
    )
    limit: int = Field(default=100, ge=1, le=LONGEST_PAGE)
