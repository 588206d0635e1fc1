"""Whether a threshold means what it says, on simulated cohorts whose true risks are known.

Each model is trained on one cohort of 402 and answers 2,000 fresh simulated patients. An answer's
chance of being right is the patient's true risk, or one less it.
"""

import argparse
import sys
from functools import partial

import numpy as np

from reticent.cohort.cohort import cohort_from_table
from reticent.cohort.simulation import MCI_STUDY, simulate_mci
from reticent.model.decision import decide
from reticent.model.rules import THRESHOLDS
from reticent.tables import table_from_records
from reticent.training.parallel import Workers
from reticent.training.train import train_model

NEW_PATIENTS = 2000
ALLOWANCE, LEAST_SHARE = 0.01, 0.02


def one_cohort(seed: int, rule: str) -> np.ndarray:
    """Return [threshold, predicted class, (answered, expected to be right)]."""
    study = MCI_STUDY.model_copy(update={"rule": rule})
    cohort = cohort_from_table(table_from_records(simulate_mci(seed=seed).records), study)
    model = train_model(cohort, study, Workers(jobs=1))
    new = simulate_mci(NEW_PATIENTS, seed=1_000_000 + seed)
    patients = [{name: record[name] for name in study.features} for record in new.records]
    raw = model.predict_raw(model.reader.read(patients))
    counts = np.zeros((len(THRESHOLDS), 2, 2))
    for row, threshold in enumerate(THRESHOLDS):
        decisions = decide(raw, model.metadata.rule, threshold)
        for label, chance in enumerate((1 - new.risks, new.risks)):
            called = decisions.answered & (decisions.positive == label)
            counts[row, label] = called.sum(), chance[called].sum()
    return counts


def measure(cohorts: int, rule: str, workers: Workers) -> np.ndarray:
    return np.array(workers.run([partial(one_cohort, seed, rule) for seed in range(cohorts)]))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cohorts", type=int, default=100)
    parser.add_argument("--rule", default="blend")
    options = parser.parse_args()
    counts = measure(options.cohorts, options.rule, Workers())
    print("| Threshold | Answer | Share | Accuracy | Cohorts giving it | Of those, falling short |")
    print("|---|---|---|---|---|---|")
    met = True
    for row, threshold in enumerate(THRESHOLDS):
        for label, name in enumerate(("sMCI", "cMCI")):
            answered, right = counts[:, row, label].T
            share, accuracy = answered.mean() / NEW_PATIENTS, right.sum() / max(answered.sum(), 1)
            met &= accuracy >= threshold - ALLOWANCE and share >= LEAST_SHARE
            print(
                f"| {threshold:.2f} | {name} | {share:.1%} | {accuracy:.3f} | "
                f"{(answered > 0).sum()} | {(right < threshold * answered).sum()} |"
            )
    print(
        f"\nAccuracy within {ALLOWANCE} and share of {LEAST_SHARE:.0%}:", "met" if met else "MISSED"
    )
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
