"""The average of estimates from several sites, whose true values may differ (random effects)."""

from dataclasses import dataclass

import numpy as np

from reticent.arrays import Floats


@dataclass(frozen=True)
class Pooled:
    mean: float
    interval: tuple[float, float]
    prediction: tuple[float, float] | None
    """Where a new site's true value should lie. It takes three sites."""
    between: float
    """The variance of the sites' true values."""


def pool(values: Floats, variances: Floats, tail: float) -> Pooled:
    """Pool two or more estimates, with ``tail`` outside each end of an interval.

    The variance between sites is DerSimonian and Laird's. The interval is Hartung and Knapp's,
    which allows for few sites, and is never narrower than if that variance were known.
    """
    from scipy.special import stdtrit

    count, fixed = len(values), 1 / variances
    spread = fixed @ np.square(values - np.average(values, weights=fixed))
    between = max(0.0, float((spread - (count - 1)) / (fixed.sum() - fixed @ fixed / fixed.sum())))
    weights = 1 / (variances + between)
    mean = float(np.average(values, weights=weights))
    variance = max(1.0, weights @ np.square(values - mean) / (count - 1)) / weights.sum()

    def around(squared_error: float, freedom: int) -> tuple[float, float]:
        reach = float(stdtrit(freedom, 1 - tail) * np.sqrt(squared_error))
        return mean - reach, mean + reach

    prediction = around(variance + between, count - 2) if count > 2 else None
    return Pooled(mean, around(variance, count - 1), prediction, between)
