"""Streams of simulated patients, the changes that can befall them, and how soon alarms sound."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from reticent.arrays import Floats
from reticent.cohort.assembly import cohort_from_table
from reticent.model.trained import TrainedModel
from reticent.monitoring.alarms import Promise, accuracy_alarm
from reticent.monitoring.drift import DriftMonitor
from reticent.schemas.features import Column, Feature
from reticent.schemas.monitoring import Alarm
from reticent.study.schema import Study
from reticent.tables import table_from_records
from reticent.training.parallel import Workers
from reticent.training.train import train_model

TRAINING, STREAM, QUIET, LONG_QUIET = 400, 2000, 1000, 100_000
DRIFT_WITHIN, OTHERS_WITHIN, ACCURACY_WITHIN = 200, 500, 300
POSITIVE_SHARE = 0.3
Random = np.random.Generator


@dataclass(frozen=True)
class Population:
    columns: tuple[Column, ...]
    draw: Callable[[int, Random], Floats]

    @property
    def numeric(self) -> list[int]:
        return [place for place, column in enumerate(self.columns) if column.type == "numeric"]


def numbers(width: int) -> tuple[Column, ...]:
    return tuple(Column(name=f"x{place}", type="numeric") for place in range(width))


def gaussian(width: int, correlation: float = 0.0) -> Population:
    def draw(count: int, random: Random) -> Floats:
        own, shared = random.normal(size=(count, width)), random.normal(size=(count, 1))
        return np.sqrt(1 - correlation) * own + np.sqrt(correlation) * shared

    return Population(numbers(width), draw)


def mixed() -> Population:
    """Five skewed, five heavy-tailed and five three-point features, and three of categories."""
    shares = ([0.5, 0.5], [0.95, 0.05], [0.4, 0.3, 0.15, 0.1, 0.05])

    def draw(count: int, random: Random) -> Floats:
        latent = gaussian(15, 0.3).draw(count, random)
        values = np.column_stack(
            [
                np.exp(latent[:, :5]),
                latent[:, 5:10] / np.sqrt(random.chisquare(4, (count, 5)) / 4),
                np.digitize(latent[:, 10:], [0.3, 1.2]),
                *(random.choice(len(share), count, p=share) for share in shares),
            ]
        )
        return np.where(random.random(values.shape) < 0.05, np.nan, values)

    categories = tuple(
        Column(name=f"c{place}", type="categorical", categories=tuple("abcde"[: len(share)]))
        for place, share in enumerate(shares)
    )
    return Population(numbers(15) + categories, draw)


INDEPENDENT, CORRELATED, MIXED = gaussian(20), gaussian(20, 0.7), mixed()


def train_on(population: Population, random: Random, **settings: object) -> TrainedModel:
    """Train on made-up outcomes, which the drift alarm never looks at."""

    def cell(column: Column, value: float) -> float | str | None:
        if np.isnan(value):
            return None
        return column.categories[int(value)] if column.categories else value

    columns = population.columns
    records = [
        {c.name: cell(c, value) for c, value in zip(columns, row, strict=True)} | {"y": number % 2}
        for number, row in enumerate(population.draw(TRAINING, random).tolist())
    ]
    features = {c.name: Feature(type=c.type, categories=c.categories) for c in columns}
    defaults = {"rule": "nb:dpe", "folds": 4, "seed": int(random.integers(2**32))}
    study = Study(target="y", positive="1", features=features, **defaults | settings)
    cohort = cohort_from_table(table_from_records(records), study)
    assert [c.name for c in cohort.columns] == list(features)
    return train_model(cohort, study, Workers(jobs=1))


Change = Callable[[Population, Floats, Random], Floats]


def some(population: Population, share: float, random: Random) -> list[int]:
    count = max(round(share * len(population.columns)), 1)
    return random.choice(population.numeric, count, replace=False).tolist()


def shift(
    population: Population, values: Floats, random: Random, share: float = 1 / 3, by: float = 1.0
) -> Floats:
    """Move features up or down. Whole numbers stay whole, so that broken ties give nothing away."""
    for place in some(population, share, random):
        known = values[~np.isnan(values[:, place]), place]
        values[:, place] += random.choice([-by, by]) * known.std()
        if (known % 1 == 0).all():
            values[:, place] = np.floor(values[:, place] + random.random(len(values)))
    return values


def scale(population: Population, values: Floats, random: Random, by: float) -> Floats:
    values[:, some(population, 1 / 3, random)] *= by
    return values


def lose(population: Population, values: Floats, random: Random) -> Floats:
    values[random.random(len(values)) < 0.2, some(population, 0, random)[0]] = np.nan
    return values


def recode(population: Population, values: Floats, random: Random) -> Floats:
    values[random.random(len(values)) < 0.2, -1] = 2
    return values


def decorrelate(population: Population, values: Floats, random: Random) -> Floats:
    return random.permuted(values, axis=0)


CHANGES: dict[str, tuple[Population, Change]] = {
    "One feature shifts by 1 SD": (INDEPENDENT, partial(shift, share=0)),
    "Every feature shifts by 0.25 SD": (INDEPENDENT, partial(shift, share=1, by=0.25)),
    "A third of the features double in spread": (INDEPENDENT, partial(scale, by=2)),
    "A third of the features halve in spread": (INDEPENDENT, partial(scale, by=0.5)),
    "Correlation falls from 0.7 to 0": (CORRELATED, decorrelate),
    "One feature's gaps rise from 0 to 20%": (INDEPENDENT, lose),
    "One feature's gaps rise from 5% to 24%": (MIXED, lose),
    "One category of five rises from 14% to 31%": (MIXED, recode),
}


def delay(alarm: Alarm, quiet: int) -> float:
    """Return the observations from the change to the alarm; NaN if it came before the change."""
    if alarm.raised_at is None:
        return np.inf
    return alarm.raised_at - quiet if alarm.raised_at > quiet else np.nan


def drift_delay(
    model: TrainedModel,
    population: Population,
    change: Change,
    quiet: int,
    random: Random,
    within: int = DRIFT_WITHIN,
) -> float:
    changed = change(population, population.draw(STREAM, random), random)[:within]
    return delay(drift_alarm(model, np.vstack([population.draw(quiet, random), changed])), quiet)


def accuracy_delay(
    random: Random, quiet: int, count: int, accuracy: tuple[float, float], threshold: float = 0.9
) -> float:
    """After ``quiet`` answers at the threshold, negative and positive ones have this accuracy."""
    positive = random.random(quiet + count) < POSITIVE_SHARE
    chances = np.where(positive, accuracy[1], accuracy[0])
    chances[:quiet] = threshold
    right = random.random(len(chances)) < chances
    return delay(answers_alarm(right, positive, np.full(len(right), threshold)), quiet)


def answers_alarm(right, positive, thresholds, weights=None):
    """The accuracy alarm for answers of two classes."""
    answers = Promise(np.ones(len(right), bool), np.asarray(right, bool), positive, thresholds)
    return accuracy_alarm([answers], ("negative", "positive"), weights)


def drift_alarm(model: TrainedModel, values: Floats) -> Alarm:
    monitor = DriftMonitor(model)
    monitor.observe(values)
    return monitor.alarm
