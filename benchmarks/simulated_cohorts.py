"""Whether a threshold means what it says, on simulated cohorts whose true risks are known.

Each model is trained on one cohort of 402 and answers 2,000 fresh simulated patients. An answer's
chance of being right is the patient's true risk, or one less it.
"""

import argparse
import sys

from reticent.model.rules import THRESHOLDS
from reticent.training.parallel import Workers
from tests.simulations.new_patients import NEW_PATIENTS, measure

ALLOWANCE, LEAST_SHARE = 0.01, 0.02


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
