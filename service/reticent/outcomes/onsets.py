"""Dating an onset that an assessment found, somewhere since the last one without it.

Each gets one date, so a label stays true or false. Over many patients, the dates fall as the
chance in their intervals does. docs/explanation/follow-up.md has the method.
"""

from dataclasses import replace

import numpy as np

from reticent.arrays import Floats, on_one_thread, take
from reticent.metrics.gompertz import Gompertz
from reticent.metrics.survival import EVENT, FollowUp, Onsets, even_shares

_MOST_ROWS = 5_000  # behind the hazard
_FURTHEST = 3.0  # standard deviations
# In usual gaps: the longest interval that is believed of a site that reports its assessments, and
# of one that does not.
_LONGEST, _LONGEST_IF_SILENT = 2.5, 1.5
_MOST_SILENT = 0.75


def dated(follow_up: FollowUp, rows: Floats) -> FollowUp:
    """Date each onset at its quantile of a hazard that is fitted on these encoded ``rows``."""
    assert follow_up.onsets is not None
    onsets, rows = follow_up.onsets, rows.clip(-_FURTHEST, _FURTHEST)
    happened, sample = follow_up.endings == EVENT, slice(None, None, -(-len(rows) // _MOST_ROWS))
    with on_one_thread():
        hazard = Gompertz.fit(
            rows[sample],
            onsets.earliest[sample],
            onsets.latest[sample],
            happened[sample],
            take(follow_up.weights, sample),
        )
        years = hazard.quantiles(rows, onsets.earliest, onsets.latest, onsets.quantiles)
    # Strictly inside, since the patient was well at one end and ``Onsets.awaited`` tests the other.
    years = years.clip(np.nextafter(onsets.earliest, np.inf), np.nextafter(onsets.latest, 0))
    return replace(follow_up, years=np.where(onsets.is_open, years, onsets.latest))


def spread_back(reported: FollowUp, horizons: Floats | float, gap: float | None) -> FollowUp:
    """Give each reported event its interval, and a date in it as if the hazard were even.

    One that came without a date lies anywhere up to its horizon.
    """
    happened, undated = reported.endings == EVENT, np.isnan(reported.years)
    latest = np.where(undated, horizons, reported.years)
    previous = np.zeros(len(latest)) if reported.previous is None else reported.previous
    # An assessment that is not before the event, or before the prediction, says nothing.
    previous = np.where((previous > 0) & (previous < latest), previous, 0.0)
    previous = earliest = np.where(happened, previous, latest)
    if gap:
        late = happened & ~undated & (latest > _LONGEST_IF_SILENT * gap)
        silent = (previous[late] < gap / 2).sum() > _MOST_SILENT * late.sum()
        longest = gap * (_LONGEST_IF_SILENT if silent else _LONGEST)
        earliest = np.where(late & (latest - previous > longest), latest - gap, previous)
    # In the rows' order, so that a later report moves no earlier one's quantile.
    quantiles = even_shares(happened.cumsum())
    years = earliest + quantiles * (latest - earliest)
    return replace(
        reported, years=years, previous=previous, onsets=Onsets(earliest, latest, quantiles)
    )
