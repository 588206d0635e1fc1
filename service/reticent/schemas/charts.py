"""What became of an export's patients when a cohort was made of them."""

from dataclasses import dataclass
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
