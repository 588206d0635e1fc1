"""The alarm for drift in inputs. docs/explanation/alarms.md has the argument."""

import math
import zlib
from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from reticent.arrays import Bools, Floats, project, rounded
from reticent.metrics.martingales import MissCapital
from reticent.metrics.rank_bets import RankCapital
from reticent.metrics.ranks import RunningRanks
from reticent.model.trained import TrainedModel
from reticent.monitoring.alarms import FALSE_ALARMS, LOG_LIMIT, MOST_LEADING, Evidence
from reticent.schemas.monitoring import Alarm, Cause

COMBINATION = "features in combination"
"""What leads a drift alarm that no single feature accounts for."""

# How the alarm spends its false alarms. The last is for a training cohort that was itself an
# unlucky sample.
_ON_FEATURES, _ON_COMBINATIONS, _ON_COHORT, _ON_COHORT_MARGIN = 0.6, 0.2, 0.1, 0.1
_AXES = 3
_BLOCK_ROWS = 1024  # encoded at once, which bounds the memory that it takes
_ALIKE_AT_ONCE = 2**14

_Test = tuple[str, Floats]
"""What a test is about, and the log (n,) of its capital times its share of the false alarms.

Only what reaches 0 is evidence, so the rest need not be worked out, and may be minus infinity.
"""


class DriftMonitor:
    """Tests that patients are all of one population. How they are cut into pieces is no matter."""

    def __init__(self, model: TrainedModel) -> None:
        self._model, self._evidence = model, Evidence()
        self._watched: list[int] = np.flatnonzero(model.predictor.encoder.used).tolist()
        self._peaks: dict[str, float] = {}
        self._rank_tests: dict[tuple[str, str], _RankTest] = {}
        self._cohort_bets: dict[tuple[int, int], MissCapital] = {}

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
        leading = _strongest(self._peaks, LOG_LIMIT) or (COMBINATION, *_strongest(self._peaks, 0.0))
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
            seed = self._model.metadata.study.seed
            self._rank_tests[name, aspect] = _RankTest(seed, name, aspect, share)
        return name, self._rank_tests[name, aspect].extend(scores, known, listed)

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
        floor = -math.log(_ON_COHORT / events)
        for position in self._watched:
            tested = _events(self._model, position, values[:, position].copy())
            for number, (happened, share) in enumerate(tested):
                if (promised := 1 - share - margin) <= 0:
                    continue
                if (position, number) not in self._cohort_bets:
                    self._cohort_bets[position, number] = MissCapital(promised)
                path = self._cohort_bets[position, number].extend(happened, floor)
                yield metadata.columns[position].name, path - floor


class _RankTest:
    """A conformal test martingale, with tie-breaks of its own."""

    def __init__(self, seed: int, name: str, aspect: str, share: float) -> None:
        words = (zlib.crc32(word.encode()) for word in (name, aspect))
        self._random = np.random.default_rng([seed, *words])
        self._ranks, self._capital = RunningRanks(), RankCapital()
        self._floor = -math.log(share)
        self._first: float | None = None
        self._alike = 0
        self._varied = False

    def extend(self, scores: Floats, known: Bools, listed: Bools) -> Floats:
        """Return the path (n,) of a ``_Test``. A score that is not ``known`` adds no evidence."""
        if known.all():
            return self._play(scores, listed)
        path = np.full(len(scores), -np.inf)
        path[known] = self._play(scores[known], listed[known])
        return path

    def _play(self, scores: Floats, listed: Bools) -> Floats:
        """Until two scores differ the p-values are the tie-breaks, which say nothing of the
        patients. Hiding that stretch can only remove alarms, and it is played only if one differs.
        """
        if not len(scores):
            return scores
        if self._varied:
            return self._bet(scores, listed)
        if self._first is None:
            self._first = scores[0]
        varied = np.logical_or.accumulate(scores != self._first)
        if not varied[-1]:
            self._alike += len(scores)
            return np.full(len(scores), -np.inf)
        for start in range(0, self._alike, _ALIKE_AT_ONCE):
            count = min(self._alike - start, _ALIKE_AT_ONCE)
            self._bet(np.full(count, self._first), np.zeros(count, dtype=bool))
        self._alike, self._varied = 0, True
        return np.where(varied, self._bet(scores, listed), -np.inf)

    def _bet(self, scores: Floats, listed: Bools) -> Floats:
        p_values = self._ranks.p_values(scores, self._random.random(len(scores)))
        return self._capital.extend(p_values, ~listed, self._floor) - self._floor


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


def _strongest(peaks: Mapping[str, float], least: float) -> tuple[str, ...]:
    names = sorted(peaks, key=lambda name: (-peaks[name], name))
    return tuple(name for name in names[:MOST_LEADING] if peaks[name] >= least)
