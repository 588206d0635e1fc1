"""The population that a model's risks are for, and the groups within it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from reticent.arrays import Bools, Floats

MISSING = "(missing)"


@dataclass(frozen=True)
class Population:
    """The share of patients with the outcome that a model's risks assume."""

    prevalence: float
    basis: Literal["cohort", "weights", "stated", "site"]
    """The cohort as it is or as its sampling weights have it, a stated prevalence, or one that was
    stated for another site's unlabelled patients."""
    equal_classes: bool = False
    """Whether it comes from exactly equal classes, which were probably chosen so."""


@dataclass(frozen=True)
class Grouping:
    """One column's groups. The last is that of the patients who lack the value."""

    column: str
    names: tuple[str, ...]
    levels: tuple[float, ...] = ()
    """Each group's number, or its category's position."""
    edges: tuple[float, ...] = ()
    """In their place, the numbers between bands. Each belongs to the band below it."""

    def members(self, values: Floats) -> Bools:
        """Return (n, groups) from the column's values (n,). An unlisted value is in no group."""
        cells = values[:, None]
        if self.edges:
            inside = (cells > (-np.inf, *self.edges)) & (cells <= (*self.edges, np.inf))
        else:
            inside = cells == np.array(self.levels)
        return np.concatenate([inside, np.isnan(cells)], axis=1)
