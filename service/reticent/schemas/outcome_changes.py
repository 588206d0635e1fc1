"""What reports of outcomes would change, before they are stored."""

from dataclasses import dataclass
from datetime import date as Day  # noqa: N812 - a field is named date
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from reticent.schemas.records import ImportedOutcomes, OutcomeReport
from reticent.schemas.requests import PlainText, Status

_IF_ALLOWED = "Needs the right `records`."


@dataclass(frozen=True)
class OutcomeChange:
    """One report, and what it would meet in the records."""

    row: Annotated[int | None, Field(description="In a table, as a spreadsheet numbers it.")]
    prediction_id: Annotated[str | None, Field(description="Null for a report by patient.")]
    patient: Annotated[str | None, Field(description=f"As it was sent. Or else: {_IF_ALLOWED}")]
    outcome: Annotated[str | None, Field(description="As it would be stored. Null withdraws.")]
    date: Day | None
    status: Status
    standing: Annotated[
        list[OutcomeReport], Field(description=f"The reports that stand now. {_IF_ALLOWED}")
    ]
    replaces: Annotated[list[str], Field(description="Their ids, to send with the report.")]


@dataclass(frozen=True)
class OutcomeChanges:
    changes: Annotated[list[OutcomeChange], Field(description="In the order of the request.")]


@dataclass(frozen=True)
class OutcomePreview(ImportedOutcomes):
    """What a table would change. Nothing has been stored."""

    changes: Annotated[list[OutcomeChange], Field(description="For each row with an outcome.")]
    confirm: Annotated[str, Field(description="Send it with the table, to store just this.")]


class SheetQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    model: PlainText | None = Field(default=None, description="May be left out when one is loaded.")
