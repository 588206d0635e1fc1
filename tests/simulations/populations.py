"""Simulated populations with true risks, and the ways in which studies sample them."""

from dataclasses import dataclass

import numpy as np

from reticent.arrays import sigmoid, take

CLASSES = ("well", "ill")


@dataclass(frozen=True)
class People:
    columns: dict
    risks: np.ndarray
    ill: np.ndarray

    def patients(self):
        rows = zip(*(cells.tolist() for cells in self.columns.values()), strict=True)
        return [dict(zip(self.columns, row, strict=True)) for row in rows]

    def records(self, weights=None, prefix="p"):
        """With an id, the outcome and any weights, which are in the column ``stands_for``."""
        records = [
            {"id": f"{prefix}{n}", **patient, "outcome": CLASSES[ill]}
            for n, (patient, ill) in enumerate(zip(self.patients(), self.ill.tolist(), strict=True))
        ]
        if weights is None:
            return records
        return [r | {"stands_for": w} for r, w in zip(records, weights.tolist(), strict=True)]


def population(count, seed, *, intercept=-5.08, marker=2.2, age=0.5, women=None):
    """By default 5% are ill. The effects are for each standard deviation.

    ``women`` changes what the marker says of women: 1 is nothing, and 0 makes it useless.
    """
    random = np.random.default_rng(seed)
    x, female = random.normal(size=(3, count)).round(2), random.random(count) < 0.5
    strength = marker * np.where(female, 1.0 if women is None else women, 1.0)
    risks = sigmoid(intercept + strength * x[0] + 1.1 * x[1] + age * x[2])
    columns = {
        "marker": x[0],
        "score": x[1],
        "age": (72 + 8 * x[2]).round(2),
        "sex": np.where(female, "female", "male"),
    }
    return People(columns, risks, random.random(count) < risks)


def steep_in_age(count, seed):
    """A quarter are ill: about 6% of the youngest third, and half of the oldest."""
    return population(count, seed, intercept=-1.9, marker=1.0, age=1.6)


def case_control(cases, controls, seed, **world):
    everyone = population(60 * cases + 2 * controls, seed, **world)
    rows = [np.flatnonzero(everyone.ill)[:cases], np.flatnonzero(~everyone.ill)[:controls]]
    return take(everyone, np.sort(np.concatenate(rows)))


def survey(count, seed, **world):
    """Return about so many people, and their weights. The ill and the old are sampled more."""
    everyone = population(30 * count, seed, **world)
    eagerness = np.where(everyone.ill, 12.0, 1.0) * np.where(everyone.columns["age"] > 75, 2, 1)
    chances = eagerness * count / eagerness.sum()
    drawn = np.random.default_rng(seed + 1).random(len(chances)) < chances
    return take(everyone, drawn), (1 / chances[drawn]).round(3)
