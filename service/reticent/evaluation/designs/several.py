"""The outer folds alone, for several classes, which have one rule and no pairs to compare."""

from dataclasses import replace
from functools import partial

import numpy as np

from reticent.arrays import Floats, join
from reticent.cohort.cohort import Cohort
from reticent.errors import DataError
from reticent.evaluation.designs.nested import OUTER_FOLDS
from reticent.evaluation.measures.classes import ClassResults
from reticent.evaluation.measures.comparators import ridge_risks
from reticent.evaluation.measures.performance import HeldOut, predict_fold
from reticent.model.rules import parse_rule
from reticent.study.schema import Study
from reticent.training.fit import fit_model
from reticent.training.parallel import Workers
from reticent.training.results import FoldResult
from reticent.training.splits import assign_folds
from reticent.training.thresholds.cutoffs import stated_thresholds


def evaluate(
    cohort: Cohort, study: Study, workers: Workers, external: Cohort | None
) -> tuple[ClassResults, ClassResults | None]:
    """Predict each fold from the others, and any ``external`` cohort from the whole."""
    rule = parse_rule(study.rule)
    stated_thresholds(cohort, study, rule)  # so that no fold is blamed for what the whole lacks
    folds = assign_folds(cohort, OUTER_FOLDS, study.seed)
    tests = [np.flatnonzero(folds == fold) for fold in range(OUTER_FOLDS)]
    splits = [(cohort.take(folds != n), cohort.values[rows]) for n, rows in enumerate(tests)]
    if external is not None:
        splits.append((cohort, external.values))
    try:
        found = workers.run([partial(_predict, study, *split) for split in splits])
    except DataError as error:
        raise DataError(f"An outer fold has four fifths of the patients. {error}") from None
    results, ridges = zip(*found, strict=True)
    placed = [replace(result, rows=rows) for result, rows in zip(results, tests, strict=False)]
    ridge = join(ridges[:OUTER_FOLDS])[join(tests).argsort()]
    home = ClassResults(HeldOut(cohort, {rule.name: placed}, study.seed), ridge)
    if external is None:
        return home, None
    return home, ClassResults(HeldOut(external, {rule.name: [results[-1]]}, study.seed), ridges[-1])


def _predict(study: Study, training: Cohort, values: Floats) -> tuple[FoldResult, Floats]:
    """The blend's results and the regression's chances, for rows whose outcomes are not here."""
    fit = fit_model(training, study, parse_rule(study.rule), Workers(jobs=1), validated=False)
    result = predict_fold(fit.predictor, values, None, fit.rule, fit.thresholds)
    return result, ridge_risks(training, values, study.seed)
