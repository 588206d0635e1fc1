"""Alarms for drift in inputs and for accuracy below the threshold, valid however often one looks.

Both are functions of the stream so far, in order of arrival, and keep no state.
docs/explanation/alarms.md says what each does and does not mean.
"""

import math
import zlib
from collections.abc import Iterator, Mapping

import numpy as np

from reticent.arrays import Bools, Floats, project, settled
from reticent.metrics.martingales import (
    conformal_p_values,
    held,
    log_capital,
    log_capital_from_start,
    miss_bets,
    rank_bets,
    thinned,
)
from reticent.model.metadata import Metadata
from reticent.model.trained import TrainedModel
from reticent.schemas.monitoring import Alarm

FALSE_ALARMS = 0.05
"""The most that each alarm's chance of ever being raised can be, while nothing is wrong."""
COMBINATION = "features in combination"
"""What leads a drift alarm that no single feature accounts for."""

_LOG_LIMIT = -math.log(FALSE_ALARMS)
# How the drift alarm spends its false alarms. The last is for a training cohort that was itself
# an unlucky sample.
_ON_FEATURES, _ON_COMBINATIONS, _ON_COHORT, _ON_COHORT_MARGIN = 0.6, 0.2, 0.1, 0.1
_AXES = 3
_ON_THRESHOLDS, _MOST_THRESHOLDS = 0.3, 10
_MOST_LEADING = 5
_BLOCK_ROWS = 1024  # encoded at once, which bounds the memory that it takes

_Test = tuple[str, Floats]
"""What a test is about, and the log (n,) of its capital times its share of the false alarms."""


def drift_alarm(model: TrainedModel, values: Floats) -> Alarm:
    """Test that patients (n, d), one row each in order of arrival, are all of one population."""
    evidence = np.zeros(len(values))
    peaks: dict[str, float] = {}
    for name, path in _drift_tests(model, values):
        # Each test is a martingale given its own past only, so their sum need not be one. Taking
        # the largest, each scaled by its share, is a union bound and needs no more.
        np.maximum(evidence, path, out=evidence)
        peaks[name] = max(peaks.get(name, -math.inf), path.max(initial=-math.inf))
    peaks.pop(COMBINATION, None)
    leading = _strongest(peaks, _LOG_LIMIT) or (COMBINATION, *_strongest(peaks, 0.0))
    return _alarm(evidence, leading)


def accuracy_alarm(
    right: Bools, positive: Bools, thresholds: Floats, weights: Floats | None = None
) -> Alarm:
    """Test that each of n answers was ``right`` with at least the chance of its threshold.

    ``positive`` is the class that was predicted. Within each group of answers, half the capital
    bets on them all and a quarter on each class. These bets share one past, so their sum is a
    supermartingale. With censoring, the answers are those of known outcome, with their ``weights``.
    """
    right, positive = np.asarray(right, dtype=bool), np.asarray(positive, dtype=bool)
    thresholds = np.asarray(thresholds, dtype=np.float64)
    payoffs = miss_bets(~right, thresholds)
    if weights is not None:
        payoffs = thinned(payoffs, weights / weights.max(initial=1.0))
    evidence = np.full(len(right), -np.inf)
    peaks = {"positive": 0.0, "negative": 0.0}
    for group, share in _threshold_groups(thresholds):
        parts = group, group & positive, group & ~positive
        whole, *classes = (held(log_capital(payoffs[:, part]), part) for part in parts)
        capital = np.logaddexp(whole, np.logaddexp(*classes) - math.log(2)) + math.log(share / 2)
        # A group counts from its first answer on, so that its arrival does not alter the past.
        np.logaddexp(evidence, capital, out=evidence, where=np.logical_or.accumulate(group))
        for name, path in zip(peaks, classes, strict=True):
            peaks[name] = path.max(initial=peaks[name])
    return _alarm(evidence, _strongest(peaks, min(_LOG_LIMIT, max(peaks.values()))))


def _threshold_groups(thresholds: Floats) -> Iterator[tuple[Bools, float]]:
    """Yield all answers, then those of each threshold in order of first use, with their capital.

    Answers that exceed a low threshold would otherwise hide those that miss a high one.
    """
    yield np.ones(len(thresholds), dtype=bool), 1 - _ON_THRESHOLDS
    rounded = thresholds.round(2)
    firsts = np.sort(np.unique(rounded, return_index=True)[1])
    for number, first in enumerate(firsts[:_MOST_THRESHOLDS], start=1):
        yield rounded == rounded[first], _ON_THRESHOLDS / (number * (number + 1))


def _alarm(evidence: Floats, leading: tuple[str, ...]) -> Alarm:
    crossings = np.flatnonzero(evidence >= _LOG_LIMIT)
    raised = len(crossings) > 0
    return Alarm(
        raised=raised,
        observations=len(evidence),
        raised_at=int(crossings[0]) + 1 if raised else None,
        log10_evidence=float(settled(evidence / math.log(10)).max(initial=0.0)),
        log10_limit=_LOG_LIMIT / math.log(10),
        leading=leading if raised else (),
    )


def _strongest(peaks: Mapping[str, float], least: float) -> tuple[str, ...]:
    names = sorted(peaks, key=lambda name: (-peaks[name], name))
    return tuple(name for name in names[:_MOST_LEADING] if peaks[name] >= least)


def _drift_tests(model: TrainedModel, values: Floats) -> Iterator[_Test]:
    """Yield one test at a time, so that memory does not grow with the number of features."""
    if not len(values):
        return
    seed = model.metadata.study.seed
    watched = np.flatnonzero(model.predictor.encoder.used).tolist()
    for position in watched:
        column, cells = model.metadata.columns[position], values[:, position].copy()
        known = ~np.isnan(cells)
        share = _ON_FEATURES / len(watched)
        gaps = _rank_test(1.0 * ~known, seed, column.name, "missing")
        yield column.name, gaps + math.log(share / 3)
        if column.type == "numeric":
            ranks = _rank_test(cells[known], seed, column.name, "value")
            yield column.name, held(ranks, known) + math.log(share * 2 / 3)
            continue
        levels = _levels(model, position)
        for level in levels:
            ranks = _rank_test(1.0 * (cells[known] == level), seed, column.name, str(level))
            yield column.name, held(ranks, known) + math.log(share * 2 / 3 / len(levels))
    combinations = _combinations(model, values)
    for number, scores in enumerate(combinations):
        ranks = _rank_test(scores, seed, COMBINATION, str(number))
        yield COMBINATION, ranks + math.log(_ON_COMBINATIONS / len(combinations))
    yield from _cohort_tests(model, values, watched)


def _rank_test(scores: Floats, seed: int, *names: str) -> Floats:
    """Return the log capital of a conformal test martingale, with tie-breaks of its own."""
    # Until two scores differ the p-values are the tie-breaks, which say nothing of the patients.
    # Hiding that stretch can only remove alarms.
    varied = np.logical_or.accumulate(scores != scores[:1])
    if not varied.any():
        return np.zeros(len(scores))
    random = np.random.default_rng([seed, *(zlib.crc32(name.encode()) for name in names)])
    p_values = conformal_p_values(scores, random.random(len(scores)))
    return np.where(varied, log_capital(rank_bets(p_values)), 0.0)


def _levels(model: TrainedModel, position: int) -> dict[int, float]:
    """Return a feature's encoded categories, and each one's share of the training rows."""
    encoder = model.predictor.encoder
    own = encoder.sources == position
    return dict(zip(encoder.levels[own].tolist(), encoder.centres[own].tolist(), strict=True))


def _combinations(model: TrainedModel, values: Floats) -> Floats:
    """Return scores (k, n): distance from the cohort, number of gaps, and place on its main axes.

    They see changes in correlation, and changes too small to show in any one feature.
    """
    encoder, spread = model.predictor.encoder, model.predictor.spread
    used, blocks = encoder.used, []
    for start in range(0, len(values), _BLOCK_ROWS):
        block = values[start : start + _BLOCK_ROWS]
        rows, _ = encoder.encode(block)
        gaps = (np.isnan(block) & used).sum(axis=1)
        along = settled(project(rows, spread.axes[:_AXES]))
        blocks.append(np.column_stack([spread.distances(rows)[:, 0], gaps, along]))
    return np.concatenate(blocks).T


def _cohort_tests(model: TrainedModel, values: Floats, watched: list[int]) -> Iterator[_Test]:
    """Bet that an event is commoner than the training cohort allows, which ranks cannot see.

    The events are lying above or below a training median, and being in or out of a category. With
    the margin (Dvoretzky-Kiefer-Wolfowitz for medians, Hoeffding for categories), their shares of
    the training rows bound all their true chances at once.
    """
    metadata = model.metadata
    if metadata.row_count > metadata.patients:
        return  # the bounds need independent rows, and a patient's visits are not
    # Features that selection dropped count too: it chose among them by the same rows.
    events = 2 * sum(max(len(column.categories), 1) for column in metadata.columns)
    unlucky = FALSE_ALARMS * _ON_COHORT_MARGIN / events
    margin = math.sqrt(-math.log(unlucky) / (2 * _fitted_patients(metadata)))
    for position in watched:
        for happened, share in _events(model, position, values[:, position].copy()):
            promised = np.array([1 - share - margin])
            if promised[0] > 0:
                path = log_capital_from_start(miss_bets(happened, promised))
                yield metadata.columns[position].name, path + math.log(_ON_COHORT / events)


def _events(model: TrainedModel, position: int, cells: Floats) -> Iterator[tuple[Bools, float]]:
    """Yield events, each with the most that its share of the training rows can have been.

    A missing value is in no event, so the bounds hold whatever training imputed.
    """
    if model.metadata.columns[position].type == "numeric":
        median = model.predictor.encoder.fills[position]
        yield cells > median, 0.5
        yield cells < median, 0.5
        return
    for level, share in _levels(model, position).items():
        yield cells == level, share
        yield (cells != level) & ~np.isnan(cells), 1 - share


def _fitted_patients(metadata: Metadata) -> int:
    """Return how many patients the encoder learnt from, rounded down."""
    certificate, study = metadata.rule.certificate, metadata.study
    patients = metadata.patients - (certificate.patients if certificate else 0)
    reserved = study.calibration_share if study.framework == "inductive" else 0.0
    return math.floor(patients * (1 - reserved))
