"""What became of an export's patients when a cohort was made of them, or they were scored."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import date, datetime
from pathlib import Path

from reticent.schemas.notices import Notice


@dataclass(frozen=True)
class LeftOut:
    """Patients and days that gave no row, for one reason."""

    reason: str
    patients: int
    """Those without any row. Each counts under the reason of their first day."""
    days: int
    """Days on which a mapped Observation became known, also of patients who have other rows."""


@dataclass(frozen=True)
class ChartCohort:
    """The files that ``cohort_from_charts`` wrote, and whom they hold."""

    table: Path
    history: Path
    study: Path | None
    """None if the mapping has no ``[fhir.events]``, so that there is no outcome to train on."""
    horizons: tuple[float, ...]
    patients: int
    rows: int
    statuses: dict[str, int]
    """The patients whose follow-up ended in ``event``, ``competing`` and ``last_contact``."""
    left_out: tuple[LeftOut, ...]
    gaps: dict[str, float]
    """Each feature's share of the rows that have no value."""
    warnings: tuple[Notice, ...]


@dataclass
class Scoring:
    """What one run of ``score_charts`` did, in numbers of patients."""

    model: str
    version: str
    at: datetime
    """The time at which the charts were read, and the predictions are dated."""
    patients: int
    scored: Counter[str] = field(default_factory=Counter)
    """The new predictions, by their answer."""
    unchanged: int = 0
    assessed_since: int = 0
    """Those who have a prediction from a later chart."""
    declined: Counter[str] = field(default_factory=Counter)
    """By the first reason."""
    outcomes: Counter[str] = field(default_factory=Counter)
    """By what became of the report, such as ``recorded`` or ``unchanged``."""
    counted_until: date | None = None
    """The day up to which this export lets monitoring count outcomes, if it does."""
    warnings: list[Notice] = field(default_factory=list)
