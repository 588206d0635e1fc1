"""How a model did within one group of patients."""

from dataclasses import dataclass


@dataclass(frozen=True)
class GroupFigures:
    column: str
    name: str
    rows: int
