"""Share answered and accuracy on eight public cohorts, held out by patient (2 x 5 folds)."""

import argparse
import sys
from functools import partial

import numpy as np

from benchmarks.cohorts import STUDIES
from reticent.cohort.cohort import Cohort, read_cohort
from reticent.cohort.folds import assign_folds
from reticent.cohort.study import Study
from reticent.model.decision import ATYPICAL_PATIENT, decide
from reticent.model.parallel import Workers
from reticent.model.rules import THRESHOLDS
from reticent.model.training import train_model

REPEATS, FOLDS = 2, 5
TARGETS = {0.80: (0.72, 0.90), 0.90: (0.55, 0.94), 0.95: (0.37, 0.96)}


def held_out(cohort: Cohort, study: Study, repeat: int, fold: int) -> tuple[np.ndarray, int]:
    """Return [threshold, predicted class, (answered, right)], and how many were atypical."""
    tested = assign_folds(cohort, FOLDS, seed=1000 + repeat) == fold
    model = train_model(cohort.take(~tested), study, Workers(jobs=1))
    ballot = model.ballot(cohort.values[tested])
    counts = np.zeros((len(THRESHOLDS), 2, 2), dtype=int)
    for row, threshold in enumerate(THRESHOLDS):
        decisions = decide(ballot, model.facts.rule, threshold)
        for label in (0, 1):
            outcomes = cohort.labels[tested][decisions.answered & (decisions.positive == label)]
            counts[row, label] = len(outcomes), (outcomes == label).sum()
    return counts, int((decisions.reason == ATYPICAL_PATIENT).sum())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rule", default="calibrated")
    rule = parser.parse_args().rule
    print("Right/answered over both repeats; * marks a class that fell short of the threshold.\n")
    print("| Cohort | Answer | " + " | ".join(f"{t:.2f}" for t in THRESHOLDS) + " | Atypical |")
    print("|---|---|---|---|---|---|")
    shares, pooled = [], np.zeros((len(THRESHOLDS), 2), dtype=int)
    for name, study in STUDIES.items():
        cohort = read_cohort(study)
        task = partial(held_out, cohort, study.model_copy(update={"rule": rule}))
        results = Workers().run([partial(task, r, f) for r in range(REPEATS) for f in range(FOLDS)])
        counts, atypical = (sum(parts) for parts in zip(*results, strict=True))
        rows = REPEATS * len(cohort.labels)
        shares.append(counts[:, :, 0].sum(axis=1) / rows)
        pooled += counts.sum(axis=1)
        cells = " | ".join(f"{share:.0%}" for share in shares[-1])
        print(f"| {name} | share answered | {cells} | {atypical / rows:.1%} |")
        for label, text in enumerate(cohort.classes):
            cells = " | ".join(
                f"{right}/{answered}{' *' * int(right < threshold * answered)}"
                for threshold, (answered, right) in zip(THRESHOLDS, counts[:, label], strict=True)
            )
            print(f"| | {text} | {cells} | |", flush=True)
    print()
    met = True
    for threshold, share, (answered, right) in zip(
        THRESHOLDS, np.mean(shares, axis=0), pooled, strict=True
    ):
        line = f"{threshold:.2f}: mean share {share:.1%}, pooled accuracy {right / answered:.3f}"
        if rule == "calibrated":
            least_share, least_accuracy = TARGETS[threshold]
            met &= share >= least_share and right / answered >= least_accuracy
            line += f" (targets {least_share:.0%} and {least_accuracy:.2f})"
        print(line)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
