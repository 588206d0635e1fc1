"""A model's versions."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import BaseModel, Field


class Lineage(BaseModel):
    """How a refresh made this version from another."""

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
    parent: Annotated[str | None, Field(description="The version that it refreshed.")] = None
    check: Annotated[str | None, Field(description="What that refresh's check found.")] = None
    problem: Annotated[str | None, Field(description="Why it cannot be read.")] = None
