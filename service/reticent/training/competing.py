"""Fitting the risk of a competing event, and calibrating it on held-out patients."""

from collections.abc import Sequence

import numpy as np

from reticent.arrays import take
from reticent.classifiers import fitting
from reticent.classifiers.cox import Hazards
from reticent.cohort.cohort import Cohort
from reticent.cohort.encoding import Encoder
from reticent.model.blend.preprocessing import Preprocessor
from reticent.model.competing import CompetingRisk, calibrate, log_odds, remoteness
from reticent.model.predictor import Predictor
from reticent.study.schema import Study
from reticent.training.splits import assign_folds


def fit_competing(
    cohort: Cohort, predictors: Sequence[Predictor], study: Study
) -> CompetingRisk | None:
    """It reads the features that the event's ``predictors`` read."""
    observed = cohort.observed
    if not cohort.outcome.has_competing_risk(observed):
        return None
    used = np.any([predictor.encoder.used for predictor in predictors], axis=0)
    indicated = np.unique(np.concatenate([predictor.indicated for predictor in predictors]))
    folds = assign_folds(cohort, study.folds, study.seed)
    with fitting():
        encoder = Encoder.fit(cohort.values, cohort.columns, used)
        preprocessor, rows = Preprocessor.fit(encoder, cohort.values, study.seed)
        preprocessor, rows = preprocessor.indicating(indicated, cohort.values, rows)
        hazards = Hazards.fit_each(rows, observed, cohort.horizons)
        refits = np.empty((study.folds, len(rows), len(hazards)))
        for fold in range(study.folds):
            inside = folds != fold
            refit = Hazards.fit_each(rows[inside], take(observed, inside), cohort.horizons)
            refits[fold] = log_odds(refit, rows)
        calibrations = calibrate(refits[folds, np.arange(len(rows))], cohort)
    # The jackknife's variance, without the refits' levels, whose error the calibration counts.
    variances = (study.folds - 1) * (refits - refits.mean(axis=1, keepdims=True)).var(axis=0)
    per_distance = (variances / remoteness(preprocessor, rows)[:, None]).mean(axis=0)
    return CompetingRisk(preprocessor, hazards, calibrations, per_distance)
