"""Validation on shuffled labels, where anything above chance is a leak."""

from dataclasses import replace
from itertools import compress

import numpy as np

from reticent.cohort.assembly import read_cohort
from reticent.cohort.cohort import Cohort
from reticent.metrics.ranking import auc
from reticent.model.predictor import RawPredictions
from reticent.model.rules import parse_rule
from reticent.study.schema import Study
from reticent.training.feature_selection import select_features
from reticent.training.fit import fit_model
from reticent.training.parallel import Workers
from reticent.training.results import decide_all


def validated_auc(cohort: Cohort, study: Study) -> float:
    """The AUC of every patient's cross-validated risk, with the guards lifted."""
    fold_results = []
    for fold_result in fit_model(
        cohort, study, parse_rule(study.rule), Workers(jobs=1)
    ).fold_results:
        nobody = np.zeros(len(fold_result.rows), dtype=bool)
        fold_results.append(
            replace(fold_result, raw=RawPredictions(fold_result.raw.votes, nobody, nobody))
        )
    area = auc(decide_all(fold_results, 0.0).risk[:, 0], cohort.labels)
    assert area is not None
    return area


def shuffled_aucs(study: Study, seed: int) -> tuple[float, float]:
    """Return the AUC with selection inside the folds, and with selection before them."""
    cohort = read_cohort(study)
    cohort = replace(cohort, labels=np.random.default_rng(seed).permutation(cohort.labels))
    kept = select_features(cohort, study.seed)
    chosen = replace(
        cohort, columns=tuple(compress(cohort.columns, kept)), values=cohort.values[:, kept]
    )
    selecting = study.model_copy(update={"select_features": True})
    return validated_auc(cohort, selecting), validated_auc(chosen, study)
