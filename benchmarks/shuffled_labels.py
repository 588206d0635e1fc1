"""Whether feature selection leaks: with shuffled labels, validation must find nothing.

For contrast, the same validation runs after a selection that has seen every row.
"""

import argparse
import sys
import time
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np

from benchmarks.cohorts import STUDIES
from reticent.cohort.cohort import Cohort, read_cohort
from reticent.metrics.ranking import auc
from reticent.model.predictor import RawPredictions
from reticent.model.rules import parse_rule
from reticent.study.schema import Study
from reticent.training.crossfit import decide_all
from reticent.training.feature_selection import select_features
from reticent.training.fit import fit_model, train_model
from reticent.training.parallel import Workers

ALLOWANCE = 0.02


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


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shuffles", type=int, default=30)
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    study = STUDIES["ad_data"].model_copy(update={"rule": "calibrated"})
    tasks = [partial(shuffled_aucs, study, seed) for seed in range(options.shuffles)]
    inside, before = np.array(Workers(options.jobs).run(tasks)).T
    for name, areas in (("inside the folds", inside), ("on every row first", before)):
        print(f"Selecting {name}: AUC {areas.mean():.3f} ({areas.min():.3f} to {areas.max():.3f})")

    cohort, start = read_cohort(study), time.perf_counter()
    model = train_model(cohort, study.model_copy(update={"select_features": True}), Workers(jobs=1))
    print(
        f"Training on the true labels, on one core: {time.perf_counter() - start:.1f} s, keeping "
        f"{model.predictor.encoder.used.sum()} of {len(cohort.columns)} features"
    )
    met = abs(inside.mean() - 0.5) <= ALLOWANCE
    print(f"AUC within {ALLOWANCE} of 0.5:", "met" if met else "MISSED")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
