"""Follow-up that may end early: who is known by a horizon, and estimates that allow for the rest.

Where times tie, events come first: a patient censored on a day was still at risk on that day.
Every estimate is of the population that the rows stand for, by ``FollowUp.weights``.
"""

from dataclasses import dataclass, replace

import numpy as np

from reticent.arrays import Bools, Floats, Ints, take
from reticent.metrics.cox import likelihood_ratio

CENSORED, EVENT, COMPETING = range(3)
_PAIRS_AT_ONCE = 4_000_000
_BY_CHANCE = 0.01
_PERIODS = 25
_MOST_WEIGHT = 100.0  # so that one patient never stands for a whole cohort


@dataclass(frozen=True)
class Onsets:
    """Between which years each of n rows' endings is dated. An exact one has the two equal."""

    earliest: Floats
    latest: Floats
    """When the ending was recorded."""
    quantiles: Floats
    """The share of the interval's chance that lies before the date. It is the patient's."""

    @property
    def is_open(self) -> Bools:
        return self.earliest < self.latest

    def awaited(self, years: Floats) -> bool:
        """Whether these times still date an onset at the assessment that found it."""
        return bool((self.is_open & (years == self.latest)).any())


@dataclass(frozen=True)
class FollowUp:
    """How and when each of n rows' follow-up ended."""

    years: Floats
    endings: Ints
    """``CENSORED``, ``EVENT`` or ``COMPETING``."""
    free: Floats | None = None
    """Only if rows are left out rather than weighted: the last time seen without the event."""
    previous: Floats | None = None
    """Only if assessments find events: the years to the last one that had not found the event.

    It means nothing for a row without the event. Whoever reads reported outcomes sets it, with 0
    or NaN where the prediction itself is the last, and ``Outcome.complete`` does the rest.
    """
    onsets: Onsets | None = None
    """Then also the intervals within which a ``Cohort`` dates the events, as ``years``."""
    starts: Floats | None = None
    """If the rows are visits, their times. They only put a patient's rows in order."""
    weights: Floats | None = None
    """If the rows are a weighted sample, how many of the population each stands for."""

    @property
    def row_weights(self) -> Floats:
        """The same, with ones for None."""
        return np.ones(len(self.years)) if self.weights is None else self.weights

    def as_recorded(self) -> "FollowUp":
        """The same, with each onset back at the assessment that found it."""
        return replace(self, years=self.onsets.latest) if self.onsets else self

    def straddles(self, horizon: float) -> Bools:
        """Whose label rests on a guess, since their event may have come on either side."""
        if self.previous is None:
            return np.zeros(len(self.years), dtype=bool)
        inside = (self.previous < horizon) & (horizon < self.as_recorded().years)
        return np.asarray((self.endings == EVENT) & inside)

    def labels(self, horizon: float) -> Bools:
        """Who is known to have had the event by the horizon."""
        return np.asarray((self.endings == EVENT) & (self.years <= horizon))

    def known(self, horizon: float) -> Bools:
        """Whose status at the horizon is known."""
        if self.free is not None:
            return np.asarray(self.labels(horizon) | (self.free >= horizon))
        return np.asarray((self.endings != CENSORED) | (self.years >= horizon))

    def completed(self, horizons: Floats | float) -> "FollowUp":
        """Give a time to the rows, NaN in ``years``, of which only the class at a horizon is known.

        A negative one was followed to its horizon. The events are spread over theirs as the dated
        events are, or else evenly. Leaving them out instead would skew everyone else's weight.
        """
        undated, happened = np.isnan(self.years), self.endings == EVENT
        limits = np.broadcast_to(horizons, len(undated))
        years, spread = np.where(undated, limits, self.years), undated & happened
        early = happened & (self.years < limits)
        shares = np.append(self.years[early] / limits[early], [0.0, 1.0])
        years[spread] *= np.quantile(shares, even_shares(np.arange(1, spread.sum() + 1)))
        return replace(self, years=years, previous=None)


def even_shares(places: Ints) -> Floats:
    """Steps of the golden ratio, of which any run covers 0 to 1 evenly."""
    return np.asarray((places * 0.618034) % 1)


def staying_uncensored(follow_up: FollowUp, ratios: Floats | None = None) -> tuple[Floats, Floats]:
    """Return the times of censoring, and the chance of still being uncensored after each.

    That is the reverse Kaplan-Meier estimate. Given each row's hazard ratio for censoring, each of
    its steps is that of the mean ratio at risk, and the result is for a ratio of 1.
    """
    order = np.lexsort((follow_up.endings == CENSORED, follow_up.years))
    places = np.flatnonzero(follow_up.endings[order] == CENSORED)
    times, firsts = np.unique(follow_up.years[order][places], return_index=True)
    weights, starts = follow_up.row_weights[order], places[firsts]
    at_risk = weights[::-1].cumsum()[::-1][starts]
    totals = at_risk if ratios is None else (weights * ratios[order])[::-1].cumsum()[::-1][starts]
    # When the last patients leave, rounding may put their share just over 1.
    staying = np.maximum(1 - np.add.reduceat(weights[places], firsts) / at_risk, 0.0)
    return times, np.cumprod(staying ** (at_risk / totals), dtype=np.float64)


def uncensored_until(follow_up: FollowUp, years: Floats, ratios: Floats | None = None) -> Floats:
    """Return the chance of not having been censored before each of these times."""
    times, chances = staying_uncensored(follow_up, ratios)
    return np.append(1.0, chances)[times.searchsorted(years, side="left")]


def aalen_johansen(
    follow_up: FollowUp, horizon: float, counts: Floats | None = None, ending: int = EVENT
) -> Floats:
    """Return the cumulative incidence of an ending by the horizon, for each resample.

    ``counts`` (b, n) says how often each resample draws each row. By default there is one, of all.
    """
    counts = np.ones((1, len(follow_up.years))) if counts is None else counts
    if follow_up.weights is not None:
        counts = counts * follow_up.weights
    order = follow_up.years.argsort()
    times, firsts = np.unique(follow_up.years[order], return_index=True)
    endings, counts = follow_up.endings[order], counts[:, order]

    def at_each_time(rows: Bools | bool) -> Floats:
        return np.add.reduceat(counts * rows, firsts, axis=1)

    at_risk = np.maximum(at_each_time(True)[:, ::-1].cumsum(axis=1)[:, ::-1], 1e-300)
    free = np.cumprod(1 - at_each_time(endings != CENSORED) / at_risk, axis=1)
    before = np.column_stack([np.ones(len(counts)), free[:, :-1]])
    return np.asarray(before * at_each_time(endings == ending) / at_risk @ (times <= horizon))


def cumulative_incidences(
    follow_up: FollowUp, horizon: float, ratios: Floats | None = None, features: int = 1
) -> tuple[float, float]:
    """Return the risks of the event and of a competing one by the horizon, by Aalen-Johansen.

    ``ratios`` are the rows' hazard ratios for censoring, fitted on so many ``features``. If they
    are more than chance, those still at risk are weighted to stand for the like patients who have
    left (Robins and Finkelstein 2000), with new weights for each of a number of periods.
    """
    event, other = (aalen_johansen(follow_up, horizon, ending=e).item() for e in (EVENT, COMPETING))
    if ratios is None or not _foretell_censoring(follow_up, horizon, ratios, features):
        return event, other
    ends = np.linspace(0, horizon, _PERIODS + 1)[1:]
    chances = uncensored_until(follow_up, ends - ends[0] / 2, ratios)
    risks, at_risk = np.zeros(2), np.ones(len(ratios), dtype=bool)
    for end, chance in zip(ends, chances, strict=True):
        if not at_risk.any():
            break
        weights = 1 / np.maximum(chance ** ratios[at_risk], 1 / _MOST_WEIGHT)
        rest = take(follow_up, at_risk)
        steps = [aalen_johansen(rest, end, weights[None], e) for e in (EVENT, COMPETING)]
        risks += (1 - risks.sum()) * np.concatenate(steps)
        at_risk = follow_up.years > end
    # The plain estimate is the one that other software gives, so it stays unless it is well off.
    if np.allclose(risks, [event, other], rtol=0.05, atol=0.005):
        return event, other
    return float(risks[0]), float(risks[1])


def _foretell_censoring(follow_up: FollowUp, horizon: float, ratios: Floats, features: int) -> bool:
    from scipy.special import chdtri

    until, lost = np.minimum(follow_up.years, horizon), ~follow_up.known(horizon)
    gained = likelihood_ratio(np.log(ratios), until, lost, follow_up.weights)
    return bool(gained > chdtri(features, _BY_CHANCE))


def concordance(risks: Floats, follow_up: FollowUp, horizon: float) -> tuple[float, Floats] | None:
    """Return Harrell's C for events up to the horizon, and each row's influence on it.

    It is the share of comparable pairs in which the earlier event had the higher risk. A patient
    with a competing event never has the event, so they compare with all who do (Wolbers 2009).
    A pair counts for the product of its rows' weights.
    """
    years = np.where(follow_up.endings == COMPETING, np.inf, follow_up.years)
    happened = follow_up.endings == EVENT
    events = np.flatnonzero(follow_up.labels(horizon))
    pairs, agreeing = np.zeros((2, len(risks)))
    for block in np.array_split(events, len(events) * len(risks) // _PAIRS_AT_ONCE + 1):
        onset, risk = years[block, None], risks[block, None]
        comparable = (years > onset) | ((years == onset) & ~happened)
        if follow_up.weights is not None:
            comparable = comparable * np.outer(follow_up.weights[block], follow_up.weights)
        agree = comparable * (np.sign(risk - risks) + 1) / 2
        for totals, found in ((pairs, comparable), (agreeing, agree)):
            totals += found.sum(axis=0)
            totals[block] += found.sum(axis=1)
    if not pairs.any():
        return None
    share = float(agreeing.sum() / pairs.sum())
    return share, 2 * (agreeing - share * pairs) / pairs.sum()
