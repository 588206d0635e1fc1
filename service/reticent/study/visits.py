"""The parts of a study that say which rows count, and how visits become outcomes."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, Field, model_validator

from reticent.schemas.features import Text, Texts
from reticent.study.durations import Horizons, TimeUnit
from reticent.tables.dates import gives_year_and_month
from reticent.text import as_text, fold, fold_value

DEATH = re.compile(r"(?<!not )(?<!no )\b(?:dead|deaths?|died|deceased)\b")
_CODE = re.compile(r"\d+|yes|y|true|t")
_FILE_NAME = re.compile(r"[^/\\]+")  # so that a model, which stores its study, names no folder


def means_death(text: str) -> bool:
    """A "relapse or death" is more than that."""
    words = re.sub(r"[\W\d_]+", " ", fold(text))
    return bool(DEATH.search(words)) and " or " not in words


def _usable(date_format: str) -> str:
    if not gives_year_and_month(date_format):
        raise ValueError('expected codes for the day, month and year, such as "%d/%m/%Y"')
    return date_format


DateFormat = Annotated[str, AfterValidator(_usable)]


class Condition(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """What a column must hold for a row to be included. A missing value never qualifies."""

    min: float | None = None
    max: float | None = None
    values: Texts = ()
    present: Literal[True] = True

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.values and self.is_range:
            raise ValueError("give either values or a range")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is above max")
        return self

    @property
    def is_range(self) -> bool:
        return self.min is not None or self.max is not None

    def failure(self, name: str) -> str:
        """Say why a row that fails is left out."""
        faults = ["missing"]
        faults += [f"under {as_text(self.min)}"] if self.min is not None else []
        faults += [f"over {as_text(self.max)}"] if self.max is not None else []
        faults += ["not " + " or ".join(self.values)] if self.values else []
        return f"{name} is {' or '.join(faults)}"


class Visits(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """How to label visits by what happened within a time window. See docs/guides/visits.md."""

    window: Horizons
    unit: TimeUnit
    time: Text | None = None
    date_format: DateFormat | None = None
    take: Literal["baseline", "all"] = "all"
    labels: tuple[Text, Text] = ("stable", "converter")

    diagnosis: Text | None = None
    event: Text | None = None
    event_time: Text | None = None
    onset: Texts = ()
    eligible: Texts = ()
    other: Texts = ()
    competing: Texts = ()
    censoring: Literal["weight", "drop"] = "weight"
    dating: Literal["interval", "exact"] | None = None
    """Never None once it is read, so that a model stores which kind it has."""
    gap: float | None = Field(default=None, gt=0)
    """The usual years from the last visit without the event to the one that found it."""
    lag: float | None = Field(default=None, ge=0)
    """The years before the table's last date in which events are known sooner than contacts."""
    history: Text | None = None
    """The name of the file that ``reticent charts cohort`` wrote beside the table."""

    @model_validator(mode="after")
    def _one_shape(self) -> Self:
        if bool(self.diagnosis) == bool(self.event):
            raise ValueError("name either a diagnosis column, or an event column with event_time")
        if self.diagnosis and not (self.time and self.onset and self.eligible):
            raise ValueError("diagnosis needs time, onset and eligible")
        if bool(self.event) != bool(self.event_time) or (self.event and self.eligible):
            raise ValueError("event_time goes with event, and eligible with diagnosis")
        if self.unit == "dates" and not self.time:
            raise ValueError("dates need a time column")
        if self.date_format and self.unit != "dates":
            raise ValueError('date_format needs unit = "dates"')
        if self.lag and not (self.event and self.unit == "dates"):
            raise ValueError('lag needs an event column, and unit = "dates"')
        if self.history and self.unit != "dates":
            raise ValueError('history needs unit = "dates"')
        if self.history and not _FILE_NAME.fullmatch(self.history):
            raise ValueError("history is the name of a file beside the table, without a folder")
        for values in (self.labels, (*self.onset, *self.eligible, *self.other, *self.competing)):
            if len(set(map(fold_value, values))) < len(values):
                raise ValueError("a label or a value is listed twice")
        columns = [fold(name) for name in (self.time, *self.outcome_columns) if name]
        if len(set(columns)) < len(columns):
            raise ValueError("time, diagnosis, event and event_time must be different columns")
        return self

    @model_validator(mode="after")
    def _settled_dating(self) -> Self:
        if self.dating == "interval" and self.censoring == "drop":
            raise ValueError('censoring = "drop" dates an onset at its visit, so leave out dating')
        if self.dating == "interval" and not self.time:
            raise ValueError('dating = "interval" needs a time column')
        if self.dating is None:
            found = self.diagnosis and self.censoring != "drop" and not self.predicts_death
            self.__dict__["dating"] = "interval" if found else "exact"
        return self

    @property
    def predicts_death(self) -> bool:
        """By the onset's words, or by the column's name where its values are codes."""
        coded = all(_CODE.fullmatch(fold_value(value)) for value in self.onset)
        return all(map(means_death, self.outcome_columns[:1] if coded else self.onset))

    @property
    def least_gap(self) -> float:
        """The years between two of a patient's rows that are predicted, at least."""
        windows = self.window if isinstance(self.window, tuple) else (self.window,)
        return min(25 / 365.25, min(windows) / 24)

    @property
    def spreads_onsets(self) -> bool:
        return self.dating == "interval" and self.censoring != "drop"

    @property
    def outcome_columns(self) -> list[str]:
        """These tell the future, so they are never features."""
        return [name for name in (self.diagnosis, self.event, self.event_time) if name]
