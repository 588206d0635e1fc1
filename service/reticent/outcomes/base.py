"""The interface of every outcome, which as it stands is that of classes known for everyone.

Its methods take the rows' ``FollowUp``. A class without a date counts as seen by the horizon.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from reticent.arrays import Bools, Floats, Ints, Labels
from reticent.classifiers.cox import Hazards
from reticent.metrics.survival import CENSORED, COMPETING, EVENT, FollowUp
from reticent.outcomes.censoring import Design, Weighing, weighable_until
from reticent.outcomes.sample_size import Basis, Prevalence
from reticent.schemas.notices import Notice
from reticent.schemas.validation import Incidence
from reticent.study.durations import YEAR
from reticent.text import fold_value
from reticent.wording.numbers import within

_SAYS_NOTHING_ALONE = re.compile(
    r"[-+]?[\d.]+|yes|no|y|n|t|f|true|false|positive|negative|competing", re.I
)


@dataclass(frozen=True)
class Outcome:
    classes: tuple[str, ...]
    """What an answer can be, in the table's own labels. Of two, the second is positive."""
    horizons: tuple[float, ...] = ()
    """In years, the default first. A diagnosis has none."""
    column: str | None = None
    """The column whose values the classes are, if they are a column's."""
    competing: tuple[str, ...] = ()
    """The table's labels for the events that rule the event out."""
    ordered: bool = field(default=False, kw_only=True)
    """Whether several classes are stages."""
    merged: tuple[tuple[str, str], ...] = field(default=(), kw_only=True)
    """The table's other labels, each with the class that it counts as."""

    dates_events: ClassVar[bool] = False
    """Whether the table says when events came, so that hazards can be fitted and compared."""
    bias: ClassVar[str | None] = None
    """What its labelling does to every figure, if anything."""

    @property
    def horizon(self) -> float | None:
        return self.horizons[0] if self.horizons else None

    @property
    def positive_class(self) -> str | None:
        """The class that a risk is the chance of, if there is one."""
        return self.positive

    @property
    def positive(self) -> str:
        """For what only two classes have."""
        _, positive = self.classes
        return positive

    @property
    def names(self) -> tuple[str, ...]:
        """The classes for a reader: a label such as 1 or T comes with its column, "died = 1"."""
        return tuple(
            f"{self.column} = {label}"
            if self.column and _SAYS_NOTHING_ALONE.fullmatch(label)
            else label
            for label in self.classes
        )

    @property
    def other_name(self) -> str:
        return self.names[0]

    @property
    def event_name(self) -> str:
        return self.names[1]

    @property
    def competing_name(self) -> str:
        """The competing event, by the table's words for it if it has any."""
        words = [label for label in self.competing if not _SAYS_NOTHING_ALONE.fullmatch(label)]
        return f"a competing event ({' or '.join(words)})" if words else "a competing event"

    @property
    def other_meaning(self) -> str:
        """What is true of a patient of the negative class."""
        return f"did not have the outcome{within(self.horizon)}"

    @property
    def labelling(self) -> str | None:
        """How a report says that rows got their class, if the table did not state it."""
        return None

    def at(self, horizon: float) -> Self:
        """The same outcome, with another of its horizons as the default."""
        return replace(self, horizons=(horizon, *(h for h in self.horizons if h != horizon)))

    # Labels and weights

    def label_of(self, text: str) -> int | None:
        """The position of the class that one of the table's labels stands for, in any case."""
        return self._positions.get(fold_value(text))

    @cached_property
    def _positions(self) -> dict[str, int | None]:
        classes = {fold_value(name): label for label, name in enumerate(self.classes)}
        return classes | {fold_value(old): classes.get(fold_value(new)) for old, new in self.merged}

    def labels(self, follow_up: FollowUp) -> Labels:
        return follow_up.labels(self.horizon or 0.0)

    def known(self, follow_up: FollowUp) -> Bools:
        return follow_up.known(self.horizon or 0.0)

    def competed(self, follow_up: FollowUp) -> Bools:
        """Who had a competing event first, by the horizon."""
        return np.equal(follow_up.endings, COMPETING) & (follow_up.years <= (self.horizon or 0.0))

    def weigh(self, follow_up: FollowUp, design: Callable[[], Design]) -> Weighing | None:
        """Let the known rows stand for the others. None leaves each to stand for itself."""
        return None

    def is_followed(self, follow_up: FollowUp) -> bool:
        """Whether a fair share of the rows reached the horizon."""
        return weighable_until(follow_up) >= (self.horizon or 0.0)

    def require_followed(self, follow_up: FollowUp, patients: Ints) -> None:
        """Raise ``HorizonError`` if the rows cannot support the horizon."""

    def censoring_notices(self, lost: int, rows: int) -> list[Notice]:
        """Say what became of the rows whose state at the horizon is unknown."""
        return []

    def swapped(self, follow_up: FollowUp) -> FollowUp:
        """What the rows would say if the event's code and the other were exchanged."""
        endings = np.where(self.labels(follow_up), CENSORED, EVENT)
        years = np.full(len(endings), self.horizon or 0.0)
        return FollowUp(years, endings, weights=follow_up.weights)

    # Fitting and measures

    def hazards(self, rows: Floats, follow_up: FollowUp) -> Hazards | None:
        """A model of the times, which joins the blend."""
        return None

    def has_competing_risk(self, follow_up: FollowUp) -> bool:
        """Whether a model of these rows also gives the risk of a competing event."""
        return False

    def incidence(
        self, follow_up: FollowUp, weighing: Weighing | None = None, features: int = 1
    ) -> Incidence | None:
        """What happened by the horizon, if it takes an estimate to say."""
        return None

    def concordance(self, risks: Floats, follow_up: FollowUp) -> tuple[float, Floats] | None:
        """Harrell's C, and each row's influence on it."""
        return None

    def sample_size_basis(self, follow_up: FollowUp, prevalence: float) -> Basis:
        return Prevalence(prevalence)

    # Outcomes that are reported in service

    def complete(self, reported: FollowUp, horizons: Floats | None = None) -> FollowUp:
        """Give a time to the outcomes that came without a date, by their rows' ``horizons``.

        A dated one stays exact, unless the outcome is an ``OnsetBetweenVisits``.
        """
        if self.horizon is None:  # a diagnosis is what it is, whenever it came
            return replace(reported, years=np.zeros(len(reported.years)), previous=None)
        return reported.completed(self.horizon if horizons is None else horizons)

    def undated_notices(self, reported: FollowUp) -> list[Notice]:
        """Warn if training would rest on the times that ``complete`` guesses."""
        return []

    def times_matter(self, follow_up: FollowUp) -> bool:
        """Whether other times could give another model, though the labels were the same."""
        return not self.known(follow_up).all()

    def mature_rows(self, starts: Floats, labels: Labels, now: float) -> Bools:
        """Which rows of a table, dated in seconds, are old enough to be of either class.

        After the last patient who had time to prove negative, a table can hold only positives.
        """
        if self.horizon is None:
            return np.ones(len(starts), dtype=bool)
        return np.asarray(starts <= min(now - self.horizon * YEAR, starts[~labels].max()))

    def checkable_rows(self, starts: Floats, follow_up: FollowUp) -> Bools:
        """Which rows, dated in seconds, can judge a refreshed model."""
        return np.ones(len(starts), dtype=bool)
