"""A trained blend, and how it gives a patient one risk."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from reticent.arrays import (
    DECIMALS,
    Bools,
    ByClass,
    Floats,
    Ints,
    effective,
    join,
    logit,
    rounded,
    sigmoid,
)
from reticent.classifiers import MarginScorer
from reticent.classifiers.custom import CUSTOM_CLASSIFIERS
from reticent.cohort.cohort import Cohort
from reticent.cohort.encoding import Encoder
from reticent.cohort.inputs.histories import Histories
from reticent.model.blend.imputation import Completed
from reticent.model.blend.next_tests import rank_tests
from reticent.model.blend.preprocessing import Preprocessor, Unscaled
from reticent.model.blend.recalibration import Draws, Recalibration
from reticent.model.guards import Guards, Spread
from reticent.model.metadata import Metadata
from reticent.model.parts import SavedParts
from reticent.model.predictor import Blended, Pair, RawPredictions, Scale, SingleHorizon
from reticent.study.schema import Study
from reticent.uncertainty import Votes
from reticent.uncertainty.base import vote_by_probability

_BLOCK_ROWS, _BLOCK_CELLS = 1024, 2**15  # scored at once, which bounds the memory of their draws
_ROWS_AT_ONCE = 512  # which keeps the trees' working arrays in the processor's cache
_SLOPE_PRECISION = 6.0  # a prior that the slope stays, give or take 0.4; it steadies small sites
_SUREST = 1e-9  # however far a shift takes a risk
_SIDES: Floats = np.array([0.0, -1.645, 1.645])  # the risk, and the ends of its 90% range


@dataclass(frozen=True)
class Weighting:
    """Each pair's Platt line and weight, (pairs,). Several classes each have intercepts."""

    slopes: Floats
    intercepts: ByClass
    weights: Floats


@dataclass(frozen=True)
class Limits:
    """What the held-out patients showed about how far a risk can be trusted."""

    surest: float
    """No risk is nearer to 0 or 1 than this. n patients cannot show much less than 1 in n."""
    base_rate: float
    """The log-odds of the cohort's share of positives."""
    per_distance: float
    """The variance between refits, for each unit of 1 + a patient's squared distance."""
    most_unknown: float
    """A patient whose draws vary more than this is too little known."""


@dataclass(frozen=True)
class _Shift:
    log_odds: ByClass


@dataclass(frozen=True)
class Assessed:
    """What n patients' draws come to."""

    risk: Floats
    """(n,), or the chances (n, K) of several classes."""
    pair_log_odds: Floats
    unknown: Floats
    """The variance of the log-odds over the draws."""
    of_values: Floats
    """The part of that which is not about whether a test was done."""


@dataclass(frozen=True)
class Blend(SingleHorizon):
    preprocessor: Preprocessor
    scorers: dict[str, MarginScorer]
    """By classifier, in the order of the rule's pairs."""
    weighting: Weighting
    recalibration: Recalibration
    limits: Limits
    guards: Guards
    shift: Floats | None = field(default=None, kw_only=True)
    """The log-odds from the classes as they were sampled to the population's, by class if several.

    It applies after the mean over a patient's draws, since those are of the sample too.
    """

    refits = False
    risk_pairs = ()

    @classmethod
    def from_parts(cls, saved: SavedParts, metadata: Metadata) -> Self:
        preprocessor = Preprocessor.from_parts(saved)
        kept = [name for name in metadata.rule.classifiers if f"classifiers/{name}" in saved]
        scorers: dict[str, Any] = saved.scorers(kept, len(metadata.classes))
        for name in scorers.keys() & CUSTOM_CLASSIFIERS:
            scorers[name] = Unscaled.of(preprocessor, len(metadata.columns), scorers[name])
        shift = saved.read(_Shift, "population").log_odds if "population" in saved else None
        return cls(
            preprocessor,
            scorers,
            saved.read(Weighting, "weighting"),
            saved.read(Recalibration, "recalibration"),
            saved.read(Limits, "limits"),
            saved.read(Guards, "guards"),
            shift=None if shift is None else np.asarray(shift),
        )

    def parts(self) -> dict[str, Any]:
        parts = {n: getattr(self, n) for n in ("guards", "weighting", "recalibration", "limits")}
        for name, scorer in self.scorers.items():
            parts[f"classifiers/{name}"] = scorer.scorer if isinstance(scorer, Unscaled) else scorer
        if self.shift is not None:
            parts["population"] = _Shift(self.shift)
        return self.preprocessor.parts() | parts

    def shifted(self, log_odds: Floats | float | None) -> Self:
        """The same blend for a population in which the outcome has other odds."""
        if log_odds is None:
            return self
        return replace(self, shift=np.asarray(log_odds + (0 if self.shift is None else self.shift)))

    def with_scorers(self, change: Callable[[Any], Any]) -> Self:
        scorers = {
            name: replace(s, scorer=change(s.scorer)) if isinstance(s, Unscaled) else change(s)
            for name, s in self.scorers.items()
        }
        return replace(self, scorers=scorers)

    @cached_property
    def weights(self) -> dict[Pair, float]:
        pairs = (Pair(name, "platt") for name in self.scorers)
        return dict(zip(pairs, self.weighting.weights.tolist(), strict=True))

    @property
    def encoder(self) -> Encoder:
        return self.preprocessor.encoder

    @property
    def spread(self) -> Spread:
        return self.preprocessor.spread

    @property
    def indicated(self) -> Ints:
        return self.preprocessor.indicators.features

    @cached_property
    def typical(self) -> Floats:
        typical, indicators = self.encoder.fills.copy(), self.preprocessor.indicators
        typical[indicators.features[indicators.shares > 0.5]] = np.nan
        return typical

    @cached_property
    def _block_rows(self) -> int:
        return int(np.clip(_BLOCK_CELLS // len(self.preprocessor.scaler.powers), 128, _BLOCK_ROWS))

    def predict_raw(self, values: Floats, histories: Histories | None = None) -> RawPredictions:
        if len(values) > (step := self._block_rows):
            starts = range(0, len(values), step)
            return join([self.predict_raw(values[start : start + step]) for start in starts])
        scaled = self.preprocessor.scale(values)
        completed = self.preprocessor.complete(scaled.rows, scaled.not_done)
        guard_inputs = self.preprocessor.guard_inputs(values, scaled, completed.means)
        assessed = self.assess(completed)
        # A gap at its mean adds nothing to the squared distance, where a value adds 1 on average.
        squared = np.square(guard_inputs.distances[:, 0]) + np.isnan(scaled.rows).sum(axis=1)
        blended = self.blended(assessed, squared)
        lacks_data = self.guards.lacks_data(guard_inputs.missing) | self.too_little_known(assessed)
        return RawPredictions({}, lacks_data, self.guards.is_atypical(guard_inputs), blended)

    def is_atypical(self, values: Floats) -> Bools:
        """As ``predict_raw`` has it, without scoring."""
        scaled = self.preprocessor.scale(values)
        means = self.preprocessor.imputer.fill(scaled.rows)
        return self.guards.is_atypical(self.preprocessor.guard_inputs(values, scaled, means))

    def log_odds(self, rows: Floats) -> tuple[Floats, Floats]:
        """Return the blend's (r,) and each pair's (r, pairs), of rows without gaps."""
        line = self.weighting
        pairs = margins(self.scorers.values(), rows) * line.slopes + line.intercepts
        return self.recalibration.apply(np.vecdot(pairs, line.weights)), pairs

    def assess(self, completed: Completed) -> Assessed:
        log_odds, pairs = self.log_odds(completed.draws)
        measures = np.column_stack([sigmoid(log_odds), log_odds, np.square(log_odds), pairs])
        means = Draws(log_odds, completed.counts, completed.weights).mean(measures)
        unknown = np.maximum(means[:, 2] - np.square(means[:, 1]), 0.0)
        risk = np.minimum(np.maximum(means[:, 0], self.limits.surest), 1 - self.limits.surest)
        of_values = self._of_values(completed, log_odds) if len(self.indicated) else unknown
        if self.shift is None:
            return Assessed(rounded(risk), means[:, 3:], unknown, of_values)
        return Assessed(self._in_population(risk), means[:, 3:] + self.shift, unknown, of_values)

    def _in_population(self, risks: Floats) -> Floats:
        moved = sigmoid(logit(risks, self.limits.surest) + self._offset)
        return rounded(moved.clip(_SUREST, 1 - _SUREST))

    @property
    def _offset(self) -> float:
        return 0.0 if self.shift is None else float(self.shift)

    def blended(self, assessed: Assessed, squared_distances: Floats | None) -> Blended:
        """Without the distances, the risks have no range."""
        if squared_distances is None:
            risk = assessed.risk[:, None].repeat(3, axis=1)
        else:
            risk = self._risk_and_range(assessed, squared_distances)
        return Blended.of_risk(risk, assessed.pair_log_odds, self._sources(assessed))

    def too_little_known(self, assessed: Assessed) -> Bools:
        """Whose risk would be little more than the base rate, for lack of what matters."""
        return assessed.of_values > self.limits.most_unknown

    def scores(
        self, values: Floats, histories: Histories | None = None, *, quickly: bool = False
    ) -> tuple[Scale, Floats]:
        """The risks alone. ``quickly`` puts each gap at its conditional mean."""
        scaled = self.preprocessor.scale(values)
        if quickly:
            return "risk", self._risks(self.preprocessor.fill(scaled.rows, scaled.not_done))
        return "risk", self.assess(self.preprocessor.complete(scaled.rows, scaled.not_done)).risk

    def numbers(self, values: Floats) -> dict[str, Floats]:
        blended = self.predict_raw(values).blended
        assert blended is not None
        names = ("risk", "low", "high", *self.scorers)
        return dict(zip(names, (*blended.risk.T, *blended.pair_log_odds.T), strict=True))

    def highest_estimate(self) -> float:
        surest = self.limits.surest
        if self.shift is None or self.shift.ndim:
            return round(1 - surest, DECIMALS)
        lowest, highest = self._in_population(np.array([surest, 1 - surest]))
        return round(float(max(1 - lowest, highest)), DECIMALS)

    def votes(self, raw: RawPredictions) -> dict[Pair, Votes]:
        return pair_votes(self.scorers, raw)

    def rank_tests(
        self,
        values: Floats,
        answered: Callable[[RawPredictions], Bools],
        history: Histories | None = None,
    ) -> list[tuple[int, float]]:
        def is_answered(completed: Completed, missing: Bools) -> Bools:
            assessed = self.assess(completed)
            lacks_data = self.guards.lacks_data(missing[None]) | self.too_little_known(assessed)
            blended = self.blended(assessed, None)
            return answered(RawPredictions({}, lacks_data, np.zeros_like(lacks_data), blended))

        return rank_tests(self.preprocessor, self.guards, values, self._risks, is_answered)

    def recalibrated(self, cohort: Cohort, study: Study) -> Self:
        """Fit a line to the blend's log-odds, and fold it into its last calibration."""
        blocks = np.array_split(cohort.values, len(cohort.values) // self._block_rows + 1)
        draws, old = join([self._draws(block) for block in blocks]), self.recalibration
        sampled, lost = cohort.as_sampled()
        counts, shift = (
            effective(sampled.row_weights),
            self.shifted(None if lost is None else -lost).shift,
        )
        truth = cohort.labels, cohort.patients
        new = Recalibration.fit(draws, *truth, counts, _SLOPE_PRECISION, shift)
        limits = replace(
            self.limits,
            surest=1 / (cohort.patient_count * float(counts.mean()) + 2),
            per_distance=self.limits.per_distance * new.slope**2,
            most_unknown=max(self.limits.most_unknown * new.slope**2, 1e-9),
        )
        return replace(self, recalibration=new.after(old), limits=limits)

    def _draws(self, values: Floats) -> Draws:
        scaled = self.preprocessor.scale(values)
        completed = self.preprocessor.complete(scaled.rows, scaled.not_done)
        return Draws(self.log_odds(completed.draws)[0], completed.counts, completed.weights)

    def _risks(self, rows: Floats) -> Floats:
        return self.assess(Completed.without_gaps(rows)).risk

    def _of_values(self, completed: Completed, log_odds: Floats) -> Floats:
        """The variance within each run of a patient's draws that have the same indicators."""
        _, draws, counts, weights = completed
        indicators = draws[:, -len(self.indicated) :]
        starts = (indicators != np.roll(indicators, 1, axis=0)).any(axis=1)
        starts[counts.cumsum() - counts] = True
        scores = log_odds if log_odds.ndim > 1 else log_odds[:, None]
        firsts = np.flatnonzero(starts)
        totals = np.add.reduceat(weights, firsts).clip(1e-300)[:, None]
        means = np.add.reduceat(weights[:, None] * scores, firsts) / totals
        spread = np.square(scores - means[starts.cumsum() - 1]).mean(axis=1)
        return Draws(log_odds, counts, weights).mean(spread)

    def _risk_and_range(self, assessed: Assessed, squared_distances: Floats) -> Floats:
        variance = self.recalibration.variance(
            np.vecdot(assessed.pair_log_odds, self.weighting.weights) - self._offset
        )
        variance += self.limits.per_distance * (1 + squared_distances) + assessed.unknown
        centre = logit(assessed.risk, self.limits.surest if self.shift is None else _SUREST)
        reach = np.sqrt(np.maximum(variance, 1e-6))
        risk = rounded(sigmoid(centre[:, None] + reach[:, None] * _SIDES))
        risk[:, 0] = assessed.risk
        return risk

    def _sources(self, assessed: Assessed) -> Ints:
        """Return (n, 2): the pair that pushes hardest toward the negative and the positive class.

        A push is a pair's weight times its log-odds. For an answer against the odds, as when a
        risk of 15% rules a patient in, the log-odds are measured from the base rate instead.
        """
        from_even = assessed.pair_log_odds * self.weighting.weights
        from_base = from_even - (self.limits.base_rate + self._offset) * self.weighting.weights
        risk, sources = assessed.risk[:, None], np.empty((len(from_even), 2), dtype=np.intp)
        sources[:, 0] = np.where(risk <= 0.5, from_even, from_base).argmin(axis=1)
        sources[:, 1] = np.where(risk >= 0.5, from_even, from_base).argmax(axis=1)
        return sources


def pair_votes(classifiers: Collection[str], raw: RawPredictions) -> dict[Pair, Votes]:
    assert raw.blended is not None
    chances = zip(classifiers, sigmoid(raw.blended.pair_log_odds).T, strict=True)
    return {Pair(name, "platt"): vote_by_probability(each, each > 0.5) for name, each in chances}


def margins(scorers: Collection[MarginScorer], rows: Floats) -> Floats:
    """Return every scorer's margin for every row, shape (n, scorers) or (n, K, scorers)."""
    if len(rows) > _ROWS_AT_ONCE:
        starts = range(0, len(rows), _ROWS_AT_ONCE)
        return join([margins(scorers, rows[start : start + _ROWS_AT_ONCE]) for start in starts])
    found = [scorer.margins(rows) for scorer in scorers]
    stacked = np.empty((*found[0].shape, len(found)))
    for position, each in enumerate(found):
        stacked[..., position] = each
    return stacked
