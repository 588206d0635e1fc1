"""How many patients a model of this size needs (Riley et al. 2019)."""

import math
from dataclasses import dataclass

import numpy as np

from reticent.arrays import Bools, Floats, logit
from reticent.cohort.cohort import Cohort
from reticent.cohort.encoding import Encoder

_SHRINKAGE, _OPTIMISM, _MARGIN = 0.9, 0.05, 0.05
_ASSUMED_SHARE, _LEAST_SHARE, _MOST_SHARE = 0.15, 0.01, 0.95


@dataclass(frozen=True)
class SampleSize:
    parameters: int
    prevalence: float
    r_squared: float
    """Cox and Snell's."""
    assumed: bool
    """Whether the risks explained too little, so that a customary value stands in."""

    @property
    def criteria(self) -> dict[str, int]:
        """The patients needed for each aim."""
        prevalence, r_squared = self.prevalence, self.r_squared

        def for_shrinkage(factor: float) -> float:
            return self.parameters / ((factor - 1) * math.log(1 - r_squared / factor))

        needed = {
            "Overall risk known to within 0.05": (1.96 / _MARGIN) ** 2
            * prevalence
            * (1 - prevalence),
            "Effects overfitted by 10% at most": for_shrinkage(_SHRINKAGE),
            "Explained variation overstated by 0.05 at most": for_shrinkage(
                r_squared / (r_squared + _OPTIMISM * highest_r_squared(prevalence))
            ),
        }
        return {aim: math.ceil(count) for aim, count in needed.items()}

    @property
    def needed(self) -> int:
        return max(self.criteria.values())


def highest_r_squared(prevalence: float) -> float:
    return float(1 - (prevalence**prevalence * (1 - prevalence) ** (1 - prevalence)) ** 2)


def check_sample_size(
    cohort: Cohort, risks: Floats, labels: Bools, weights: Floats | None = None
) -> SampleSize:
    """Take the model's strength from its held-out risks. Every candidate feature counts."""
    prevalence = cohort.prevalence
    highest, odds = highest_r_squared(prevalence), logit(risks)
    loss = float(np.average(np.logaddexp(0.0, odds) - labels * odds, weights=weights))
    r_squared = min(1 - (1 - highest) * math.exp(2 * loss), _MOST_SHARE * highest)
    assumed = r_squared < _LEAST_SHARE * highest
    encoder = Encoder.fit(cohort.values, cohort.columns)
    # A feature with k > 2 categories has k indicators, but only k - 1 free parameters.
    indicators = np.bincount(encoder.sources[encoder.varies])
    parameters = max(1, int((indicators - (indicators > 1)).sum()))
    r_squared = _ASSUMED_SHARE * highest if assumed else r_squared
    return SampleSize(parameters, prevalence, r_squared, assumed)
