"""What became of a cohort's patients: their states at the horizon, and their course over time."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from reticent.arrays import Bools, Floats, Ints, logit, sigmoid
from reticent.cohort.cohort import Cohort
from reticent.evaluation.measures.people import people_of
from reticent.evaluation.measures.resampling import TAIL
from reticent.metrics.survival import CENSORED, COMPETING, EVENT, FollowUp

_POINTS = 121
_LEAST_AT_RISK = 10  # beyond the last horizon, a curve ends where fewer patients remain


@dataclass(frozen=True)
class State:
    """The rows that were in one state at the horizon."""

    state: str
    """A class, or with follow-up ``event``, ``competing``, ``event-free`` or ``censored``."""
    rows: int
    patients: int


@dataclass(frozen=True)
class IncidenceCurves:
    years: Floats
    at_risk: Ints
    """The patients who were still followed at each of those times."""
    curves: dict[str, Floats]
    """For ``event`` and any ``competing`` one, (3, times): the estimate and its interval."""


def states_of(cohort: Cohort) -> list[State]:
    """Every row is in one of them."""
    known, labels = cohort.known, cohort.labels
    states: dict[str, Bools]
    if cohort.outcome.dates_events:
        competed = cohort.outcome.competed(cohort.observed)
        states = {"event": known & (labels == 1)}
        if cohort.outcome.competing or competed.any():
            states["competing"] = competed
        states |= {"event-free": known & (labels == 0) & ~competed, "censored": ~known}
    else:
        states = {name: labels == label for label, name in enumerate(cohort.classes)}
    return [
        State(name, int(rows.sum()), len(np.unique(cohort.patients[rows])))
        for name, rows in states.items()
    ]


def incidence_curves(cohort: Cohort) -> IncidenceCurves | None:
    """From each patient's first included visit, with any whom the study drops as censored."""
    if not cohort.outcome.dates_events:
        return None
    people = people_of(cohort.with_censored or cohort)
    follow_up = people.observed
    weights = np.ones(len(people.labels)) if people.sampling is None else people.sampling
    times = np.sort(follow_up.years)
    end = max(times[-_LEAST_AT_RISK:][0], min(max(cohort.horizons), times[-1]))
    horizons = [horizon for horizon in cohort.horizons if horizon <= end]
    # Whole years and the horizons are among the times, for the numbers at risk.
    years = np.union1d(np.linspace(0, end, _POINTS), [*horizons, *range(int(end) + 1)])
    endings = {"event": EVENT} | (
        {"competing": COMPETING} if COMPETING in follow_up.endings else {}
    )
    curves = {name: _curve(follow_up, weights, ending, years) for name, ending in endings.items()}
    return IncidenceCurves(years, len(times) - times.searchsorted(years), curves)


def _curve(follow_up: FollowUp, weights: Floats, ending: int, years: Floats) -> Floats:
    """Aalen and Johansen's estimate, with an interval from each patient's influence on it."""
    times, places = np.unique(follow_up.years, return_inverse=True)
    own, ended = follow_up.endings == ending, follow_up.endings != CENSORED
    at_risk = np.bincount(places, weights)[::-1].cumsum()[::-1]
    hazard, of_any = (np.bincount(places, weights * rows) / at_risk for rows in (own, ended))
    free_before = np.append(1.0, np.cumprod(1 - of_any)[:-1])
    incidence = np.cumsum(free_before * hazard)
    values, errors = np.zeros((2, len(years)))
    for point, year in enumerate(years):
        if not (reached := times <= year).any():
            continue
        values[point] = incidence[reached][-1]
        # One more such ending adds to the estimate, and any ending takes from what comes later.
        adds = reached * free_before / at_risk
        takes = reached * (values[point] - incidence) / (at_risk * (1 - of_any).clip(1e-12))
        expected = np.cumsum(adds * hazard - takes * of_any)
        influences = adds[places] * own - takes[places] * ended - expected[places]
        errors[point] = np.linalg.norm(weights * influences)
    inside = (values > 0) & (values < 1 - 1e-9)
    margins = NormalDist().inv_cdf(1 - TAIL) * errors / np.where(inside, values * (1 - values), 1)
    low, high = (np.where(inside, sigmoid(logit(values) + m), values) for m in (-margins, margins))
    return np.array([values, low, high])
