"""Simulated populations in which every patient's true risk is known. No real person is in them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from reticent.cohort.cohort import Cohort
from reticent.outcomes import Outcome
from reticent.schemas.features import Column

WIDTH = 12
# As in a battery of tests of one ability; and a few effects that pull against their correlation.
_ALIKE = np.linspace(0.4, 0.1, WIDTH)
_OPPOSED = np.array([1.0, -0.8, 0.6, 0.5, -0.4, 0.3, 0.2, 0.1, 0, 0, 0, 0])


@dataclass(frozen=True)
class World:
    """Standard normal features with one common correlation, and log-odds that follow from them."""

    shape: Callable[[np.ndarray], np.ndarray]
    prevalence: float
    correlation: float = 0.3

    @property
    def covariance(self) -> np.ndarray:
        return self.correlation + (1 - self.correlation) * np.eye(WIDTH)

    def features(self, count: int, random: np.random.Generator) -> np.ndarray:
        return random.multivariate_normal(np.zeros(WIDTH), self.covariance, count)

    def risks(self, values: np.ndarray) -> np.ndarray:
        sample = self.shape(self.features(20_000, np.random.default_rng(0)))
        intercept = brentq(lambda b: expit(sample + b).mean() - self.prevalence, -20, 20)
        return expit(self.shape(values) + intercept)

    def cohort(self, count: int, seed: int) -> Cohort:
        random = np.random.default_rng(seed)
        values = self.features(count, random)
        labels = random.random(count) < self.risks(values)
        columns = tuple(Column(name=f"x{n:02d}", type="numeric") for n in range(WIDTH))
        return Cohort(columns, Outcome(("no", "yes")), values, labels, np.arange(count))

    def risks_given(self, values: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """The true risk given the values that are not NaN, from 1,000 draws of the others."""
        draws = []
        for row in values:
            gaps, own = np.isnan(row), np.tile(row, (1000, 1))
            if gaps.any():
                shared = self.covariance[np.ix_(gaps, ~gaps)]
                slopes = shared @ np.linalg.inv(self.covariance[np.ix_(~gaps, ~gaps)])
                rest = self.covariance[np.ix_(gaps, gaps)] - slopes @ shared.T
                own[:, gaps] = random.multivariate_normal(slopes @ row[~gaps], rest, 1000)
            draws.append(own)
        return self.risks(np.concatenate(draws)).reshape(len(values), -1).mean(axis=1)


def linear(coefficients: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    return lambda values: values @ coefficients


def _curves(x: np.ndarray) -> np.ndarray:
    return 0.9 * x[:, 0] ** 2 + 1.5 * np.sin(1.5 * x[:, 1]) + 0.8 * x[:, 2]


def _steps(x: np.ndarray) -> np.ndarray:
    jumps = 2.5 * (x[:, 0] > 0.5) - 2.0 * (x[:, 1] < -0.3) + 1.5 * (np.abs(x[:, 2]) > 1)
    return jumps + x[:, 3] / 2


def _interaction(x: np.ndarray) -> np.ndarray:
    return 1.5 * x[:, 0] * x[:, 1] + x[:, 2] + 0.7 * x[:, 3]


LINEAR = {
    "common": World(linear(1.1 * _ALIKE), 0.44, correlation=0.4),
    "rare": World(linear(0.7 * _ALIKE), 0.10, correlation=0.4),
    "weak": World(linear(0.35 * _ALIKE), 0.30, correlation=0.4),
}
OPPOSED = {
    "common": World(linear(1.4 * _OPPOSED), 0.44),
    "rare": World(linear(_OPPOSED), 0.10),
    "weak": World(linear(0.5 * _OPPOSED), 0.30),
}
CURVED = {
    "curves": World(_curves, 0.35),
    "steps": World(_steps, 0.35),
    "interaction": World(_interaction, 0.35),
}
FIVE_PERCENT = World(linear(_OPPOSED), 0.05)
CORRELATED = World(linear(0.7 * _ALIKE), 0.35, correlation=0.5)
CORRELATED_OPPOSED = World(linear(1.2 * _OPPOSED), 0.35, correlation=0.5)
