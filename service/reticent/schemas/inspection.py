"""What inspecting a table finds."""

from dataclasses import dataclass
from typing import Literal

from reticent.schemas.notices import Notice

Role = Literal["feature", "outcome", "time", "id", "weight", "ignored"]
Kind = Literal["numeric", "categorical", "date", "text"]


@dataclass(frozen=True)
class ColumnSummary:
    name: str
    role: Role
    type: Kind
    missing: int
    min: float | None = None
    max: float | None = None
    categories: tuple[str, ...] = ()
    unit: str | None = None
    description: str | None = None


@dataclass(frozen=True)
class Inspection:
    """The result of ``inspect``: the number of ``rows``, the ``columns`` and the ``findings``.

    A column has a ``name``, a ``role``, a ``type``, a count of ``missing`` cells, and its ``min``
    and ``max`` or its ``categories``. A finding has a ``code``, a ``message``, a ``column`` or
    None, and a ``severity``: error, warning or note.
    """

    rows: int
    columns: tuple[ColumnSummary, ...]
    findings: tuple[Notice, ...]

    @property
    def errors(self) -> tuple[Notice, ...]:
        """The findings for which training would refuse the table."""
        return tuple(finding for finding in self.findings if finding.severity == "error")
