"""How many patients a model of this size needs (Riley et al. 2019)."""

import math
from dataclasses import dataclass

import numpy as np

from reticent.arrays import Bools, Floats, effective, logit
from reticent.metrics.cox import fit_cox, likelihood_ratio

_SHRINKAGE, _OPTIMISM, _MARGIN = 0.9, 0.05, 0.05
_Z = 1.96
_ASSUMED_SHARE, _LEAST_SHARE, _MOST_SHARE = 0.15, 0.01, 0.95


@dataclass(frozen=True)
class Prevalence:
    """An outcome that is known for everyone."""

    prevalence: float
    regression = "logistic"
    design_effect = 1.0

    @property
    def highest_r_squared(self) -> float:
        share = self.prevalence
        return float(1 - (share**share * (1 - share) ** (1 - share)) ** 2)

    @property
    def for_overall_risk(self) -> float:
        return (_Z / _MARGIN) ** 2 * self.prevalence * (1 - self.prevalence)

    def r_squared(self, risks: Floats, labels: Bools, years: Floats) -> float:
        odds = logit(risks)
        loss = float(np.mean(np.logaddexp(0.0, odds) - labels * odds))
        return 1 - (1 - self.highest_r_squared) * math.exp(2 * loss)

    def __str__(self) -> str:
        return f"an overall risk of {self.prevalence:.3f}"


@dataclass(frozen=True)
class EventRate:
    """An outcome of which a patient tells only as much as they were followed."""

    rate: float
    """Events for each year of follow-up."""
    mean_years: float
    horizon: float
    regression = "Cox"
    design_effect = 1.0

    @property
    def highest_r_squared(self) -> float:
        events = self.rate * self.mean_years  # for each patient
        return 1 - math.exp(2 * events * (math.log(events) - 1))

    @property
    def for_overall_risk(self) -> float:
        """At a constant rate, whose variance is rate / years. The lower limit is the further."""
        hazard = self.rate * self.horizon
        error = float(np.logaddexp(0.0, math.log(_MARGIN) + hazard)) / (_Z * self.horizon)
        return self.rate / (error**2 * self.mean_years)

    def r_squared(self, risks: Floats, labels: Bools, years: Floats) -> float:
        """Of a Cox model on the risks' log cumulative hazard. A backward ranking explains none."""
        scores, years = np.log(np.logaddexp(0.0, logit(risks))), np.minimum(years, self.horizon)
        (slope,) = fit_cox(scores[:, None], years, labels, np.array([1e-3]))
        return 1 - math.exp(-likelihood_ratio(max(slope, 0.0) * scores, years, labels) / len(risks))

    def __str__(self) -> str:
        return (
            f"{100 * self.rate:.3g} events in 100 person-years, a mean follow-up of "
            f"{self.mean_years:.3g} years up to the horizon"
        )


@dataclass(frozen=True)
class Weighted:
    """A sample of a population. It has the events that were enrolled, whatever their weights."""

    sample: "Basis"
    design_effect: float
    """How many rows say as much as one would, if the weights were equal within each class."""
    variance: float
    """Of the population's overall risk, times the number of patients."""

    @classmethod
    def of(cls, sample: "Basis", labels: Bools, sampling: Floats, weights: Floats) -> "Weighted":
        """``weights`` allow for censoring too."""
        worth = sum(float(effective(sampling[rows]).sum()) for rows in (labels, ~labels))
        influences = weights / weights.mean() * (labels - np.average(labels, weights=weights))
        return cls(sample, len(labels) / worth, float(np.square(influences).mean()))

    @property
    def regression(self) -> str:
        return self.sample.regression

    @property
    def highest_r_squared(self) -> float:
        return self.sample.highest_r_squared

    @property
    def for_overall_risk(self) -> float:
        return (_Z / _MARGIN) ** 2 * self.variance

    def r_squared(self, risks: Floats, labels: Bools, years: Floats) -> float:
        return self.sample.r_squared(risks, labels, years)

    def __str__(self) -> str:
        return f"{self.sample} as sampled, a design effect of {self.design_effect:.2f}"


Basis = Prevalence | EventRate | Weighted


@dataclass(frozen=True)
class SampleSize:
    parameters: int
    basis: Basis
    r_squared: float
    """Cox and Snell's."""
    assumed: bool
    """Whether the risks explained too little, so that a customary value stands in."""

    @classmethod
    def of(cls, parameters: int, basis: Basis, r_squared: float) -> "SampleSize":
        highest = basis.highest_r_squared
        r_squared = min(r_squared, _MOST_SHARE * min(highest, _SHRINKAGE))
        assumed = r_squared < _LEAST_SHARE * highest
        return cls(parameters, basis, _ASSUMED_SHARE * highest if assumed else r_squared, assumed)

    @property
    def criteria(self) -> dict[str, int]:
        """The patients needed for each aim."""
        r_squared = self.r_squared

        def for_shrinkage(factor: float) -> float:
            equal = self.parameters / ((factor - 1) * math.log(1 - r_squared / factor))
            return equal * self.basis.design_effect

        needed = {
            "Overall risk known to within 0.05": self.basis.for_overall_risk,
            "Effects overfitted by 10% at most": for_shrinkage(_SHRINKAGE),
            "Explained variation overstated by 0.05 at most": for_shrinkage(
                r_squared / (r_squared + _OPTIMISM * self.basis.highest_r_squared)
            ),
        }
        return {aim: math.ceil(count) for aim, count in needed.items()}

    @property
    def needed(self) -> int:
        return max(self.criteria.values())
