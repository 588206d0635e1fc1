"""The audit trail, and queries on it."""

from dataclasses import dataclass, field
from datetime import date as Day  # noqa: N812 - a field is named date
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from reticent.schemas.features import Encoding
from reticent.schemas.notices import Notice
from reticent.schemas.requests import Moment, PlainText, PredictResponse

LONGEST_PAGE = 1000

OutcomeSource = Literal["person", "hook", "bundle", "export"]
_SOURCE = "`person` is also any program that sends outcomes. The others are how a chart came."
_WAITING = "Whether it is a chart's that monitoring will count once an export has reached it."

PageStart = Annotated[
    str | None, Field(pattern="^[0-9a-f-]{36}$", description="The last page's `next`.")
]
NextPage = Annotated[str | None, Field(description="Send as `after` for more. Null at the end.")]
PageSize = Annotated[int, Field(ge=1, le=LONGEST_PAGE)]


class _Query(BaseModel):
    # A misspelt query is refused, or it would select every patient.
    model_config = ConfigDict(extra="forbid")


class OnePatient(_Query):
    patient: PlainText


class RecordQuery(_Query):
    patient: PlainText | None = None
    model: PlainText | None = None
    version: PlainText | None = None
    since: Moment | None = Field(default=None, description="Made at this time or later.")
    before: Moment | None = Field(default=None, description="Made before this time.")
    due: bool = Field(
        default=False, description="Only those whose outcome is due and missing. Needs `model`."
    )


class PageQuery(RecordQuery):
    after: PageStart = None
    limit: PageSize = 100
    words: bool = Field(default=False, description="Add `wording` to each record.")


@dataclass(frozen=True)
class OutcomeReport:
    outcome: Annotated[str | None, Field(description="Null withdrew the one before.")]
    time: datetime
    caller: str
    date: Annotated[Day | None, Field(description="When it happened, if that was given.")] = None
    source: Annotated[OutcomeSource, Field(description=_SOURCE)] = "person"
    resource: Annotated[str | None, Field(description="The chart's, as `Condition/12`.")] = None
    waiting: Annotated[bool, Field(description=_WAITING)] = False
    censored_on: Annotated[
        Day | None, Field(description="The last contact, if monitoring counts that for a death.")
    ] = None
    id: Annotated[str, Field(description="For a correction's `replaces`.")] = ""


class OutcomeQuery(_Query):
    patient: PlainText
    model: PlainText | None = None


@dataclass(frozen=True)
class PatientOutcome:
    """What has been reported of a patient under one model, with or without predictions."""

    model: str
    standing: Annotated[OutcomeReport | None, Field(description="The report that stands.")]
    reports: Annotated[list[OutcomeReport], Field(description="Oldest first.")]


@dataclass(frozen=True)
class PatientOutcomes:
    outcomes: list[PatientOutcome]


@dataclass(frozen=True)
class Feedback:
    time: datetime
    caller: str
    content: Annotated[dict[str, Any], Field(description="What the clinician did with the card.")]


@dataclass(frozen=True)
class Withdrawal:
    """Who withdrew a prediction, when and why, and whether that was undone."""

    time: datetime
    caller: str
    reason: str
    undone: datetime | None
    undone_by: str | None


class WithdrawalRequest(BaseModel, extra="forbid", str_strip_whitespace=True):
    reason: str = Field(
        min_length=1,
        max_length=1000,
        pattern=r"^[^\x00]*$",
        description="What was wrong. It is kept with the record, and erased with it.",
        examples=["These were another patient's values."],
    )


@dataclass(frozen=True)
class WithdrawalReceipt:
    prediction_id: str
    withdrawn: bool
    changed: Annotated[bool, Field(description="False if it was so already.")]
    withdrawals: Annotated[
        list[Withdrawal],
        Field(description="Oldest first. Only the caller's own, unless they may see the record."),
    ]


@dataclass(frozen=True)
class RecordWording:
    """A record in a few words, for a list. The words may change in any release."""

    event: Annotated[
        str | None, Field(description="As it reads after `risk of`. Several classes may have none.")
    ]
    answer: str
    risk: str | None
    risks: Annotated[list[str], Field(description="For each of the result's `risks`.")]
    cutoffs: Annotated[str | None, Field(description="The result's, if it has any.")] = None
    classes: Annotated[dict[str, str], Field(description="By label, such as the outcome's.")] = (
        field(default_factory=dict)
    )


@dataclass(frozen=True)
class RecordedVisit:
    """An earlier visit that a prediction was given."""

    as_of: Annotated[datetime, Field(description="Worked out from `years_before`.")]
    years_before: Annotated[float, Field(description="Before the visit that was predicted.")]
    features: Annotated[dict[str, float | str], Field(description="Those that were measured.")]


@dataclass(frozen=True)
class Record:
    """One prediction as it was asked for and given, and what has been reported since."""

    prediction_id: str
    time: datetime
    as_of: Annotated[datetime, Field(description="When the patient was assessed.")]
    caller: str
    model: str
    version: str
    threshold: Annotated[float | None, Field(description="Null where the classes' differ.")]
    positive_class: Annotated[str | None, Field(description="Null with several classes.")]
    patient: Annotated[str | None, Field(description="The id that the caller gave, if any.")]
    features: Annotated[dict[str, float | str | None], Field(description="As the model read them.")]
    result: Annotated[dict[str, Any], Field(description="The prediction that was returned.")]
    outcome: str | None
    outcome_history: Annotated[list[OutcomeReport], Field(description="Oldest first.")]
    context: Annotated[dict[str, Any] | None, Field(description="From FHIR or CDS Hooks.")]
    feedback: list[Feedback]
    thresholds: Annotated[dict[str, float], Field(description="By class.")] = field(
        default_factory=dict
    )
    horizon: Annotated[float | None, Field(description="In years, if one was recorded.")] = None
    outcome_date: Day | None = None
    example: Annotated[bool, Field(description="Whether the patient was made up.")] = False
    wording: Annotated[RecordWording | None, Field(description="With `words`.")] = None
    history: Annotated[
        list[RecordedVisit] | None,
        Field(description="Oldest first. Empty for a first visit, and null if it was unknown."),
    ] = None
    outcome_source: Annotated[OutcomeSource | None, Field(description=_SOURCE)] = None
    outcome_resource: Annotated[str | None, Field(description="If a chart reported it.")] = None
    outcome_waiting: Annotated[bool, Field(description=_WAITING)] = False
    withdrawn: Annotated[bool, Field(description="If so, it counts nowhere.")] = False
    withdrawals: Annotated[list[Withdrawal], Field(description="Oldest first.")] = field(
        default_factory=list
    )


@dataclass(frozen=True)
class Review:
    """A recorded prediction, with the reasons and words that its own version gives for it."""

    record: Record
    reply: Annotated[
        PredictResponse | None, Field(description="Null if that version can no longer be loaded.")
    ]


@dataclass(frozen=True)
class Revision:
    revision: Annotated[str, Field(description="It says nothing but whether it is the same.")]


@dataclass(frozen=True)
class Page:
    """Records, oldest first."""

    predictions: list[Record]
    next: NextPage


Action = Literal[
    "predict",
    "read",
    "export",
    "withdraw",
    "reinstate",
    "erase",
    "prune",
    "prune_accesses",
    "refresh",
    "audit",
    "acknowledge",
    "create_key",
    "revoke_key",
    "sign_in",
    "sign_out",
    "refuse",
    "backup",
    "restore",
]


class AccessQuery(_Query):
    patient: PlainText | None = Field(default=None, description="Who looked at this patient?")
    caller: PlainText | None = None
    action: Action | None = None
    since: Moment | None = None
    before: Moment | None = None
    after: PageStart = None
    limit: PageSize = 100


@dataclass(frozen=True)
class Access:
    """One entry of the access log. It names no patient."""

    id: str
    time: datetime
    caller: str
    address: Annotated[str | None, Field(description="The caller's, if they came by HTTP.")]
    request_id: str | None
    action: Annotated[str, Field(description="One of those that `action` selects.")]
    count: Annotated[int, Field(description="Of records, or of refused requests.")]
    detail: dict[str, Any]


@dataclass(frozen=True)
class AccessPage:
    """Entries, oldest first."""

    accesses: list[Access]
    next: NextPage


class OutcomeTableOptions(_Query):
    filename: str = Field(default="table.csv", max_length=256, description="Its ending counts.")
    id: str = Field(default="prediction_id", description="The column of prediction ids.")
    # Not `patient`, which everywhere else takes an id. An error would repeat it as a column's name.
    patient_column: str | None = Field(
        default=None,
        description="The column of patients' ids, to report by patient. By default `patient`, "
        "for the rows that have no prediction id.",
    )
    model: PlainText | None = Field(
        default=None, description="For rows by patient that name none in a column `model`."
    )
    target: str = Field(default="outcome", description="The column of outcomes.")
    date: str | None = Field(default=None, description="Of their dates. By default `outcome_date`.")
    date_format: str | None = Field(default=None, max_length=64, description="Such as `%d/%m/%Y`.")
    correction: bool = Field(default=False, description="As in `POST /outcomes`, for every row.")
    confirm: PlainText | None = Field(
        default=None, description="A preview's. If other changes would be made, the reply is 409."
    )
    sheet: str | None = Field(default=None, description="The sheet of a workbook.")
    encoding: Encoding | None = Field(default=None, description="Of the text, such as `cp1251`.")


@dataclass(frozen=True)
class ImportedOutcomes:
    """What became of a table of outcomes."""

    statuses: Annotated[dict[str, int], Field(description="How many outcomes got each status.")]
    empty: Annotated[int, Field(description="The rows without an outcome, which were skipped.")]
    warnings: list[Notice]


@dataclass(frozen=True)
class Me:
    name: Annotated[str, Field(description="As the records name this caller.")]
    rights: list[str]


class DeclineQuery(_Query):
    patient: PlainText | None = None
    model: PlainText | None = None
    reason: PlainText | None = None
    after: PageStart = None
    limit: PageSize = 100


@dataclass(frozen=True)
class DeclinedPatient:
    """The last time that a model declined a patient's chart for one reason."""

    patient: str
    model: str
    reason: str
    time: datetime
    version: str
    mapping: str
    caller: str


@dataclass(frozen=True)
class DeclinePage:
    declined: list[DeclinedPatient]
    next: NextPage
