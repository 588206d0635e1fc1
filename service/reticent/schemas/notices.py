"""A warning about a cohort or a model."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Notice:
    """Something that a model's users should know. Its `code` is permanent."""

    code: str
    message: str
    column: str | None = None
    severity: Literal["error", "warning", "note"] = "warning"
    """A note only says how something was read. An error stops training."""
