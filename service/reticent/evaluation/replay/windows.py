"""Dynamic conformal prediction (Luo 2011) over a past table, as if its rows were arriving now."""

import sys
from dataclasses import dataclass, replace
from functools import partial
from time import perf_counter
from typing import Any, Self

import numpy as np

from reticent.arrays import Bools, Floats, Ints, take
from reticent.cohort.cohort import Cohort
from reticent.cohort.inputs.histories import Histories
from reticent.cohort.timeline import Timeline
from reticent.errors import DataError, StudyError, quoted
from reticent.evaluation.designs.calendar import Calendar
from reticent.model.decision import Decisions, decide
from reticent.model.guards import Guards
from reticent.model.predictor import Predictor
from reticent.model.rules import Rule, parse_rule
from reticent.model.voting.model import Calibration, Ensemble, calibrator_keys
from reticent.schemas.notices import Notice
from reticent.study.durations import in_window
from reticent.study.schema import Study
from reticent.training.feature_selection import encode_cohort
from reticent.training.fit import fit_model
from reticent.training.parallel import Workers
from reticent.training.results import settings_of
from reticent.training.splits import NOTHING, Splits, require_every_class
from reticent.training.tuning import tune, with_settings
from reticent.training.voting import fit_classifiers
from reticent.uncertainty.uncalibrated import Arctangent
from reticent.wording.notices import model_notices


@dataclass(frozen=True)
class Replay:
    """What two models said of the n tested rows, in order of time."""

    study: Study
    """With the settings that tuning chose."""
    history: int
    step: int
    times: Floats
    dated: bool
    labels: Bools
    weights: Floats
    """Each row's, for censoring and for sampling."""
    moving: Bools
    static: Bools
    """From the first window's model, never refreshed."""
    unseen: Bools
    """Whose patient had no row in the window of either model."""
    fitted: Bools
    """For each block, whether its own window gave a model."""
    seconds: float
    notices: tuple[Notice, ...]

    def accuracy(self, calls: Bools, rows: Bools) -> float | None:
        weights = self.weights[rows]
        return (
            float(weights @ (calls == self.labels)[rows] / weights.sum()) if weights.any() else None
        )

    def summary(self) -> dict[str, Any]:
        rule = parse_rule(self.study.rule)
        groups = {
            "accuracy": np.ones_like(self.labels),
            "sensitivity": self.labels,
            "specificity": ~self.labels,
        }
        if self.study.id:
            groups["new_patient_accuracy"] = self.unseen
        shares = {
            prefix + name: self.accuracy(calls, rows)
            for name, rows in groups.items()
            for prefix, calls in (("", self.moving), ("static_", self.static))
        }
        return {
            **shares,
            **({"new_patient_rows": int(self.unseen.sum())} if self.study.id else {}),
            "seconds": round(self.seconds, 3),
            **({"horizon": self.study.years_ahead} if self.study.horizons else {}),
            "history": self.history,
            "tested": len(self.labels),
            "positives": int(self.labels.sum()),
            "window": self.study.refresh.window,
            "step": self.step,
            "blocks": len(self.fitted),
            "skipped_refreshes": int((~self.fitted).sum()),
            "rule": rule.name,
            "classifiers": {name: settings_of(name, self.study) for name in rule.classifiers},
        }


def replay(
    timeline: Timeline,
    study: Study,
    workers: Workers,
    *,
    start: int,
    step: int,
    limit: int | None = None,
    calendar: Calendar | None = None,
) -> Replay:
    """Predict each block of ``step`` rows after the first ``start``, from the window before it.

    With a ``calendar`` of the visits, a window's follow-up ends where its block begins.
    """
    began = perf_counter()
    outcome = replace(timeline.cohort.outcome, horizons=timeline.cohort.horizons[:1])
    timeline = replace(timeline, cohort=replace(timeline.cohort, outcome=outcome))
    cohort, count = timeline.cohort, len(timeline.times)
    _check(timeline, study, start)
    if study.tune:
        history = _as_known(timeline, calendar, np.arange(_known(timeline, study, start)), start)
        _, rows = encode_cohort(history, study)
        study = with_settings(study, tune(history, rows, study, parse_rule(study.rule)))
    end = count if limit is None else min(start + limit, count)
    tested = cohort.take(np.arange(start, end))
    if not tested.is_followed:
        raise DataError(
            "Hardly any of the rows to test was followed to the horizon, so only their early "
            "events are known. Lower --start, or use a shorter horizon."
        )
    firsts = np.arange(start, end, step)
    task = partial(_predict, timeline, calendar, study)
    # The first window's model answers for every row: it is the one that is never refreshed.
    (static, *later) = workers.run(
        [partial(task, start, end)]
        + [partial(task, first, min(first + step, end)) for first in firsts[1:]]
    )
    if isinstance(static, DataError):
        raise DataError(f"The first window gives no model; raise --start or --window. {static}")
    # Where a window gave none, the last model stays in use, as it would on a server.
    fitted = np.array([True, *(not isinstance(answers, DataError) for answers in later)])
    moving, unseen = np.empty((2, end - start), dtype=bool)
    met_first = cohort.patients[_window(timeline, study, start)]
    starts = firsts[fitted].tolist()
    blocks = [static[:step], *(answers for answers in later if not isinstance(answers, DataError))]
    for first, stop, answers in zip(starts, [*starts[1:], end], blocks, strict=True):
        span = slice(first - start, stop - start)
        moving[span] = answers if len(answers) == stop - first else task(first, stop)
        met = np.append(met_first, cohort.patients[_window(timeline, study, first)])
        unseen[span] = ~np.isin(cohort.patients[first:stop], met)
    return Replay(
        study=study,
        history=start,
        step=step,
        times=timeline.times[start:end],
        dated=timeline.dated,
        labels=tested.labels,
        weights=tested.row_weights,
        moving=moving,
        static=static,
        unseen=unseen,
        fitted=fitted,
        seconds=perf_counter() - began,
        notices=tuple(_notices(study, fitted, delayed=timeline.dated or bool(calendar))),
    )


def _check(timeline: Timeline, study: Study, start: int) -> None:
    if (count := len(timeline.cohort.classes)) > 2:
        raise StudyError(
            f"A replay is defined for two classes, and the outcome has {count}. Replay one class "
            "against the rest with --positive."
        )
    if start >= len(timeline.times):
        raise StudyError(
            f"--start {start} leaves nothing to test: {len(timeline.times):,} rows have an outcome."
        )
    if isinstance(study.refresh.window, str) and not timeline.dated:
        raise StudyError(
            f"A window of {study.refresh.window} needs dates, and the times are numbers of no "
            "known unit. Give the window as a number of rows."
        )
    if not _known(timeline, study, start):
        raise DataError(
            "When the first block begins, no earlier row is old enough for its outcome to be "
            "known. Raise --start."
        )


def _known(timeline: Timeline, study: Study, first: int) -> int:
    """Count the rows whose outcome is known when row ``first`` arrives. They are the oldest.

    Both classes wait equally long, since early news is mostly of converters.
    """
    wait = study.seconds_to_settle if timeline.dated else 0.0
    return int(timeline.times[:first].searchsorted(timeline.times[first] - wait, side="right"))


def _window(timeline: Timeline, study: Study, first: int) -> Ints:
    return in_window(timeline.times[: _known(timeline, study, first)], study.refresh.window)


def _as_known(timeline: Timeline, calendar: Calendar | None, rows: Ints, first: int) -> Cohort:
    """Some earlier rows, with what was known of them when row ``first`` arrived."""
    cohort, times = timeline.cohort.take(rows), timeline.times
    return calendar.known_at(times[first], cohort, times[rows]) if calendar else cohort


def _predict(
    timeline: Timeline, calendar: Calendar | None, study: Study, first: int, stop: int
) -> Bools | DataError:
    """Return the classes of some rows, from the window before the first, or why there are none."""
    window = _as_known(timeline, calendar, _window(timeline, study, first), first)
    for name, rows in window.class_rows.items():
        if not rows:
            return DataError(f"It has no row of class {quoted(name)}.")
    try:
        model = Forced.fit(window, study, parse_rule(study.rule))
    except DataError as error:
        return error
    cohort, block = timeline.cohort, slice(first, stop)
    return model.decide(cohort.values[block], take(cohort.histories, block)).positive


def _notices(study: Study, fitted: Bools, *, delayed: bool) -> list[Notice]:
    notices = []
    if skipped := int((~fitted).sum()):
        notices.append(model_notices.refresh_skipped(skipped, len(fitted)))
    if study.seconds_to_settle and not delayed:
        notices.append(model_notices.OUTCOMES_NOT_DELAYED)
    return notices


@dataclass(frozen=True)
class Forced:
    """Favours the same class for each patient as the model that training would save."""

    predictor: Predictor
    rule: Rule

    @classmethod
    def fit(cls, cohort: Cohort, study: Study, rule: Rule) -> Self:
        if rule.measures_margins:  # which needs no calibration, so one fit is all
            fitted = cohort.take(Splits.draw(cohort, study, study.seed).fitting(NOTHING))
            require_every_class(fitted.labels[fitted.known])
            arctangents = dict.fromkeys(calibrator_keys(rule.pairs), Arctangent())
            nothing = np.zeros(len(cohort.columns), dtype=bool)
            unguarded = Guards(np.full(2, np.inf), sys.maxsize, len(nothing), nothing, nothing)
            calibration = Calibration(rule.pairs, {**arctangents}, unguarded)
            return cls(Ensemble(fit_classifiers(fitted, study, rule), calibration, ()), rule)
        fit_result = fit_model(
            cohort, study.without_targets(), rule, Workers(jobs=1), validated=False
        )
        return cls(fit_result.predictor, fit_result.rule)

    def decide(self, values: Floats, histories: Histories | None = None) -> Decisions:
        """Decide with no threshold. Each patient's class counts, whatever the reason says."""
        return decide(self.predictor.predict_raw(values, histories), self.rule, 0.0)
