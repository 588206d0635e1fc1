"""The first stage of a prediction: classifiers fitted on some rows measure other rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from reticent.arrays import Floats, join, rounded
from reticent.classifiers import Scorer
from reticent.cohort.encoding import Encoder
from reticent.model.guards import GuardInputs, Spread
from reticent.model.voting.refits import Refits, Transduction
from reticent.uncertainty import Scores

Settings = Mapping[str, Mapping[str, Any]]
"""By classifier."""

_BLOCK_ROWS = 1024  # scored at once, which bounds the memory that scoring takes


@dataclass(frozen=True)
class ClassifierOutputs:
    """Each classifier's scores for n patients, and what the guards look at."""

    scores: dict[str, Scores]
    guard_inputs: GuardInputs
    refits: dict[str, Refits] | None = None


@dataclass(frozen=True)
class FittedClassifiers:
    """Everything learnt from one set of training rows."""

    encoder: Encoder
    spread: Spread
    scorers: dict[str, Scorer]
    transduction: Transduction | None = None
    tuned: Settings = field(default_factory=dict)
    """What tuning chose. A saved model has it in its metadata instead."""

    def measure(self, values: Floats, *, refit: bool = True) -> ClassifierOutputs:
        """Score patients (n, d) with each classifier once, however many pairs use it.

        Calibration rows need no transductive ``refit``.
        """
        if len(values) > _BLOCK_ROWS:
            starts = range(0, len(values), _BLOCK_ROWS)
            return join(
                [self.measure(values[start : start + _BLOCK_ROWS], refit=refit) for start in starts]
            )
        rows, novel = self.encoder.encode(values)
        raw = {name: scorer.score(rows) for name, scorer in self.scorers.items()}
        scores = {name: Scores(rounded(s.values), s.norms) for name, s in raw.items()}
        guard_inputs = GuardInputs(self.spread.distances(rows), novel, np.isnan(values))
        refits = self.transduction.refit(rows) if refit and self.transduction else None
        return ClassifierOutputs(scores, guard_inputs, refits)
