"""The model that ``train`` would make of some patients, tested on others."""

import numpy as np

from reticent.arrays import Floats, Ints
from reticent.cohort.cohort import Cohort
from reticent.cohort.labelling.classes import LEAST_PATIENTS_PER_CLASS
from reticent.errors import DataError, ReticentError, quoted
from reticent.model.rules import parse_rule
from reticent.study.schema import Study
from reticent.training.crossfit import FoldResult
from reticent.training.fit import fit_model
from reticent.training.parallel import Workers


def require_trainable(training: Cohort) -> None:
    for name, count in training.class_patients.items():
        if count < LEAST_PATIENTS_PER_CLASS:
            raise DataError(
                f"Training takes {LEAST_PATIENTS_PER_CLASS} patients of each class, and only "
                f"{count} {quoted(name)} are left for it."
            )
    for view in training.by_horizon:
        view.require_follow_up(LEAST_PATIENTS_PER_CLASS)


def fit_and_predict(training: Cohort, study: Study, values: Floats) -> FoldResult | str:
    """Return the results for the rows of ``values``, whose outcomes are not here, or why not."""
    try:
        require_trainable(training)
        fit = fit_model(training, study, parse_rule(study.rule), Workers(jobs=1), validated=False)
    except ReticentError as error:
        return str(error)
    rows: Ints = np.arange(len(values))
    return FoldResult(rows, fit.predictor.predict_raw(values), fit.rule, fit.thresholds)
