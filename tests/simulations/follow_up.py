"""Populations with an event, a competing death and censoring, whose true risks have a formula."""

from dataclasses import dataclass

import numpy as np

STUDY = {"target": "status", "positive": 1, "follow_up": "time", "competing": [2]}
FEATURES = [f"x{number}" for number in range(8)]


@dataclass(frozen=True)
class Population:
    """Eight correlated features. The first drives death too, and the second drives censoring."""

    strength: float = 1.0
    curved: bool = False
    death: float = 0.035
    loss: float = 0.07

    def features(self, count, random):
        return 0.5 * random.normal(size=(count, 1)) + 0.87 * random.normal(size=(count, 8))

    def hazards(self, x):
        score = x[:, :4] @ [0.5, 0.6, -0.4, 0.3]
        if self.curved:
            score = 0.5 * x[:, 0] + 0.9 * (x[:, 1] > 0.3) + 0.45 * (x[:, 2] ** 2 - 1) - 0.3
            score += 0.5 * x[:, 3] * x[:, 4]
        return 0.05 * np.exp(self.strength * score), self.death * np.exp(0.7 * x[:, 0])

    def risks(self, x, horizon):
        """The cumulative incidence of the event, and of death."""
        event, death = self.hazards(x)
        ended = -np.expm1(-(event + death) * horizon) / (event + death)
        return event * ended, death * ended

    def draw(self, count, seed):
        """Return the patients as records, and their features."""
        random = np.random.default_rng(seed)
        x = self.features(count, random).round(3)
        rates = [self.loss * np.exp(0.6 * x[:, 1]), *self.hazards(x)]
        times = random.exponential(size=(3, count)) / np.maximum(rates, 1e-9)
        times[0] = np.minimum(times[0], 15.0)
        return [
            dict(zip(FEATURES, row, strict=True), time=round(ends.min(), 4), status=ends.argmin())
            for row, ends in zip(x.tolist(), times.T, strict=True)
        ], x


def heavily_censored(count, seed):
    """A five-year risk of 0.50 for everyone, with censoring uniform on 0 to 5.4 years."""
    random = np.random.default_rng(seed)
    onset, lost = random.exponential(7.2, count), random.uniform(0, 5.4, count)
    return [
        {"age": round(age, 1), "score": round(score, 1), "time": min(t, c), "status": int(t <= c)}
        for age, score, t, c in zip(
            random.normal(70, 6, count), random.normal(25, 3, count), onset, lost, strict=True
        )
    ]
