"""How a model's version is doing in service."""

from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from reticent.schemas.notices import Notice
from reticent.schemas.requests import PlainText
from reticent.schemas.validation import AnswerCounts, Rate, Sets, Zones

GroupMeasure = Literal["accuracy", "sensitivity", "specificity", "possible_classes", "risk"]


@dataclass(frozen=True)
class FailedGroup:
    """A group whose own evidence would have raised the alarm."""

    column: str
    name: str
    title: Annotated[str, Field(description="Both, as in `sex is female`.")]
    measures: Annotated[tuple[GroupMeasure, ...], Field(description="Most evidence first.")]
    message: Annotated[str, Field(description="A sentence that names the group and its faults.")]


@dataclass(frozen=True)
class Cause:
    """One thing that an alarm found wrong."""

    name: Annotated[str, Field(description="A feature, a class, a rate, or a group's title.")]
    measure: Annotated[
        GroupMeasure | None,
        Field(description="The promise that failed, if the name leaves a doubt."),
    ] = None


@dataclass(frozen=True)
class Alarm:
    raised: bool
    """Whether the evidence has ever reached the limit."""
    observations: int
    raised_at: int | None
    """How many observations there were when it first did."""
    log10_evidence: float
    """The highest so far, from 0. Chance alone takes it to x with probability at most 10**-x."""
    log10_limit: float
    leading: tuple[str, ...]
    """The features or classes with most evidence, strongest first. Empty unless raised.

    If only groups raised it, these are their titles.
    """
    groups: tuple[FailedGroup, ...] = ()
    """Most evidence first. Only the accuracy alarm has any."""
    causes: tuple[Cause, ...] = ()
    """All that it found wrong. One that no earlier alarm stands for opens a new alarm."""


@dataclass(frozen=True)
class OutcomeCounts:
    """Patients, by the state of their outcome."""

    counted: Annotated[int, Field(description="Due and reported. Accuracy rests on these alone.")]
    waiting: Annotated[int, Field(description="Not yet due, whether or not it has been reported.")]
    missing: Annotated[int, Field(description="Due and not reported.")]
    censored: Annotated[
        int, Field(description="Of those counted: last seen before the horizon, with no event.")
    ] = 0
    early: Annotated[int, Field(description="Of those waiting: reported already.")] = 0


@dataclass(frozen=True)
class ChartOutcomes:
    """Charts are opened more often for the ill, so their outcomes wait for a whole export.

    These are of every version of the model.
    """

    counted_until: Annotated[
        date | None, Field(description="The date of the latest export of the whole population.")
    ]
    waiting: Annotated[int, Field(description="Patients with an outcome that it has not reached.")]


@dataclass(frozen=True)
class Accuracy:
    """Answers given at one threshold, or one for each class, among the patients who count."""

    threshold: Annotated[float | None, Field(description="Null where the classes' differ.")]
    overall: AnswerCounts
    classes: Annotated[dict[str, AnswerCounts], Field(description="By predicted class.")]
    thresholds: Annotated[dict[str, float], Field(description="By class.")] = field(
        default_factory=dict
    )
    horizon: Annotated[float | None, Field(description="In years, if there is one.")] = None
    sets: Annotated[Sets | None, Field(description="Only with several classes.")] = None


@dataclass(frozen=True)
class Alarms:
    drift: Annotated[Alarm, Field(description="Whether the patients have changed.")]
    accuracy: Annotated[
        Alarm,
        Field(
            description="Whether answers fall short of their threshold, or of `promised`. With "
            "several classes it also tests `possible_classes`, and counts patients, not answers. "
            "Within each of `groups` it tests the same, and the risks."
        ),
    ]
    shortfalls: Annotated[
        list[Notice],
        Field(description="The figures that are below their promise, with or without an alarm."),
    ] = field(default_factory=list)


@dataclass(frozen=True)
class RiskGroup:
    """Counted patients of similar risk, or chance of one class, at the model's own horizon."""

    patients: int
    risk: Annotated[
        float, Field(description="Their mean, weighted for censoring as `observed` is.")
    ]
    observed: Annotated[Rate, Field(description="The share who had the event, or the class.")]


@dataclass(frozen=True)
class PeriodGroup(RiskGroup):
    """The same, of those who were assessed in one month, quarter or year."""

    start: date


@dataclass(frozen=True)
class Ratio:
    """With a 90% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class MonitoredGroup:
    """One of the model's groups, with the answers as they were given, at whatever threshold.

    A figure is null where there are too few to tell: under ten patients whose outcome is known.
    """

    column: str
    name: str
    patients: int
    answered: Annotated[dict[str, int], Field(description="By predicted class, from ten patients.")]
    share_answered: Rate | None
    outcomes: Annotated[int, Field(description="Those that count. What follows rests on them.")]
    state: Annotated[
        Literal["failed", "no_alarm", "too_few"],
        Field(
            description="`failed` if the accuracy alarm names it. Otherwise `too_few` until ten "
            "of its known outcomes are of another class than its commonest."
        ),
    ]
    accuracy: Annotated[
        dict[str, Rate | None],
        Field(description="By predicted class. Of two, these are the predictive values."),
    ]
    sensitivity: Annotated[Rate | None, Field(description="As in `zones`. Two classes only.")]
    specificity: Rate | None
    stayed_possible: Annotated[
        dict[str, Rate | None],
        Field(description="In their place with several classes, by true class, as in `sets`."),
    ]
    observed_over_expected: Annotated[
        dict[str, Ratio | None],
        Field(description="For the positive class, or each of several. Empty without risks."),
    ]


@dataclass(frozen=True)
class DayVolume:
    day: Annotated[date, Field(description="In UTC.")]
    predictions: int
    answered: int


AlarmKind = Literal["drift", "accuracy"]


@dataclass(frozen=True)
class RaisedAlarm:
    """One episode. An alarm that clears and rises again, or finds another fault, is a new one."""

    version: str
    alarm: AlarmKind
    raised: Annotated[datetime, Field(description="When it was first seen.")]
    leading: Annotated[
        tuple[str, ...], Field(description="The features, classes and groups that it then named.")
    ]
    acknowledged: datetime | None
    acknowledged_by: str | None
    note: str | None
    id: Annotated[str, Field(description="Give it when you acknowledge the alarm.")] = ""
    causes: tuple[Cause, ...] = ()
    cleared: Annotated[
        datetime | None, Field(description="When the records ceased to show any of its causes.")
    ] = None


@dataclass(frozen=True)
class AlarmList:
    alarms: Annotated[list[RaisedAlarm], Field(description="Of every version, newest first.")]


class Acknowledgement(BaseModel, extra="forbid"):
    version: PlainText
    alarm: AlarmKind
    id: PlainText | None = Field(
        default=None,
        description="Of the alarm that you saw. By default the version's first of that kind.",
    )
    note: str | None = Field(
        default=None,
        max_length=1000,
        pattern=r"^[^\x00]*$",
        description="What was found or done. It is kept for good, so name no patient.",
    )


@dataclass(frozen=True)
class Monitoring:
    """Everything but `predictions` counts each patient once."""

    model: str
    version: str
    predictions: int
    patients: int
    answered: Annotated[dict[str, int], Field(description="By predicted class.")]
    share_answered: float | None
    unanswered: Annotated[dict[str, int], Field(description="By reason.")]
    outcomes: OutcomeCounts
    outcomes_in: Annotated[
        str | None, Field(description="If none counts here yet, the newest version that has some.")
    ]
    accuracy: list[Accuracy]
    alarms: Alarms
    warnings: list[Notice]
    zones: Annotated[
        Zones | None,
        Field(description="Of those counted at the model's own thresholds and horizon."),
    ] = None
    promised: Annotated[
        dict[str, float] | None,
        Field(description="The `sensitivity` and `specificity` that the alarm holds those to."),
    ] = None
    horizon: Annotated[
        float | None, Field(description="The one asked for, or the model's default, in years.")
    ] = None
    calibration: Annotated[list[RiskGroup], Field(description="Lowest risk first.")] = field(
        default_factory=list
    )
    periods: Annotated[list[PeriodGroup], Field(description="Calibration over time.")] = field(
        default_factory=list
    )
    volume: Annotated[list[DayVolume], Field(description="The days with any.")] = field(
        default_factory=list
    )
    sets: Annotated[
        Sets | None,
        Field(description="In place of `zones`, with several classes. Null until one counts."),
    ] = None
    sensitivity: Annotated[
        float | None,
        Field(description="What the alarm holds each class of `sets` to, if that was promised."),
    ] = None
    class_calibration: Annotated[
        dict[str, list[RiskGroup]],
        Field(description="In place of `calibration`, for the chance of each of several classes."),
    ] = field(default_factory=dict)
    class_periods: Annotated[
        dict[str, list[PeriodGroup]], Field(description="Likewise, in place of `periods`.")
    ] = field(default_factory=dict)
    groups: Annotated[
        list[MonitoredGroup], Field(description="Those with any patient, column by column.")
    ] = field(default_factory=list)
    charts: Annotated[
        ChartOutcomes | None, Field(description="Null unless outcomes come from charts.")
    ] = None


@dataclass(frozen=True)
class ComparedVersion:
    version: str
    answers: Annotated[dict[str, int], Field(description="By class, and `unpredictable`.")]
    accuracy: Annotated[list[Accuracy], Field(description="On the same patients for both.")]


@dataclass(frozen=True)
class ShadowComparison:
    """A model's shadow beside the served version, on the patients since the shadow was made."""

    model: str
    since: datetime
    patients: Annotated[int, Field(description="Those whom both scored, each counted once.")]
    unscored: Annotated[int, Field(description="Those whom the shadow could not score.")]
    served: ComparedVersion
    shadow: ComparedVersion
    answers: Annotated[
        dict[str, dict[str, int]], Field(description="By the served answer, then the shadow's.")
    ]
    agreement: Annotated[float | None, Field(description="The share with the same answer.")]
    opposed: Annotated[int, Field(description="The patients who get a different class from each.")]
    risk_difference: Annotated[
        float | None,
        Field(
            description="Its mean absolute size. With several classes, the chance that moves "
            "between them: half the sum of their differences."
        ),
    ]
    outcomes: Annotated[
        int, Field(description="Due and reported, of patients whom neither was fitted on.")
    ]
    warnings: list[Notice]


@dataclass(frozen=True)
class DeclineCounts:
    patients: int
    never_predicted: Annotated[int, Field(description="Of those, with no prediction at any time.")]


@dataclass(frozen=True)
class Declined(DeclineCounts):
    """The patients whose charts a model declined. One patient can have several reasons."""

    reasons: dict[str, DeclineCounts]
