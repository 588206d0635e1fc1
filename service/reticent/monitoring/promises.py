"""What the accuracy alarm holds a model to, among all its patients and within each group."""

from collections.abc import Iterator

import numpy as np

from reticent.arrays import Bools, Floats
from reticent.model.metadata import Metadata
from reticent.model.trained import TrainedModel
from reticent.model.wording import class_names
from reticent.monitoring.accuracy import Judged, promised_rates, promised_sensitivity
from reticent.monitoring.alarms import Promise, accuracy_alarm
from reticent.monitoring.group_bets import GroupPromise, bet_within_groups
from reticent.monitoring.groupings import groupings_of
from reticent.schemas.monitoring import Alarm, GroupMeasure

_RATE_LEEWAY, _RISK_LEEWAY = 2.0, 1.5
"""Where a group was promised no figure of its own, it is failed at these times the odds of a miss.

A rate that holds among all patients is a little lower in about half of their groups, and no fitted
risk is exact. Without leeway, enough outcomes would raise the alarm for every model.
"""
_SUREST = 0.999  # or one patient would refute a risk of 0
_RATES: tuple[GroupMeasure, GroupMeasure] = "sensitivity", "specificity"


def shortfall(model: TrainedModel, judged: Judged) -> Alarm:
    """Each patient is one trial of each promise, so all the bets make one supermartingale.

    An answer promises the accuracy of its class's threshold. At a model's own two cut-offs, the
    promise is about the patient's true class instead, and holds whatever share have the event.
    """
    answers, names = _answer_promise(model, judged), model.metadata.classes
    counts, kept = answers.made.copy(), answers.kept.copy()
    side, promised = answers.sides.copy(), answers.levels.copy()
    for position, metadata in enumerate(each.metadata for each in model.by_horizon):
        if targets := promised_rates(metadata):
            usual = (judged.positions == position) & judged.at(metadata.thresholds)
            kept[usual] |= ~judged.answered[usual]
            promised[usual] = np.where(judged.labels[usual] == 1, *targets.values())
            # A wrong answer of either class counts on the same side under both kinds of promise.
            side[usual], counts[usual] = 1 - judged.labels[usual], True
            names = _RATES
    measure: GroupMeasure | None = None if judged.possible is None else "accuracy"
    promises = [
        Promise(counts, kept, side, promised, measure),
        *_set_promises(model.metadata, judged),
    ]
    groups = None
    if groupings := groupings_of(model):
        within = list(_group_promises(model, judged, answers))
        groups = bet_within_groups(within, groupings, judged.memberships, judged.weights)
    return accuracy_alarm(promises, names, judged.weights, groups)


def _answer_promise(model: TrainedModel, judged: Judged) -> Promise:
    levels = judged.thresholds[np.arange(len(judged.called)), judged.called]
    for position, metadata in enumerate(each.metadata for each in model.by_horizon):
        if metadata.rule.measures_margins:  # which promise nothing; validation did
            for level, here in judged.groups(metadata.thresholds):
                for label in (0, 1):
                    rows = (judged.positions == position) & here & (judged.called == label)
                    levels[rows] = metadata.answers_at(level, label).low or 0.0
    return Promise(judged.answered, judged.right, judged.called, levels)


def _set_promises(metadata: Metadata, judged: Judged) -> Iterator[Promise]:
    """The possible classes hold the truth as often as the likeliest one's threshold says.

    With a sensitivity, they also hold it that often whichever class is true.
    """
    if judged.possible is None:
        return
    each = np.arange(len(judged.labels))
    made, kept = np.asarray(judged.possible.any(axis=1)), judged.possible[each, judged.labels]
    yield Promise(
        made, kept, judged.called, judged.thresholds[each, judged.called], "possible_classes"
    )
    if sensitivity := promised_sensitivity(metadata):
        yield Promise(made, kept, judged.labels, np.full(len(each), sensitivity), "sensitivity")


def _group_promises(
    model: TrainedModel, judged: Judged, answers: Promise
) -> Iterator[GroupPromise]:
    """Which these are depends on the model alone, so no outcome changes their shares."""
    metadata, made = model.metadata, answers.made
    names = class_names(metadata)
    if judged.possible is not None:
        sets = next(_set_promises(metadata, judged))
        yield GroupPromise("possible_classes", None, sets.made, sets.kept, sets.levels)
        if sensitivity := promised_sensitivity(metadata):
            for label, name in enumerate(names):
                rows = sets.made & (judged.labels == label)
                levels = _stated_rate(model, judged, label, sensitivity)
                yield GroupPromise("sensitivity", name, rows, sets.kept, levels)
    else:
        usual, not_wrong = _at_own_thresholds(model, judged), judged.right | ~judged.answered
        for label, target in enumerate(metadata.study.targets):
            if target:  # which set this class's threshold, and protects the other's patients
                rows = usual & (judged.labels != label)
                levels = _stated_rate(model, judged, label, target)
                yield GroupPromise(_RATES[label], None, rows, not_wrong, levels)
                made = made & ~(usual & (judged.called == label))
    levels = _lenient(answers.levels) if metadata.rule.measures_margins else answers.levels
    yield GroupPromise("accuracy", None, made, answers.kept, levels)
    for label, name in enumerate(names):
        yield GroupPromise("accuracy", name, made & (judged.called == label), answers.kept, levels)
    if not promised_rates(metadata):  # whose alarm must bear a change in how common the event is
        yield from _risk_promises(metadata, judged)


def _at_own_thresholds(model: TrainedModel, judged: Judged) -> Bools:
    own = np.array([each.metadata.thresholds for each in model.by_horizon])
    return np.asarray((judged.thresholds == own[judged.positions]).all(axis=1))


def _stated_rate(model: TrainedModel, judged: Judged, label: int, target: float) -> Floats:
    """Return (groupings, n): the target, with leeway where a group has no cut-off of its own."""
    levels = np.full(judged.memberships.T.shape, _lenient(np.array(target)))
    for position, rule in enumerate(each.metadata.rule for each in model.by_horizon):
        cutoffs = {f.grouping: f.levels for f in rule.groups.features} if rule.groups else {}
        for number, grouping in enumerate(groupings_of(model)):
            own = [n for n, by_class in enumerate(cutoffs.get(grouping, ())) if by_class[label]]
            rows = np.isin(judged.memberships[:, number], own) & (judged.positions == position)
            levels[number, rows] = target
    return levels


def _risk_promises(metadata: Metadata, judged: Judged) -> Iterator[GroupPromise]:
    """No class is far commoner than its chances say, whether those are high or low.

    The two are apart, since risks that say nothing of a group can still be right on average.
    """
    given = ~np.isnan(judged.chances[:, 0]) & ~judged.fitted
    for label, name in enumerate(class_names(metadata)):
        chances = np.where(given, judged.chances[:, label], 0.0)
        levels = np.minimum(_lenient(1 - chances, _RISK_LEEWAY), _SUREST)
        low = chances * given.cumsum() < chances.cumsum()  # against the mean so far
        for rows in (given & low, given & ~low):
            yield GroupPromise("risk", name, rows, judged.labels != label, levels)


def _lenient(levels: Floats, leeway: float = _RATE_LEEWAY) -> Floats:
    return levels / (levels + leeway * (1 - levels))
