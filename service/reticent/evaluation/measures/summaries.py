"""One feature in one group of patients, as a paper's first table gives it."""

from dataclasses import dataclass

import numpy as np

from reticent.arrays import Floats
from reticent.schemas.features import Column
from reticent.text import as_text

_SKEWED = 1.0


@dataclass(frozen=True)
class Spread:
    """Of a number."""

    mean: float
    sd: float
    median: float
    quartiles: tuple[float, float] | None = None
    """A saved model does not keep them."""


@dataclass(frozen=True)
class Share:
    """Of one level of a category, among those who have a value."""

    share: float
    count: int | None = None


Summary = Spread | Share


def levels_of(column: Column, values: Floats) -> dict[float, str]:
    """The levels to list: none for a measurement, and only the second of two."""
    distinct = np.unique(values[~np.isnan(values)]).tolist()
    if column.type == "categorical":
        levels = {value: as_text(column.spelt(value)) for value in distinct}
    else:
        levels = {value: as_text(value) for value in distinct} if len(distinct) == 2 else {}
    return dict(list(levels.items())[len(levels) == 2 :])


def summarise(values: Floats, level: float | None = None) -> Summary | None:
    known = values[~np.isnan(values)]
    if level is not None:
        hits = known == level
        return Share(float(hits.mean()), int(hits.sum())) if len(known) else None
    if len(known) < 2:
        return None
    lower, median, upper = np.quantile(known, [0.25, 0.5, 0.75]).tolist()
    return Spread(float(known.mean()), float(known.std(ddof=1)), median, (lower, upper))


def is_skewed(values: Floats) -> bool:
    """Whether a mean would mislead: the skewness is beyond 1 either way."""
    known = values[~np.isnan(values)]
    if len(known) < 3 or not (sd := known.std()):
        return False
    return bool(abs((((known - known.mean()) / sd) ** 3).mean()) > _SKEWED)


def standardised_difference(first: Summary | None, second: Summary | None) -> float | None:
    """The second mean less the first, in the root of their mean variance (Austin 2009)."""
    if first is None or second is None:
        return None
    (mean, variance), (other, its_variance) = (
        (each.mean, each.sd**2)
        if isinstance(each, Spread)
        else (each.share, each.share - each.share**2)
        for each in (first, second)
    )
    spread = float(np.sqrt((variance + its_variance) / 2))
    return (other - mean) / spread if spread else None
