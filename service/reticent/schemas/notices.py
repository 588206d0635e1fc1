"""A warning about a cohort or a model."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Notice:
    """Something that a model's users should know. docs/training.md lists the permanent codes."""

    code: str
    message: str
