"""Outcomes within a horizon, before which a patient's follow-up may end.

A patient is then in one of three states: the event, a competing event, or neither. An answer is
between two classes, the event and the rest. docs/explanation/follow-up.md has the method.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from reticent.arrays import Bools, Floats, Ints, on_one_thread
from reticent.classifiers.cox import Hazards
from reticent.errors import HorizonError
from reticent.metrics import survival
from reticent.metrics.survival import CENSORED, COMPETING, EVENT, FollowUp
from reticent.outcomes.base import Outcome
from reticent.outcomes.censoring import Design, Weighing, censoring_weights, longest_horizon
from reticent.outcomes.onsets import spread_back
from reticent.outcomes.sample_size import Basis, EventRate
from reticent.schemas.notices import Notice
from reticent.schemas.validation import Incidence
from reticent.study.durations import YEAR
from reticent.text import counted
from reticent.wording.notices import model_notices
from reticent.wording.numbers import span_of


class ReportedClasses(Outcome):
    """Classes at a horizon, where the patients who reached it stand for those who did not."""

    def weigh(self, follow_up: FollowUp, design: Callable[[], Design]) -> Weighing | None:
        if self.known(follow_up).all():
            return None
        rows, blank, features = design()
        with on_one_thread():
            found = censoring_weights(follow_up, self.horizons[0], rows, blank)
        if not found.weights.any():
            raise HorizonError("Too few patients were followed to the horizon. Use a shorter one.")
        return found._replace(feature=int(features[found.feature]))

    def require_followed(self, follow_up: FollowUp, patients: Ints) -> None:
        horizon, longest = self.horizons[0], longest_horizon(follow_up, patients)
        if horizon > longest:
            raise HorizonError(
                f"The follow-up cannot support a horizon of {counted(horizon, 'year')}: too few "
                f"patients were followed that long. The longest that it can is "
                f"{counted(longest, 'year')}. If that is surprising, check the unit of the times."
            )

    def censoring_notices(self, lost: int, rows: int) -> list[Notice]:
        return [model_notices.censored(lost, rows, self.horizons[0])]

    def swapped(self, follow_up: FollowUp) -> FollowUp:
        """The event changes places with censoring, and a competing one stays."""
        endings = follow_up.endings
        exchanged = np.select([endings == EVENT, endings == CENSORED], [CENSORED, EVENT], endings)
        years = follow_up.as_recorded().years
        return FollowUp(years, exchanged, follow_up.free, weights=follow_up.weights)

    def incidence(
        self, follow_up: FollowUp, weighing: Weighing | None = None, features: int = 1
    ) -> Incidence:
        horizon, ratios = self.horizons[0], weighing.ratios if weighing else None
        event, other = survival.cumulative_incidences(follow_up, horizon, ratios, features)
        lost = int((~self.known(follow_up)).sum())
        return Incidence(horizon, event, other if COMPETING in follow_up.endings else None, lost)


class TimeToEvent(ReportedClasses):
    """An event with its time, from a status column or from visits. Every patient counts."""

    dates_events = True

    @property
    def other_meaning(self) -> str:
        meaning = f"was followed for {span_of(self.horizons[0])} without the outcome"
        if self.competing:
            meaning += f", or first had a competing event ({', '.join(self.competing)})"
        return meaning

    @property
    def labelling(self) -> str:
        return (
            f"A row is “{self.event_name}” if the event came within {span_of(self.horizons[0])}. "
            f"It is “{self.other_name}” if the patient was followed that long without it, or had a "
            "competing event first. The rest are censored: their follow-up ended sooner. Like "
            "patients who were followed longer are weighted to stand for them in every figure but "
            "the next table, so accuracies, event rates and the bars of right and wrong "
            "predictions are estimates."
        )

    def hazards(self, rows: Floats, follow_up: FollowUp) -> Hazards:
        return Hazards.fit(rows, follow_up, self.horizons[0])

    def has_competing_risk(self, follow_up: FollowUp) -> bool:
        return COMPETING in follow_up.endings

    def concordance(self, risks: Floats, follow_up: FollowUp) -> tuple[float, Floats] | None:
        return survival.concordance(risks, follow_up, self.horizons[0])

    def sample_size_basis(self, follow_up: FollowUp, prevalence: float) -> Basis:
        years = np.minimum(follow_up.years, self.horizons[0])
        rate = float(self.labels(follow_up).sum() / years.sum())
        return EventRate(rate, float(years.mean()), self.horizons[0])

    def complete(self, reported: FollowUp, horizons: Floats | None = None) -> FollowUp:
        return _after_any_table(super().complete(reported, horizons))

    def undated_notices(self, reported: FollowUp) -> list[Notice]:
        undated = int(np.isnan(reported.years).sum())
        return [model_notices.outcomes_undated(undated)] if undated else []

    def times_matter(self, follow_up: FollowUp) -> bool:
        return True

    def mature_rows(self, starts: Floats, labels: Bools, now: float) -> Bools:
        """All, since the newest are in the table as censored."""
        return np.ones(len(starts), dtype=bool)

    def checkable_rows(self, starts: Floats, follow_up: FollowUp) -> Bools:
        """The very newest cannot have reached the horizon."""
        latest = (starts + follow_up.as_recorded().years * YEAR).max(initial=-np.inf)
        return np.asarray(starts <= latest - 0.99 * self.horizons[0] * YEAR)


@dataclass(frozen=True)
class OnsetBetweenVisits(TimeToEvent):
    """An event that a visit finds, and that came at some time since the visit before."""

    gap: float | None = None
    """The years that such an interval usually lasted in training."""

    @property
    def labelling(self) -> str:
        return (
            "An onset is dated between the last visit without it and the visit that found it, "
            "where a hazard fitted to the cohort makes it likely. " + super().labelling
        )

    def complete(self, reported: FollowUp, horizons: Floats | None = None) -> FollowUp:
        """Spread each event back to ``reported.previous``, or else to the prediction.

        ``Cohort.of`` then dates it by a fitted hazard. An interval that is far longer than the
        usual ``gap`` is cut to one gap, since the site probably left assessments unreported.
        """
        limits = self.horizons[0] if horizons is None else horizons
        return _after_any_table(spread_back(reported.as_recorded(), limits, self.gap))


class DropCensored(Outcome):
    """The labelling of Pereira 2020: a visit whose follow-up ended too soon is left out."""

    dates_events = True
    bias = "That overstates risk, both in the model and in every figure here."

    @property
    def other_meaning(self) -> str:
        return f"was followed for {span_of(self.horizons[0])} without the outcome"

    @property
    def labelling(self) -> str:
        return (
            f"A visit is “{self.event_name}” if the event came within {span_of(self.horizons[0])} "
            f"of it, and “{self.other_name}” if the patient was known to be without it for that "
            "long. Visits whose follow-up ended sooner, by a death too, are left out, while early "
            "events are all kept."
        )

    def censoring_notices(self, lost: int, rows: int) -> list[Notice]:
        return [model_notices.lost_in_window(lost, rows)]

    def complete(self, reported: FollowUp, horizons: Floats | None = None) -> FollowUp:
        found = super().complete(reported, horizons)
        return _after_any_table(replace(found, free=found.years))


def _after_any_table(reported: FollowUp) -> FollowUp:
    """A table has a clock of its own, so its visits count as earlier than any record."""
    return replace(reported, starts=np.full(len(reported.years), np.inf))
