"""The two alarms: for accuracy below the threshold, and for drift in inputs.

Both are functions of the stream so far, in order of arrival, and valid however often one looks.
docs/explanation/alarms.md says what each does and does not mean.
"""

import math
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from reticent.arrays import Bools, Floats, Labels, project, rounded
from reticent.metrics.martingales import (
    CapitalFromStart,
    RunningCapital,
    RunningRanks,
    held,
    miss_bets,
    rank_bets,
    thinned,
)
from reticent.model.trained import TrainedModel
from reticent.schemas.monitoring import Alarm, Cause, FailedGroup, GroupMeasure

FALSE_ALARMS = 0.05
"""The most that each alarm's chance of ever being raised can be, while nothing is wrong."""
LOG_LIMIT = -math.log(FALSE_ALARMS)

ON_GROUPS = 0.3
"""The share of the accuracy alarm's false alarms that all a model's groups have between them."""
_ON_THRESHOLDS, _MOST_THRESHOLDS = 0.3, 10
_MOST_LEADING = 5

COMBINATION = "features in combination"
"""What leads a drift alarm that no single feature accounts for."""

# How the alarm spends its false alarms. The last is for a training cohort that was itself an
# unlucky sample.
_ON_FEATURES, _ON_COMBINATIONS, _ON_COHORT, _ON_COHORT_MARGIN = 0.6, 0.2, 0.1, 0.1
_AXES = 3
_BLOCK_ROWS = 1024  # encoded at once, which bounds the memory that it takes

_Test = tuple[str, Floats]
"""What a test is about, and the log (n,) of its capital times its share of the false alarms."""


class Evidence:
    """What an alarm keeps of its log capital: the peak, and when it first reached the limit."""

    def __init__(self) -> None:
        self.seen, self._peak = 0, 0.0
        self._raised_at: int | None = None

    def extend(self, path: Floats, observed: Bools | None = None) -> None:
        """By default each step of the path is an observation."""
        observed = np.ones(len(path), dtype=bool) if observed is None else observed
        crossings = np.flatnonzero(path >= LOG_LIMIT)
        if self._raised_at is None and len(crossings):
            self._raised_at = self.seen + int(observed[: crossings[0] + 1].sum())
        self.seen += int(observed.sum())
        self._peak = float(rounded(path / math.log(10)).max(initial=self._peak))

    def alarm(self, leading: tuple[str, ...], causes: Sequence[Cause]) -> Alarm:
        limit = LOG_LIMIT / math.log(10)
        if self._raised_at is None:
            return Alarm(False, self.seen, None, self._peak, limit, ())
        found = self.seen, self._raised_at, self._peak, limit
        return Alarm(True, *found, leading, causes=tuple(causes))


class Promise(NamedTuple):
    """That something holds for each of n patients, with at least some chance."""

    made: Bools
    """For whom. The other fields mean nothing for the rest."""
    kept: Bools
    sides: Labels
    """The position of the class that it is about. It holds within each."""
    levels: Floats
    measure: GroupMeasure | None = None
    """What tells it from the other promises about the same classes."""

    def among(self, rows: Bools) -> "Promise":
        arrays = self.made[rows], self.kept[rows], self.sides[rows], self.levels[rows]
        return Promise(*arrays, self.measure)


class GroupEvidence(NamedTuple):
    """What the bets within groups found among n patients, with ``ON_GROUPS`` to spend."""

    path: Floats
    failed: tuple[FailedGroup, ...]


def accuracy_alarm(
    promises: Sequence[Promise],
    names: Sequence[str],
    weights: Floats | None = None,
    groups: GroupEvidence | None = None,
) -> Alarm:
    """Test promises about the same n patients, whose ``sides`` have these ``names``.

    Its observations are the patients who were promised something, and whose outcome is known.
    With censoring, the others have ``weights`` of 0.
    """
    weights = np.ones(len(promises[0].made)) if weights is None else weights
    rows = np.any([promise.made for promise in promises], axis=0) & (weights > 0)
    path, causes = _bet_on_everyone([each.among(rows) for each in promises], names, weights[rows])
    leading = tuple(dict.fromkeys(cause.name for cause in causes))[:_MOST_LEADING]
    found = Evidence()
    if groups is None:
        found.extend(path)
        return found.alarm(leading, causes)
    path += math.log(1 - ON_GROUPS)
    if not (path >= LOG_LIMIT).any():
        leading, causes = tuple(group.title for group in groups.failed[:_MOST_LEADING]), []
    causes += [Cause(group.title, each) for group in groups.failed for each in group.measures]
    found.extend(np.maximum(held(path, rows, -math.inf), groups.path), rows)
    return replace(found.alarm(leading, causes), groups=groups.failed)


def _bet_on_everyone(
    promises: Sequence[Promise], names: Sequence[str], weights: Floats
) -> tuple[Floats, list[Cause]]:
    """Return the log capital (n,), and the promises' sides with most evidence.

    The promises share the capital equally. At each threshold, half of it bets on all the patients,
    and the classes share the rest. These bets have one past, so their sum is a supermartingale.
    """
    evidence, peaks = np.full(len(weights), -np.inf), np.zeros((len(names), len(promises)))
    for number, (made, kept, sides, levels, _) in enumerate(promises):
        payoffs = thinned(miss_bets(~kept, levels), weights / weights.max(initial=1.0))
        for group, share in _threshold_groups(made, levels):
            parts = group, *(group & (sides == side) for side in range(len(names)))
            whole, *classes = (held(RunningCapital().extend(payoffs[:, p]), p) for p in parts)
            capital = np.logaddexp(whole, np.logaddexp.reduce(classes) - math.log(len(names)))
            capital += math.log(share / 2 / len(promises))
            # A group counts from its first answer on, so that its arrival does not alter the past.
            np.logaddexp(evidence, capital, out=evidence, where=np.logical_or.accumulate(group))
            peaks[:, number] = np.maximum(peaks[:, number], np.max(classes, axis=1, initial=0.0))
    # The more bets there are, the more evidence it takes to name a sound class no more often.
    least = min(LOG_LIMIT + math.log(len(promises) * len(names) / 2), peaks.max())
    failed = sorted(np.argwhere(peaks >= least).tolist(), key=lambda cell: -peaks[*cell])
    return evidence, [Cause(names[side], promises[number].measure) for side, number in failed]


def _threshold_groups(made: Bools, thresholds: Floats) -> Iterator[tuple[Bools, float]]:
    """Yield all answers, then those of each threshold in order of first use, with their capital.

    Answers that exceed a low threshold would otherwise hide those that miss a high one.
    """
    yield made, 1 - _ON_THRESHOLDS
    rounded = thresholds.round(2)
    firsts = np.sort(np.unique(rounded[made], return_index=True)[1])
    for number, level in enumerate(rounded[made][firsts[:_MOST_THRESHOLDS]], start=1):
        yield made & (rounded == level), _ON_THRESHOLDS / (number * (number + 1))


def strongest(peaks: Mapping[str, float], least: float) -> tuple[str, ...]:
    names = sorted(peaks, key=lambda name: (-peaks[name], name))
    return tuple(name for name in names[:_MOST_LEADING] if peaks[name] >= least)


class DriftMonitor:
    """Tests that patients are all of one population. How they are cut into pieces is no matter."""

    def __init__(self, model: TrainedModel) -> None:
        self._model, self._evidence = model, Evidence()
        self._watched: list[int] = np.flatnonzero(model.predictor.encoder.used).tolist()
        self._peaks: dict[str, float] = {}
        self._rank_tests: dict[tuple[str, str], _RankTest] = {}
        self._cohort_bets: dict[tuple[int, int], CapitalFromStart] = defaultdict(CapitalFromStart)

    def observe(self, values: Floats, listed: Bools | None = None) -> None:
        """Take further patients (n, d), one row each, in order of arrival.

        The order of those who are ``listed`` says nothing of time, so nothing is bet on their
        ranks. Later patients are still ranked among them.
        """
        if not len(values):
            return
        evidence = np.zeros(len(values))
        listed = np.zeros(len(values), dtype=bool) if listed is None else listed
        for name, path in self._tests(values, listed):
            # Each test is a martingale given its own past only, so their sum need not be one.
            # Taking the largest, each scaled by its share, is a union bound and needs no more.
            np.maximum(evidence, path, out=evidence)
            if name != COMBINATION:
                self._peaks[name] = path.max(initial=self._peaks.get(name, -math.inf))
        self._evidence.extend(evidence)

    @property
    def alarm(self) -> Alarm:
        leading = strongest(self._peaks, LOG_LIMIT) or (COMBINATION, *strongest(self._peaks, 0.0))
        named = [name for name, peak in self._peaks.items() if peak >= LOG_LIMIT]
        return self._evidence.alarm(leading, [Cause(name) for name in named or [COMBINATION]])

    def _tests(self, values: Floats, listed: Bools) -> Iterator[_Test]:
        """Yield one test at a time, so that memory does not grow with the number of features."""
        ranked = partial(self._ranked, listed)
        model, everyone = self._model, np.ones(len(values), dtype=bool)
        for position in self._watched:
            column, cells = model.metadata.columns[position], values[:, position].copy()
            known, share = ~np.isnan(cells), _ON_FEATURES / len(self._watched)
            yield ranked(column.name, "missing", 1.0 * ~known, everyone, share / 3)
            if column.type == "numeric":
                yield ranked(column.name, "value", cells, known, share * 2 / 3)
                continue
            levels = _levels(model, position)
            for level in levels:
                part = share * 2 / 3 / len(levels)
                yield ranked(column.name, str(level), 1.0 * (cells == level), known, part)
        combinations = _combinations(model, values)
        for number, scores in enumerate(combinations):
            part = _ON_COMBINATIONS / len(combinations)
            yield ranked(COMBINATION, str(number), scores, everyone, part)
        # These bets come to the same in any order, but only once the whole cohort can have come.
        arrived = self._evidence.seen + np.arange(1, len(values) + 1)
        too_soon = listed & (arrived < model.metadata.fitted_patients)
        for name, path in self._cohort_tests(values):
            yield name, np.where(too_soon, -math.inf, path)

    def _ranked(
        self, listed: Bools, name: str, aspect: str, scores: Floats, known: Bools, share: float
    ) -> _Test:
        if (name, aspect) not in self._rank_tests:
            self._rank_tests[name, aspect] = _RankTest(
                self._model.metadata.study.seed, name, aspect
            )
        return name, self._rank_tests[name, aspect].extend(scores, known, listed) + math.log(share)

    def _cohort_tests(self, values: Floats) -> Iterator[_Test]:
        """Bet that an event is commoner than the training cohort allows, which ranks cannot see.

        The events are lying above or below a training median, and being in or out of a category.
        With the margin (Dvoretzky-Kiefer-Wolfowitz for medians, Hoeffding for categories), their
        shares of the training rows bound all their true chances at once.
        """
        metadata = self._model.metadata
        if metadata.row_count > metadata.patients:
            return  # the bounds need independent rows, and a patient's visits are not
        if metadata.recalibration:
            return  # it serves a site that is known to differ from the training cohort
        if metadata.sampled or (metadata.population and metadata.population.basis != "cohort"):
            return  # and so does the population that it was told about
        # Features that selection dropped count too: it chose among them by the same rows.
        events = 2 * sum(max(len(column.categories), 1) for column in metadata.columns)
        unlucky = FALSE_ALARMS * _ON_COHORT_MARGIN / events
        margin = math.sqrt(-math.log(unlucky) / (2 * metadata.fitted_patients))
        for position in self._watched:
            tested = _events(self._model, position, values[:, position].copy())
            for number, (happened, share) in enumerate(tested):
                promised = np.array([1 - share - margin])
                if promised[0] > 0:
                    path = self._cohort_bets[position, number].extend(miss_bets(happened, promised))
                    yield metadata.columns[position].name, path + math.log(_ON_COHORT / events)


class _RankTest:
    """A conformal test martingale, with tie-breaks of its own."""

    def __init__(self, seed: int, *names: str) -> None:
        self._random = np.random.default_rng([seed, *(zlib.crc32(name.encode()) for name in names)])
        self._ranks, self._capital = RunningRanks(), RunningCapital()
        self._first: float | None = None
        self._alike = 0
        self._varied = False
        self._last = 0.0

    def extend(self, scores: Floats, known: Bools, listed: Bools) -> Floats:
        """Return the log capital (n,), which stands still where a score is not ``known``."""
        path = held(self._play(scores[known], listed[known]), known, self._last)
        self._last = path[-1]
        return path

    def _play(self, scores: Floats, listed: Bools) -> Floats:
        """Until two scores differ the p-values are the tie-breaks, which say nothing of the
        patients. Hiding that stretch can only remove alarms, and it is played only if one differs.
        """
        if not len(scores):
            return scores
        if self._first is None:
            self._first = scores[0]
        varied = self._varied | np.logical_or.accumulate(scores != self._first)
        if not varied[-1]:
            self._alike += len(scores)
            return np.zeros(len(scores))
        if self._alike:
            self._bet(np.full(self._alike, self._first), np.zeros(self._alike, dtype=bool))
        self._alike, self._varied = 0, True
        return np.where(varied, self._bet(scores, listed), 0.0)

    def _bet(self, scores: Floats, listed: Bools) -> Floats:
        p_values = self._ranks.p_values(scores, self._random.random(len(scores)))
        return self._capital.extend(np.where(listed, 0.0, rank_bets(p_values)))


def _levels(model: TrainedModel, position: int) -> dict[int, float]:
    """Return a feature's encoded categories, and each one's share of the training rows."""
    encoder = model.predictor.encoder
    encoded = encoder.sources == position
    return dict(
        zip(encoder.levels[encoded].tolist(), encoder.centres[encoded].tolist(), strict=True)
    )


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
        along = rounded(project(rows, spread.axes[:_AXES]))
        blocks.append(np.column_stack([spread.distances(rows)[:, 0], gaps, along]))
    return np.concatenate(blocks).T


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
