"""What the words of an answer need to know of a model, at some thresholds."""

from collections.abc import Mapping
from dataclasses import dataclass

from reticent.schemas.features import Column
from reticent.schemas.groups import Population
from reticent.schemas.predictions import Names
from reticent.schemas.thresholds import Thresholds
from reticent.schemas.validation import Figures
from reticent.wording.numbers import percent_between


@dataclass(frozen=True)
class Facts:
    names: Names
    competing: str
    """The competing event's name."""
    statements: Mapping[str, str] | None
    """By class, the study's own words for an answer. None unless it names its outcome."""
    columns: Mapping[str, Column]
    thresholds: Thresholds
    cutoffs: tuple[float, float] | None
    """If the thresholds are cut-offs on the risk."""
    estimate: str
    """What an estimate is: a chance, a vote, a distance or a certified level."""
    by_risk: bool
    """Whether one risk decides, and not the pairs' votes."""
    ignores_dissent: bool
    """Whether the surest vote answers, though others oppose it."""
    averages_gaps: bool
    validation: Mapping[str, Figures]
    """By class, at the nearest validated threshold that is no higher than its own."""
    withheld: tuple[str, ...]
    """The classes that are never answered."""
    cases: int
    """In validation."""
    weighted: bool
    """Whether how many answers were right is an estimate."""
    sampled: bool
    """Whether the share that was answered is one too."""
    population: Population | None
    ranges: Mapping[str, tuple[float, float]]
    """Where 95% of each numeric feature's values lay."""
    uses_history: bool
    several: bool
    """Whether there are three classes or more, each with a chance, and so no risk."""
    ordered: bool
    sensitivity: float | None
    """Of several classes, the share of its own patients for whom each stays possible."""
    coverage: float | None
    """How often the possible classes held the true one, if validated at these thresholds."""
    groups: tuple[str | None, str | None] = (None, None)
    """Those of one patient's groups that made either of the ``cutoffs`` stricter."""

    @property
    def in_validation(self) -> str:
        """Patients without outcomes can move the risks, but cannot validate them."""
        if self.population and self.population.basis == "site":
            return "Not at this site, but in the cohort's validation"
        return "In validation"

    def risk(self, chance: float) -> str:
        return percent_between(chance, self.cutoffs)
