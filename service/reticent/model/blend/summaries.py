"""The stored step that turns a history of any length into a few more columns.

Each repeated feature gives its mean so far and its slope, and the history its length in years.
docs/explanation/history.md has the method.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from reticent.arrays import Bools, Floats, Ints, rounded
from reticent.cohort.cohort import Cohort
from reticent.cohort.inputs.histories import Histories, Measurements
from reticent.model.blend.preprocessing import yeo_johnson
from reticent.schemas.features import UNSEEN, Column
from reticent.schemas.history import Trend

_LAST = "\U0010ffff"  # an encoder goes by name, and the inputs must keep their places
_FURTHEST = 1e6  # standard deviations; an absurd value must end as atypical, not as overflow


@dataclass(frozen=True)
class Summaries:
    """Of f repeated features. With none, it adds nothing."""

    features: Ints
    centres: Floats
    scales: Floats
    powers: Floats
    """(f,) A skewed measure is standardised and bent first, so that no one result is its mean."""
    categorical: Bools
    carried: Bools
    """(f,) Whether a value that equals the one before was carried forward, and not measured."""
    usual_gap: float
    look_back: float
    """Both in years."""

    @classmethod
    def none(cls) -> Self:
        numbers, flags = np.empty(0), np.empty(0, dtype=bool)
        return cls(np.empty(0, dtype=np.intp), numbers, numbers, numbers, flags, flags, 1.0, 0.0)

    def only(self, kept: Ints) -> Self:
        names = ("features", "centres", "scales", "powers", "categorical", "carried")
        return replace(self, **{name: getattr(self, name)[kept] for name in names})

    @cached_property
    def owners(self) -> Ints:
        """The feature that each added column is about. The history's length goes with the first."""
        return np.concatenate([self.features, self.features, self.features[:1]])

    def extend(self, values: Floats, histories: Histories | None) -> Floats:
        """Return the values (n, d) and then the summaries, which an unknown history leaves NaN."""
        if not len(self.features):
            return values
        added = np.full((len(values), len(self.owners)), np.nan)
        for rows, block in histories.blocks() if histories else ():
            added[rows] = self._summarise(block)
        return np.hstack([values, added])

    def extend_cohort(self, cohort: Cohort) -> Cohort:
        """The added columns are marked as required, so that none gets an indicator of gaps."""
        if not len(self.features):
            return cohort
        names = (f"{_LAST}{number:03d}" for number in range(len(self.owners)))
        columns = (*cohort.columns, *(Column(name=n, type="numeric", required=True) for n in names))
        return replace(cohort, columns=columns, values=self.extend(cohort.values, cohort.histories))

    def stages(self, extended: Floats) -> Floats:
        """How far into their histories these rows are: 0 at a first visit, and rising ever less."""
        return np.asarray(np.log1p(extended[:, -1] / self.usual_gap))

    def bend(self, values: Floats) -> Floats:
        """Put the features' values (r, f) on the scale of their means."""
        standard = ((values - self.centres) / self.scales).clip(-_FURTHEST, _FURTHEST)
        return np.where(self.powers == 1, standard, yeo_johnson(standard, self.powers))

    def measurements(self, histories: Histories) -> Measurements:
        """Each measurement once, at its own date, within the look-back."""
        found = histories.measurements(self.features, self.look_back)
        values = np.where(self.categorical & (found.values == UNSEEN), np.nan, found.values)
        if self.carried.any():
            values[self.carried & (values == found.previous(values))] = np.nan
        return found._replace(values=values)

    def reads(self, histories: Histories) -> Bools:
        return histories.coverage(self.features, self.look_back).usable

    def trends(self, history: Histories) -> dict[int, Trend]:
        """Describe, in their own units, the features of one patient that were measured before."""
        _, years, values = self.measurements(history)
        trends = {}
        for feature, cells in zip(self.features.tolist(), values.T, strict=True):
            times, known = -years[~np.isnan(cells)], cells[~np.isnan(cells)]
            if (times < 0).any():
                slope = None
                if len(times) > 1:
                    apart = times - times.mean()
                    slope = _short(apart @ (known - known[0]) / (apart @ apart))
                earlier = _short(known[times < 0].mean())
                trends[feature] = Trend(len(times), _short(-times[0]), slope, earlier)
        return trends

    def _summarise(self, histories: Histories) -> Floats:
        found = self.measurements(histories)
        known, times, values = ~np.isnan(found.values), -found.years_before[:, None], found.values
        values = self.bend(values)
        terms = np.stack([known, known * times, known * times**2, values, values * times], axis=1)
        count, t, tt, v, vt = np.add.reduceat(np.nan_to_num(terms), found.firsts).swapaxes(0, 1)
        mean = v / count.clip(1)
        # Twice the squared usual gap in the denominator: two close visits then show little.
        slope = (vt - t * mean) / (tt - t * t / count.clip(1) + 2 * self.usual_gap**2)
        length = found.years_before[found.firsts]
        # A patient who was seen before without this test cannot be taken to have been steady in it.
        untold = (length > 0)[:, None] & ~found.measured_before()
        mean[untold | (count == 0)] = slope[untold] = np.nan
        summaries = rounded(np.column_stack([mean, slope, length]))
        return np.where(histories.is_usable(found, self.look_back)[:, None], summaries, np.nan)


def _short(number: float) -> float:
    return float(f"{number:.6g}")
