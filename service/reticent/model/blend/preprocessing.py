"""From a patient's values to the rows that a blend's classifiers see.

Skewed measurements are made more nearly normal (Yeo and Johnson 2000), and gaps are imputed.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self, get_type_hints

import numpy as np

from reticent.arrays import Floats, Ints, side_by_side, take
from reticent.classifiers import MarginScorer
from reticent.cohort.encoding import Encoder
from reticent.model.blend.imputation import Completed, Imputer
from reticent.model.blend.indicators import Indicators
from reticent.model.guards import GuardInputs, Spread
from reticent.model.parts import SavedParts
from reticent.uncertainty import Scores

LIMIT = 4.0
"""Scaled values are clipped here, so that one extreme result cannot make a classifier certain."""

# Without 0 and 2, where the formula turns into a logarithm.
_POWERS: Floats = np.append(1.0, np.arange(-1.9, 4.0, 0.2))
_LEAST_GAIN = 3.0  # in log-likelihood; less is chance, and would only bend a straight effect
_MOST_ROWS = 2_000


@dataclass(frozen=True)
class Scaler:
    """Transforms standardised columns (n, k), standardises them again and clips them."""

    powers: Floats
    """(k,) A power of 1 leaves a column as it is."""
    centres: Floats
    scales: Floats

    @classmethod
    def fit(cls, rows: Floats) -> Self:
        """Learn from the values that are known. Columns with only two values stay as they are."""
        width = rows.shape[1]
        powers, centres, scales = np.ones(width), np.zeros(width), np.ones(width)
        for position, cells in enumerate(rows.T):
            known = np.sort(cells[~np.isnan(cells)])
            if np.count_nonzero(np.diff(known)) > 1:
                step = -(-len(known) // _MOST_ROWS)
                powers[position] = _likeliest_power(known[step // 2 :: step])
                bent = yeo_johnson(known, powers[position])
                centres[position], scales[position] = bent.mean(), bent.std() or 1.0
        return cls(powers, centres, scales)

    def apply(self, rows: Floats) -> Floats:
        """Gaps stay NaN."""
        if len(bent := self._bent):
            rows = rows.copy()
            rows[:, bent] = yeo_johnson(rows[:, bent], self.powers[bent])
        return np.minimum(np.maximum((rows - self.centres) / self.scales, -LIMIT), LIMIT)

    def invert(self, rows: Floats) -> Floats:
        """Undo ``apply``, but for its clipping."""
        rows = rows * self.scales + self.centres
        bent = rows[:, self._bent]
        exponents = np.where(bent < 0, 2 - self.powers[self._bent], self.powers[self._bent])
        sizes = np.expm1(np.log1p(np.maximum(exponents * np.abs(bent), -1 + 1e-12)) / exponents)
        rows[:, self._bent] = np.copysign(sizes, bent)
        return rows

    @cached_property
    def _bent(self) -> Ints:
        return np.flatnonzero(self.powers != 1)


@dataclass(frozen=True)
class Unscaled:
    """A member that is given the columns as they were before the scaler: a user's own model."""

    scaler: Scaler
    scorer: MarginScorer

    def margins(self, rows: Floats) -> Floats:
        return self.scorer.margins(self._columns(rows))

    def score(self, rows: Floats) -> Scores:
        return self.scorer.score(self._columns(rows))

    @classmethod
    def of(cls, preprocessor: "Preprocessor", inputs: int, scorer: MarginScorer) -> Self:
        """It gets the columns of the first ``inputs`` features, and no summary of a history."""
        width = int((preprocessor.encoder.encoded_features < inputs).sum())
        return cls(take(preprocessor.scaler, slice(width)), scorer)

    def _columns(self, rows: Floats) -> Floats:
        """Without the summaries and the indicators of missingness, which follow them."""
        return self.scaler.invert(rows[:, : len(self.scaler.powers)])


def yeo_johnson(values: Floats, powers: Floats) -> Floats:
    exponents = np.where(values < 0, 2 - powers, powers)
    sizes: Floats = np.expm1(exponents * np.log1p(np.abs(values))) / exponents
    return np.asarray(np.copysign(sizes, values))


def _likeliest_power(values: Floats) -> float:
    if np.count_nonzero(np.diff(values)) < 2:
        return 1.0
    variances = yeo_johnson(values, _POWERS[:, None]).var(axis=1)
    stretch = np.copysign(np.log1p(np.abs(values)), values).sum()
    likelihoods = (_POWERS - 1) * stretch - len(values) / 2 * np.log(np.maximum(variances, 1e-300))
    likelihoods[0] += _LEAST_GAIN
    return float(_POWERS[likelihoods.argmax()])


class Scaled(NamedTuple):
    rows: Floats
    """(n, k) NaN where a value is missing."""
    deviations: Floats
    """(n,) The largest in any one column, before the transform and the clipping hid it."""
    novel: Ints
    not_done: Floats
    """(n, m) As ``Indicators.read`` gives it."""


@dataclass(frozen=True)
class Preprocessor:
    encoder: Encoder
    scaler: Scaler
    imputer: Imputer
    spread: Spread
    indicators: Indicators = field(default_factory=Indicators.none)

    @classmethod
    def fit(cls, encoder: Encoder, values: Floats, seed: int) -> tuple[Self, Floats]:
        """Also return the training rows, with each gap at its conditional mean."""
        encoded = _with_gaps(encoder, values, encoder.encode(values)[0])
        scaler = Scaler.fit(encoded)
        rows = scaler.apply(encoded)
        imputer = Imputer.fit(rows, encoder.encoded_features, seed)
        rows = imputer.fill(rows)
        return cls(encoder, scaler, imputer, Spread.fit(rows)), rows

    @classmethod
    def from_parts(cls, saved: SavedParts) -> Self:
        """Format 2 has no indicators."""
        return cls(
            **{n: saved.read(kind, n) for n, kind in get_type_hints(cls).items() if n in saved}
        )

    def parts(self) -> dict[str, Any]:
        return dict(vars(self))

    def gap_variances(self, values: Floats) -> Floats:
        """Return (n, k): each gap's variance if the other columns were known, and 0 elsewhere."""
        return np.asarray(np.isnan(self.scale(values).rows) / self.imputer.precision.diagonal())

    def indicating(self, features: Ints, values: Floats, rows: Floats) -> tuple[Self, Floats]:
        """Add indicators of these features to a new fit, and to its training rows."""
        indicators = Indicators.fit(features, values, rows, self.spread.axes)
        indicating = replace(self, indicators=indicators)
        return indicating, indicating.fill(rows, indicators.read(values))

    def scale(self, values: Floats) -> Scaled:
        encoded, novel = self.encoder.encode(values)
        rows = self.scaler.apply(_with_gaps(self.encoder, values, encoded))
        return Scaled(rows, np.abs(encoded).max(axis=1), novel, self.indicators.read(values))

    def fill(self, rows: Floats, not_done: Floats) -> Floats:
        """Return one row for each patient, with each gap and indicator at its conditional mean."""
        means, expected = self.imputer.fill(rows), not_done.copy()
        for patient in np.flatnonzero(np.isnan(not_done).any(axis=1)):
            patterns, chances = self.indicators.patterns(means[patient], not_done[patient])
            expected[patient] = chances @ patterns
        return self.indicators.append(means, expected)

    def complete(self, rows: Floats, not_done: Floats) -> Completed:
        """Return each patient's draws, with their indicators.

        A test that was not done has no result to draw. It stays at its conditional mean, where the
        classifiers learnt what such patients' risk is.
        """
        if not len(self.indicators.features):
            return self.imputer.complete(rows)
        means = self.imputer.fill(rows)
        owners, patterns, chances = self.indicators.every_pattern(means, not_done)
        columns = self.indicators.features[:, None] == self.imputer.features
        fixed = (patterns == 1) @ columns
        drawn = self.imputer.complete(np.where(fixed, means[owners], rows[owners]))
        return Completed(
            means,
            self.indicators.append(drawn.draws, patterns.repeat(drawn.counts, axis=0)),
            np.bincount(owners, drawn.counts, len(rows)).astype(np.intp),
            drawn.weights * chances.repeat(drawn.counts),
        )

    def guard_inputs(self, values: Floats, scaled: Scaled, means: Floats) -> GuardInputs:
        """With gaps at their conditional ``means``, only the known values can look odd."""
        distances = side_by_side(self.spread.mahalanobis(means), scaled.deviations)
        return GuardInputs(distances, scaled.novel, np.isnan(values))


def _with_gaps(encoder: Encoder, values: Floats, encoded: Floats) -> Floats:
    missing = np.isnan(values)
    # If nothing varies, the one column is a constant, and stands for no feature.
    if not np.count_nonzero(missing) or not encoder.varies.any():
        return encoded
    return np.where(missing.take(encoder.encoded_features, axis=1), np.nan, encoded)
