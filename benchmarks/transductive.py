"""One patient's transductive ``r4`` prediction, against refitting with scikit-learn.

The model is trained on the simulated cohort of 402 by 20. Both ways take turns on the same new
simulated patients, on one thread. Reticent's time is the whole prediction, from encoding to the
answer; scikit-learn's is only its eight refits and their p-values.
"""

import argparse
import sys
import time

import numpy as np
from threadpoolctl import threadpool_limits

from reticent.cohort.assembly import cohort_from_table
from reticent.cohort.simulation import MCI_STUDY, simulate_mci
from reticent.tables import table_from_records
from reticent.training.parallel import Workers
from reticent.training.train import train_model
from tests.simulations import plain_refits

LEAST_RATIO = 5


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patients", type=int, default=100)
    options = parser.parse_args()
    study = MCI_STUDY.model_copy(update={"rule": "r4", "framework": "transductive"})
    cohort = cohort_from_table(table_from_records(simulate_mci().records), study)
    model = train_model(cohort, study, Workers(jobs=1))
    rows, _ = model.predictor.encoder.encode(cohort.values)
    new = simulate_mci(options.patients, seed=1).records
    values = model.inputs.read([{name: record[name] for name in study.features} for record in new])

    seconds, difference = np.empty((len(values), 2)), 0.0
    with threadpool_limits(1):
        for number, patient in enumerate(values[:, None]):
            (encoded,), _ = model.predictor.encoder.encode(patient)
            start = time.perf_counter()
            (prediction,) = model.predict(patient, ["new"], details=True)
            middle = time.perf_counter()
            plain = {
                name: plain_refits.p_values(plain_refits.refits(name, rows, cohort.labels, encoded))
                for name in model.metadata.rule.classifiers
            }
            seconds[number] = middle - start, time.perf_counter() - middle
            for vote in prediction.details or ():
                assert vote.p_values is not None
                gaps = np.subtract(list(vote.p_values.values()), plain[vote.classifier])
                difference = max(difference, float(np.abs(gaps).max()))

    for name, taken in zip(("Reticent", "Plain refits"), 1000 * seconds.T, strict=True):
        print(f"{name}: mean {taken.mean():.1f} ms, median {np.median(taken):.1f} ms")
    ratio = seconds[:, 1].sum() / seconds[:, 0].sum()
    print(f"{ratio:.1f} times faster over {len(values)} patients")
    print(f"Largest difference in a p-value: {difference:.2g}")
    met = ratio >= LEAST_RATIO and difference < 1e-9
    print(f"At least {LEAST_RATIO} times faster, with equal p-values:", "met" if met else "MISSED")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
