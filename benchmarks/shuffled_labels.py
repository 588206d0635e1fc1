"""Whether feature selection leaks: with shuffled labels, validation must find nothing.

For contrast, the same validation runs after a selection that has seen every row.
"""

import argparse
import sys
import time
from functools import partial

import numpy as np

from reticent.cohort.assembly import read_cohort
from reticent.training.parallel import Workers
from reticent.training.train import train_model
from tests.simulations.cohorts import STUDIES
from tests.simulations.shuffles import shuffled_aucs

ALLOWANCE = 0.02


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
