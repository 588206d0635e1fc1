"""Fitting an encoder and a rule's classifiers on some rows."""

import numpy as np

from reticent.arrays import Floats, take
from reticent.classifiers import fitting
from reticent.cohort.cohort import Cohort
from reticent.cohort.encoding import Encoder
from reticent.model.guards import Spread
from reticent.model.rules import Rule
from reticent.model.voting.classifiers import FittedClassifiers
from reticent.model.voting.refits import Transduction
from reticent.study.schema import Study, classifier_settings
from reticent.text import fold
from reticent.training.feature_selection import select_features
from reticent.training.own import fit_own
from reticent.training.tuning import tune, with_settings


def learn_encoder(cohort: Cohort, study: Study) -> Encoder:
    """Learn which features to use and how to encode them."""
    with fitting():
        kept = (
            select_features(cohort.unweighted()[0], study.seed) if study.select_features else None
        )
    if kept is not None:
        needed = set(map(fold, study.own_features))
        kept = kept | np.array([fold(column.name) in needed for column in cohort.columns])
    return Encoder.fit(cohort.values, cohort.columns, kept)


def encode_cohort(cohort: Cohort, study: Study) -> tuple[Encoder, Floats]:
    """Learn an encoder, and encode the cohort's own rows."""
    encoder = learn_encoder(cohort, study)
    return encoder, encoder.encode(cohort.values)[0]


def fit_classifiers(cohort: Cohort, study: Study, rule: Rule) -> FittedClassifiers:
    with fitting():
        encoder, rows = encode_cohort(cohort, study)
        tuned = tune(cohort, rows, study, rule) if study.tune else {}
        study = with_settings(study, tuned)
        known, weights = cohort.known, cohort.weights
        scorers = {
            name: fit_own(name, study, cohort, encoder, rows)
            if name in study.own_classifiers
            else classifier_settings(study, name).fit(rows, cohort.labels, study.seed, weights)
            for name in rule.classifiers
        }
        return FittedClassifiers(
            encoder,
            Spread.fit(rows),
            scorers,
            Transduction.of(
                rows[known],
                cohort.labels[known],
                study,
                rule,
                take(cohort.effective_weights, known),
            ),
            tuned,
        )
