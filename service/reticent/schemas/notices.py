"""A warning about a cohort or a model."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Notice:
    """Something that a model's users should know. Its `code` is permanent."""

    code: str
    message: str
