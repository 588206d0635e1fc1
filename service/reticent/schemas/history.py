"""What a model makes of a patient's earlier visits."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

MOST_VISITS = 200
"""Earlier ones, of one patient. A request may hold no more, and of a table the latest count."""


@dataclass(frozen=True)
class HistoryUse:
    """Which earlier visits a model reads."""

    features: Annotated[tuple[str, ...], Field(description="Those whose earlier values count.")]
    look_back: Annotated[float, Field(description="In years. An older visit is not used.")]
    time_of_day: Annotated[bool, Field(description="Whether it counts, or only the date.")] = False


@dataclass(frozen=True)
class Trend:
    """How one feature went over the visits that were used, this one included."""

    measurements: int
    years: Annotated[float, Field(description="From the first measurement to this visit.")]
    per_year: Annotated[
        float | None, Field(description="The least-squares slope. Null for one measurement.")
    ]
    earlier: Annotated[
        float, Field(description="The mean before this visit. Of two categories, the second is 1.")
    ]
