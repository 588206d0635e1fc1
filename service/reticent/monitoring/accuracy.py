"""How right the answers and the risks in service were, where an outcome is due and reported."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from reticent.arrays import Bools, Floats, Ints, take
from reticent.cohort.cohort import Cohort
from reticent.metrics.answers import as_rate, count_answers, count_sets, zones
from reticent.model.metadata import Metadata
from reticent.model.trained import TrainedModel
from reticent.model.wording import facts_of
from reticent.monitoring.reported import Reported
from reticent.outcomes import keeping_censored, reported_outcome
from reticent.outcomes.censoring import MANY_UNFOLLOWED
from reticent.schemas.monitoring import Accuracy, PeriodGroup, RiskGroup
from reticent.schemas.notices import Notice
from reticent.schemas.thresholds import Thresholds
from reticent.schemas.validation import Rate, Sets, Zones
from reticent.wording.notices import evaluation, model_notices
from reticent.wording.numbers import span_of

_LEAST_IN_A_GROUP, _MOST_GROUPS = 15, 10


@dataclass(frozen=True)
class Judged:
    """The n counted patients, in order of arrival."""

    positions: Ints
    """Of each one's horizon, among the model's."""
    thresholds: Floats
    answered: Bools
    called: Ints
    chances: Floats
    possible: Bools | None
    memberships: Ints
    fitted: Bools
    """This and the six above are as in ``Reported``."""
    labels: Ints
    censored: Bools
    weights: Floats

    @property
    def right(self) -> Bools:
        return np.asarray(self.answered & (self.called == self.labels))

    def at(self, thresholds: Thresholds) -> Bools:
        return np.asarray((self.thresholds == thresholds).all(axis=1))

    def groups(self, usual: Thresholds) -> Iterator[tuple[Thresholds, Bools]]:
        """By thresholds, of which a caller's count to three decimals."""
        levels = np.floor(self.thresholds * 1000 + 1e-6) / 1000
        if usual.common is None:
            levels[self.at(usual)] = usual
        ordered = levels[np.lexsort(levels.T[::-1])]  # many times faster than numpy's unique rows
        for level in ordered[np.diff(ordered, axis=0, prepend=-1).any(axis=1)].tolist():
            yield Thresholds(*level), (levels == level).all(axis=1)

    def sets(self, classes: Sequence[str]) -> Sets | None:
        if self.possible is None or not len(self.labels):
            return None
        return count_sets(self.possible, self.labels, np.arange(len(self.labels)), classes)


def judge(model: TrainedModel, reported: Reported) -> tuple[Judged, list[Notice]]:
    """Judge each prediction at its own horizon."""
    metadata, notices = model.metadata, []
    outcome = reported_outcome(keeping_censored(metadata.study), metadata.classes)
    horizons, positions = outcome.horizons or (0.0,), reported.positions
    follow_up = outcome.complete(reported.follow_up, np.take(horizons, positions))
    labels, censored = np.zeros_like(positions), np.zeros(len(positions), dtype=bool)
    weights = np.ones(len(positions))
    for position, years in enumerate(horizons):
        here = positions == position
        patients = np.arange(here.sum())
        cohort = Cohort.of(
            metadata.columns, outcome, reported.values[here], take(follow_up, here), patients
        )
        cohort = cohort.at(years)
        labels[here], censored[here] = cohort.labels, ~cohort.known
        if cohort.known.all():
            continue
        if not cohort.is_followed:
            weights[here] = 0.0
            notices.append(model_notices.follow_up_too_short(years))
            continue
        weights[here] = cohort.weights
        if cohort.unfollowed > MANY_UNFOLLOWED:
            notices.append(evaluation.left_out_by_weights(cohort.unfollowed, years))
    if censored.any() and (undated := int(np.isnan(reported.follow_up.years).sum())):
        notices.append(model_notices.outcomes_undated(undated))
    answers = reported.answered, reported.called, reported.chances, reported.possible
    facts = (*answers, reported.memberships, reported.fitted)
    return Judged(positions, reported.thresholds, *facts, labels, censored, weights), notices


def accuracy(model: TrainedModel, judged: Judged) -> Iterator[Accuracy]:
    for position, metadata in enumerate(each.metadata for each in model.by_horizon):
        at_horizon, classes = take(judged, judged.positions == position), metadata.classes
        for level, here in at_horizon.groups(metadata.thresholds):
            group, each = take(at_horizon, here), np.arange(here.sum())
            overall, *by_class = (
                count_answers(group.answered & called, group.right, each, group.weights)
                for called in (group.answered, *(group.called == k for k in range(len(classes))))
            )
            yield Accuracy(
                level.common,
                overall,
                dict(zip(classes, by_class, strict=True)),
                level.by_class(classes),
                metadata.study.years_ahead,
                group.sets(classes),
            )


def usual_figures(metadata: Metadata, judged: Judged) -> tuple[Zones | None, Sets | None]:
    """At the model's own thresholds and horizon. Two classes have zones, and more have sets."""
    usual = take(judged, judged.at(metadata.thresholds) & (judged.positions == 0))
    if usual.possible is not None or not usual.weights.any():
        return None, usual.sets(metadata.classes)
    each = np.arange(len(usual.labels))
    return zones(usual.answered, usual.called == 1, usual.labels == 1, each, usual.weights), None


def shortfalls(
    model: TrainedModel, figures: list[Accuracy], found: Zones | None, *, weighted: bool
) -> list[Notice]:
    """Name each figure that is below its promise. An alarm needs far more evidence than that."""
    notices, metadata = [], model.metadata
    targets = promised_rates(metadata)
    for name, target in (targets or {}).items():
        rate: Rate | None = getattr(found, name, None)
        if rate and rate.value is not None and rate.value < target:
            notices.append(
                model_notices.below_promise(name.capitalize(), rate, target, weighted=weighted)
            )
    for row in figures:
        stated = model.at(row.horizon).metadata
        if stated.rule.measures_margins or (
            targets and row.thresholds == stated.thresholds.by_class(stated.classes)
        ):
            continue
        within = f" within {span_of(row.horizon)}" if row.horizon else ""
        names = facts_of(stated, Thresholds(*row.thresholds.values())).names
        cells = [
            (f"{names.calls[label]} answers", c, row.thresholds[label])
            for label, c in row.classes.items()
        ]
        if row.threshold is not None and sum(c.answered > 0 for c in row.classes.values()) > 1:
            cells.insert(0, ("all answers", row.overall, row.threshold))
        for title, c, level in cells:
            if c.accuracy is not None and c.accuracy < level:
                subject = f"The accuracy of {title}{within}"
                notices.append(
                    model_notices.below_promise(subject, as_rate(c), level, weighted=weighted)
                )
        notices += _set_shortfalls(row, promised_sensitivity(metadata), names.classes)
    return notices


def _set_shortfalls(
    row: Accuracy, sensitivity: float | None, names: dict[str, str]
) -> Iterator[Notice]:
    if row.sets is None:
        return
    cells = [("patients whose class", row.sets.coverage, min(row.thresholds.values()))]
    if sensitivity:
        cells += [
            (f"{names[label]} patients for whom it", rate, sensitivity)
            for label, rate in row.sets.classes.items()
        ]
    for title, rate, level in cells:
        if rate.value is not None and rate.value < level:
            subject = f"The share of {title} stayed possible"
            yield model_notices.below_promise(subject, rate, level, weighted=False)


def promised_sensitivity(metadata: Metadata) -> float | None:
    """The share of its own patients for whom each of several classes must stay possible."""
    return metadata.study.sensitivity if metadata.rule.policy.sets else None


def promised_rates(metadata: Metadata) -> dict[str, float] | None:
    """What a model with two cut-offs is held to: its targets, or else what validation assured.

    Monitoring counts first visits, where targets hold too, but rates over every visit need not.
    """
    study, validated = metadata.study, metadata.zones
    if validated is None or not (any(study.targets) or metadata.thresholds.against_the_odds):
        return None
    assured = validated.sensitivity.low, validated.specificity.low
    if metadata.is_shifted or (study.takes_every_visit and metadata.row_count > metadata.patients):
        if not any(study.targets):
            return None
        assured = None, None
    return {
        "sensitivity": study.sensitivity or assured[0] or 0.0,
        "specificity": study.specificity or assured[1] or 0.0,
    }


def by_risk(judged: Judged, label: int) -> list[RiskGroup]:
    """Group the patients by tenths of a class's chance, or by fewer while there are few of them."""
    rows = _comparable(judged)
    count = min(len(rows) // _LEAST_IN_A_GROUP, _MOST_GROUPS)
    rows = rows[judged.chances[rows, label].argsort(kind="stable")]
    parts = np.array_split(rows, count) if count else []
    return [RiskGroup(*_figures(judged, label, part)) for part in parts]


def by_period(judged: Judged, label: int, assessed: Floats) -> list[PeriodGroup]:
    """``assessed`` is in seconds since 1970. A period with too few patients is left out."""
    if not len(rows := _comparable(judged)):
        return []
    months = assessed[rows].astype("datetime64[s]").astype("datetime64[M]").astype(np.intp)
    most = min(len(rows) // _LEAST_IN_A_GROUP, _MOST_GROUPS)
    step = next((step for step in (1, 3) if np.ptp(months) // step < most), 12)
    starts = months // step * step
    parts = ((start, rows[starts == start]) for start in np.unique(starts).tolist())
    return [
        PeriodGroup(*_figures(judged, label, part), np.datetime64(start, "M").item())
        for start, part in parts
        if len(part) >= _LEAST_IN_A_GROUP
    ]


def _comparable(judged: Judged) -> Ints:
    return np.flatnonzero((judged.positions == 0) & ~np.isnan(judged.chances[:, 0]))


def _figures(judged: Judged, label: int, rows: Ints) -> tuple[int, float, Rate]:
    everyone, each = np.ones(len(rows), dtype=bool), np.arange(len(rows))
    found = count_answers(everyone, judged.labels[rows] == label, each, judged.weights[rows])
    # The same weights on both sides, or censoring that depends on features would part them.
    weights = judged.weights[rows] if judged.weights[rows].any() else None
    chance = float(np.average(judged.chances[rows, label], weights=weights))
    return len(rows), chance, as_rate(found)
