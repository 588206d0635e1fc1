"""Simulated patients with one of several diagnoses, whose true chances are known."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, softmax


@dataclass(frozen=True)
class World:
    """The chances are a multinomial regression's or, if ``ordered``, a cumulative one's."""

    classes: int = 3
    features: int = 6
    strength: float = 2.5
    rare: bool = False
    """Whether the last class has under 5% of the patients."""
    ordered: bool = False

    @property
    def names(self):
        if self.classes == 3 and not self.ordered:
            return ["AD", "FTD", "LBD"]
        return [f"{'stage' if self.ordered else 'type'} {chr(65 + n)}" for n in range(self.classes)]

    def chances(self, values):
        weights = np.random.default_rng(1).normal(size=(self.features, self.classes))
        weights *= self.strength / np.linalg.norm(weights, axis=0)
        if self.ordered:
            severity = 2 * values @ weights[:, 0]
            cuts = 2 * self.strength * np.linspace(-1.5, 1.5, self.classes + 1)[1:-1]
            return np.diff(expit(cuts - severity[:, None]), prepend=0, append=1)
        levels = np.zeros(self.classes)
        levels[-1] = -1.8 * self.strength * self.rare
        return softmax(values @ weights + levels, axis=1)

    def draw(self, patients, seed=0):
        """Return the values, the true chances and the classes' positions."""
        random = np.random.default_rng([seed, 2])
        values = random.normal(size=(patients, self.features)).round(2)
        chances = self.chances(values)
        return values, chances, (random.random((patients, 1)) > chances.cumsum(axis=1)).sum(axis=1)

    def records(self, patients, seed=0):
        values, _, labels = self.draw(patients, seed)
        return [
            {"id": f"p{seed}-{row}", **{f"x{n}": x for n, x in enumerate(cells)}, "outcome": name}
            for row, (cells, name) in enumerate(
                zip(values.tolist(), np.take(self.names, labels).tolist(), strict=True)
            )
        ]


records = World().records
