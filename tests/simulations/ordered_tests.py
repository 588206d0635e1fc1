"""Patients whose tests are ordered on a suspicion that no feature records."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from reticent.arrays import Floats
from reticent.cohort.cohort import Cohort
from reticent.metrics.survival import CENSORED, EVENT, FollowUp
from reticent.outcomes import Outcome
from reticent.outcomes.follow_up import TimeToEvent
from reticent.schemas.features import Column

KNOWN = 3  # features that everyone has; the tests follow them
HORIZON = 3.0


class Patients(NamedTuple):
    values: Floats
    risks: Floats
    """Given everything, the suspicion included. A group's mean is its true risk."""


def patients(count, seed, *, tests=1, suspicion=2.0, effect=0.6):
    """With a ``suspicion`` of 0, tests are ordered at random. ``effect`` is that of each result."""
    random = np.random.default_rng(seed)
    values, unseen = random.normal(size=(count, KNOWN + tests)), random.normal(size=count)
    results = values[:, KNOWN:].sum(axis=1) / np.sqrt(tests)
    risks = expit(0.8 * values[:, 0] - 0.5 * values[:, 1] + effect * results + 1.2 * unseen - 1.6)
    ordered = expit(suspicion * (unseen + 0.4 * values[:, 0]) - 1.2)
    values[:, KNOWN:][random.random((count, tests)) > ordered[:, None]] = np.nan
    return Patients(values, risks)


def names(tests=1):
    return [*(f"x{n}" for n in range(KNOWN)), *(f"test{n}" for n in range(tests))]


def cohort(count, seed, *, timed=False, followed=1.0, **world):
    """With follow-up, those who had the first test are ``followed`` this many times as long."""
    values, risks = patients(count, seed, **world)
    random = np.random.default_rng(seed + 1_000)
    columns = tuple(Column(name=name, type="numeric") for name in names(values.shape[1] - KNOWN))
    classes, each = ("well", "ill"), np.arange(count)
    if not timed:
        return Cohort(columns, Outcome(classes), values, random.random(count) < risks, each)
    onset = random.exponential(HORIZON / -np.log1p(-risks))
    lost = random.exponential(4 * HORIZON, count) * np.where(
        np.isnan(values[:, KNOWN]), 1, followed
    )
    follow_up = FollowUp(np.minimum(onset, lost), np.where(onset < lost, EVENT, CENSORED))
    return Cohort.of(columns, TimeToEvent(classes, (HORIZON,)), values, follow_up, each)
