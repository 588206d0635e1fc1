"""What a cohort's follow-up can support, and what happened in it by a horizon."""

from reticent.cohort.cohort import Cohort
from reticent.errors import HorizonError, quoted
from reticent.metrics.survival import COMPETING, cumulative_incidences
from reticent.outcomes.censoring import longest_horizon
from reticent.schemas.notices import Notice
from reticent.schemas.validation import Incidence
from reticent.text import counted
from reticent.wording.notices import models as notice

MANY_UNFOLLOWED = 0.05


def require_follow_up(cohort: Cohort, least_per_class: int = 0) -> None:
    """Refuse a horizon that the follow-up cannot support, or that leaves a class too small."""
    if cohort.follow_up is None:
        return
    horizon, follow_up, counts = cohort.horizons[0], cohort.follow_up, cohort.class_patients
    if follow_up.free is None and horizon > (
        longest := longest_horizon(follow_up, cohort.patients)
    ):
        raise HorizonError(
            f"The follow-up cannot support a horizon of {counted(horizon, 'year')}: too few "
            f"patients were followed that long. The longest that it can is "
            f"{counted(longest, 'year')}. If that is surprising, check the unit of the times."
        )
    if min(counts.values()) < least_per_class:
        found = " and ".join(f"{count} {quoted(name)}" for name, count in counts.items())
        raise HorizonError(
            f"Each class needs at least {least_per_class} patients, but at "
            f"{counted(horizon, 'year')} there are {found}. Check the horizon, the unit of the "
            "times and any filters."
        )


def incidence(cohort: Cohort) -> Incidence | None:
    """What happened by the horizon, if every row has follow-up and counts."""
    follow_up = cohort.follow_up
    if follow_up is None or follow_up.free is not None:
        return None
    horizon, ratios = cohort.horizons[0], cohort.weighing.ratios if cohort.weighing else None
    event, other = cumulative_incidences(follow_up, horizon, ratios, len(cohort.columns))
    competes = (follow_up.endings == COMPETING).any()
    return Incidence(horizon, event, other if competes else None, int((~cohort.known).sum()))


def censoring_notices(cohort: Cohort) -> list[Notice]:
    """Say what became of the rows whose outcome at the horizon is unknown."""
    rows, known = len((cohort.unabridged or cohort).labels), int(cohort.known.sum())
    if cohort.follow_up is None or known == rows:
        return []
    if cohort.follow_up.free is not None:
        return [notice.lost_in_window(rows - known, rows)]
    found = [notice.censored(rows - known, rows, cohort.horizons[0])]
    if cohort.weighing and cohort.weighing.unfollowed > MANY_UNFOLLOWED:
        share, feature = cohort.weighing.unfollowed, cohort.columns[cohort.weighing.feature].name
        found.append(notice.rarely_followed(share, feature, cohort.horizons[0]))
    return found
