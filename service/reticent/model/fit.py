"""The first stage of a prediction: classifiers fitted on some rows measure other rows."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from reticent.arrays import Floats, join, settled
from reticent.classifiers import Scorer, fitting
from reticent.cohort.cohort import Cohort
from reticent.cohort.encoding import Encoder
from reticent.cohort.selection import select_features
from reticent.cohort.study import Study, classifier_settings
from reticent.model.guards import Oddities, Spread
from reticent.model.refits import Refits, Transduction
from reticent.model.rules import Rule
from reticent.model.tuning import Settings, tune, with_settings
from reticent.uncertainty import Scores

_BLOCK_ROWS = 1024  # scored at once, which bounds the memory that scoring takes


@dataclass(frozen=True)
class Measures:
    """Each classifier's scores for n patients, and what the guards look at."""

    scores: dict[str, Scores]
    oddities: Oddities
    refits: dict[str, Refits] | None = None


def learn_encoder(cohort: Cohort, study: Study) -> Encoder:
    """Learn which features to use and how to encode them."""
    with fitting():
        kept = select_features(cohort, study.seed) if study.select_features else None
    return Encoder.fit(cohort.values, cohort.columns, kept)


def encode_cohort(cohort: Cohort, study: Study) -> tuple[Encoder, Floats]:
    """Learn an encoder, and encode the cohort's own rows."""
    encoder = learn_encoder(cohort, study)
    return encoder, encoder.encode(cohort.values)[0]


@dataclass(frozen=True)
class Fit:
    """Everything learnt from one set of training rows."""

    encoder: Encoder
    spread: Spread
    scorers: dict[str, Scorer]
    transduction: Transduction | None = None
    tuned: Settings = field(default_factory=dict)
    """What tuning chose. A saved model has it among its facts instead."""

    @classmethod
    def learn(cls, cohort: Cohort, study: Study, rule: Rule) -> Self:
        with fitting():
            encoder, rows = encode_cohort(cohort, study)
            tuned = tune(cohort, rows, study, rule) if study.tune else {}
            study = with_settings(study, tuned)
            scorers = {
                name: classifier_settings(study, name).fit(rows, cohort.labels, study.seed)
                for name in rule.classifiers
            }
            return cls(
                encoder,
                Spread.fit(rows),
                scorers,
                Transduction.of(rows, cohort.labels, study, rule),
                tuned,
            )

    def measure(self, values: Floats, *, refit: bool = True) -> Measures:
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
        scores = {name: Scores(settled(s.values), s.norms) for name, s in raw.items()}
        oddities = Oddities(self.spread.distances(rows), novel, np.isnan(values))
        refits = self.transduction.refit(rows) if refit and self.transduction else None
        return Measures(scores, oddities, refits)
