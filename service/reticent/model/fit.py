"""The first stage of a prediction: classifiers fitted on some rows measure other rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from reticent.arrays import Floats, join, settled
from reticent.classifiers import Scorer, fitting
from reticent.cohort.cohort import Cohort
from reticent.cohort.encoding import Encoder
from reticent.cohort.study import Study, classifier_settings
from reticent.model.guards import Oddities, Spread
from reticent.uncertainty import Scores

_BLOCK_ROWS = 1024  # scored at once, which bounds the memory that scoring takes


@dataclass(frozen=True)
class Measures:
    """Each classifier's scores for n patients, and what the guards look at."""

    scores: dict[str, Scores]
    oddities: Oddities


@dataclass(frozen=True)
class Fit:
    """Everything learnt from one set of training rows."""

    encoder: Encoder
    spread: Spread
    scorers: dict[str, Scorer]

    @classmethod
    def learn(cls, cohort: Cohort, study: Study, classifiers: Sequence[str]) -> Self:
        with fitting():
            encoder = Encoder.fit(cohort.values, cohort.columns)
            rows, _ = encoder.encode(cohort.values)
            scorers = {
                name: classifier_settings(study, name).fit(rows, cohort.labels, study.seed)
                for name in classifiers
            }
            return cls(encoder, Spread.fit(rows), scorers)

    def measure(self, values: Floats) -> Measures:
        """Score patients (n, d) with each classifier once, however many pairs use it."""
        if len(values) > _BLOCK_ROWS:
            starts = range(0, len(values), _BLOCK_ROWS)
            return join([self.measure(values[start : start + _BLOCK_ROWS]) for start in starts])
        rows, novel = self.encoder.encode(values)
        raw = {name: scorer.score(rows) for name, scorer in self.scorers.items()}
        scores = {name: replace(s, values=settled(s.values)) for name, s in raw.items()}
        return Measures(scores, Oddities(self.spread.distances(rows), novel, np.isnan(values)))
