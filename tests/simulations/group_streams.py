"""Streams of outcomes in service, in which a group may be served badly."""

from dataclasses import replace

import numpy as np

from reticent.arrays import take
from reticent.model.decision import decide
from reticent.monitoring.accuracy import Judged
from reticent.monitoring.groupings import memberships
from reticent.monitoring.promises import shortfall
from reticent.schemas.groups import MISSING, Grouping
from tests.simulations.streams import STREAM


def judged(thresholds, answered, called, risks, groups, labels):
    """Patients of two classes, none of them censored or fitted on."""
    count = len(labels)
    answers = np.tile(thresholds, (count, 1)), answered, called.astype(int)
    chances, nobody = np.column_stack([1 - risks, risks]), np.zeros(count, dtype=bool)
    truth = labels.astype(int), nobody, np.ones(count)
    return Judged(np.zeros(count, int), *answers, chances, None, groups, nobody, *truth)


def scored(model, people):
    """What the model says of them at its own thresholds."""
    values, metadata = model.inputs.read(people.patients()), model.metadata
    said = decide(model.predict_raw(values), metadata.rule, metadata.thresholds, values)
    answers = said.answered, said.called, said.risk[:, 0]
    return judged(metadata.thresholds, *answers, memberships(model, values), people.ill)


def group_alarms(model, pool, risks, streams, random):
    """Draw each stream from a scored pool, and its outcomes afresh from the true ``risks``."""
    alarms = []
    for _ in range(streams):
        rows = random.integers(len(risks), size=STREAM)
        labels = (random.random(STREAM) < risks[rows]).astype(int)
        alarms.append(shortfall(model, replace(take(pool, rows), labels=labels)))
    return alarms


def with_groups(model, count):
    """The model, with so many groups of its first feature."""
    names = (*map(str, range(count)), MISSING)
    grouping = Grouping(model.metadata.columns[0].name, names, tuple(map(float, range(count))))
    return type(model)(
        model.metadata.model_copy(update={"groupings": (grouping,)}), model.predictor
    )


def at_the_threshold(model, count, random, first=0.9, others=0.9):
    """Answers at a threshold of 0.9, with this accuracy in the first group and in the others."""
    groups, called = random.integers(count, size=(STREAM, 1)), random.random(STREAM) < 0.3
    right = random.random(STREAM) < np.where(groups[:, 0] == 0, first, others)
    answers = np.ones(STREAM, dtype=bool), called, np.where(called, 0.9, 0.1)
    return shortfall(
        with_groups(model, count), judged((0.9, 0.9), *answers, groups, called == right)
    )
