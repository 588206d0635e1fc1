"""An uploaded table's options and reply."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from reticent.schemas.features import Encoding
from reticent.schemas.notices import Notice
from reticent.schemas.predictions import Cutoffs, Guarantee, Names
from reticent.schemas.requests import A_HORIZON, IN_A_QUERY, NEW_ONLY, QueryThreshold, Reused
from reticent.schemas.times import DateOrder


class TableOptions(BaseModel, extra="forbid", allow_inf_nan=False):
    model: str | None = Field(default=None, description="May be left out when one is loaded.")
    version: str | None = Field(default=None, description="By default the current one.")
    threshold: QueryThreshold = Field(default_factory=list, description=IN_A_QUERY)
    horizon: float | None = Field(default=None, description=A_HORIZON)
    suggest: bool = Field(default=False, description="Add the column `next_tests`.")
    history: bool = Field(
        default=False,
        description="The rows are visits. Each is predicted with its patient's earlier rows.",
    )
    filename: str = Field(
        default="table.csv",
        max_length=256,
        description="Only its ending counts, and gives the format: `.xlsx` or `.csv.gz` will do.",
    )
    id: str | None = Field(default=None, description="The column that names the patient.")
    no_id: bool = Field(default=False, description="No column names the patient.")
    date: str | None = Field(default=None, description="The column of dates, if not `as_of`.")
    no_date: bool = Field(default=False, description="Every row was assessed today.")
    date_order: DateOrder | None = Field(default=None, description="For dates such as 01/02/2024.")
    record: Literal["all", "new", "none"] = Field(
        default="all",
        description=f"{NEW_ONLY} With `none`, every row must have such a record.",
    )
    decimal: Literal[".", ","] | None = Field(default=None, description="Where it is unclear.")
    sheet: str | None = Field(default=None, description="The sheet of a workbook.")
    encoding: Encoding | None = Field(default=None, description="Of the text, such as `cp1251`.")


@dataclass(frozen=True)
class TableRow:
    id: str
    prediction_id: str
    predicted_class: str
    reason: str | None
    risk: float | None
    risk_words: Annotated[str | None, Field(description="As the page shows it.")]
    warnings: Annotated[int, Field(description="How many it has.")]
    visits_used: int | None = None
    as_of: Annotated[datetime | None, Field(description="If the table dates its rows.")] = None
    possible_classes: Annotated[
        list[str] | None, Field(description="With several classes. The likeliest is first.")
    ] = None
    probability: Annotated[float | None, Field(description="Of the first of those.")] = None
    cutoffs: Annotated[Cutoffs | None, Field(description="As in a prediction.")] = None


@dataclass(frozen=True)
class TableResponse:
    model: str
    version: str
    threshold: Annotated[float | None, Field(description="Null where the classes' differ.")]
    thresholds: Annotated[dict[str, float], Field(description="By class.")]
    guarantee: Annotated[Guarantee | None, Field(description="From the `certified` rule only.")]
    patients: int
    answered: Annotated[dict[str, int], Field(description="By predicted class.")]
    unanswered: Annotated[dict[str, int], Field(description="By reason.")]
    warned: Annotated[int, Field(description="How many rows have warnings of their own.")]
    warnings: Annotated[list[Notice], Field(description="About the table or the model.")]
    csv: str
    horizon: Annotated[float | None, Field(description="In years, if there is one.")] = None
    rows: list[TableRow] = field(default_factory=list)
    names: Names | None = None
    reused: Reused = field(default_factory=list)
