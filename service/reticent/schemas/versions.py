"""A model's versions."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import BaseModel, Field

from reticent.schemas.validation import Figures


class Lineage(BaseModel):
    """How a refresh or a recalibration made this version from another."""

    parent: str
    basis: str
    """A digest of the rows and settings that it had to work with."""
    check: str
    """What the check found, in words."""


@dataclass(frozen=True)
class Version:
    version: str
    current: bool
    created: str | None = None
    rule: str | None = None
    patients: int | None = None
    parent: Annotated[str | None, Field(description="The version that it was made from.")] = None
    check: Annotated[str | None, Field(description="What was found in making it.")] = None
    problem: Annotated[str | None, Field(description="Why it cannot be read.")] = None
    recalibrated: Annotated[bool, Field(description="Or else a parent was refreshed.")] = False


@dataclass(frozen=True)
class LocalFigures:
    """How a model did on a site's patients, none of whom had a part in its risks."""

    predicted: Annotated[float | None, Field(description="The mean risk.")]
    observed: Annotated[float | None, Field(description="The share of them with the outcome.")]
    slope: Annotated[float | None, Field(description="Of calibration. Under 1 is too extreme.")]
    brier: float | None
    auc: float | None
    answers: Annotated[Figures, Field(description="At the version's own thresholds.")]


@dataclass(frozen=True)
class Recalibrated:
    """What recalibrating to a site's patients changed. `after` is cross-validated."""

    patients: int
    before: LocalFigures
    after: LocalFigures
