"""The blend, calibrated and a tuned ridge regression on eight public cohorts, held out by patient.

Skill is the share of a constant risk's log loss that a model removes. A patient whom a guard turns
away has no risk, and counts with the constant one.
"""

import argparse
from functools import partial

import numpy as np

from reticent.cohort.assembly import read_cohort
from reticent.cohort.cohort import Cohort
from reticent.evaluation.measures.comparators import RIDGE, comparator_result, ridge_risks
from reticent.evaluation.measures.performance import HeldOut
from reticent.evaluation.measures.risks import risks_of
from reticent.model.rules import RULES, THRESHOLDS
from reticent.study.schema import Study
from reticent.training.fit import fit_model
from reticent.training.parallel import Workers
from reticent.training.results import FoldResult
from reticent.training.splits import assign_folds
from tests.simulations.cohorts import STUDIES

FOLDS = 4
MODELS = ("blend", "calibrated", RIDGE)
LEAST_SKILL, MOST_BEHIND = 0.48, 0.01


def tested_on(cohort: Cohort, study: Study, repeat: int, fold: int) -> list[FoldResult]:
    rows = np.flatnonzero(assign_folds(cohort, FOLDS, seed=1000 + repeat) == fold)
    training, new = (
        cohort.take(np.setdiff1d(np.arange(len(cohort.labels)), rows)),
        cohort.values[rows],
    )
    fit_result = (
        fit_model(training, study, RULES[n], Workers(jobs=1), validated=False) for n in MODELS[:2]
    )
    fold_results = [
        FoldResult(rows, own.predictor.predict_raw(new), own.rule) for own in fit_result
    ]
    return [*fold_results, comparator_result(RIDGE, rows, ridge_risks(training, new, study.seed))]


def measure(cohort: Cohort, study: Study, repeat: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each model's skill, and [model, threshold, predicted class, (answered, right)]."""
    folds = Workers().run([partial(tested_on, cohort, study, repeat, f) for f in range(FOLDS)])
    held_out = HeldOut(
        cohort, dict(zip(MODELS, map(list, zip(*folds, strict=True)), strict=True)), 0
    )
    labels, constant = cohort.labels, cohort.labels.mean()

    def loss(risks: np.ndarray | float) -> float:
        return -np.log(np.where(labels, risks, 1 - risks).clip(1e-15)).mean()

    skills = [
        1 - loss(np.nan_to_num(risks_of(held_out, name), nan=constant)) / loss(constant)
        for name in MODELS
    ]
    counts = np.zeros((len(MODELS), len(THRESHOLDS), 2, 2), dtype=int)
    for model, level, label in np.ndindex(counts.shape[:3]):
        made = held_out.decide(MODELS[model], THRESHOLDS[level])
        outcomes = labels[made.answered & (made.positive == label)]
        counts[model, level, label] = len(outcomes), (outcomes == label).sum()
    return np.array(skills), counts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=2)
    repeats = parser.parse_args().repeats
    print("The blend's right/answered over all repeats; * marks a class under the threshold.\n")
    print(f"| Cohort | Skill: {' | '.join(MODELS)} | Answer | {' | '.join(map(str, THRESHOLDS))} |")
    print("|---" * 8 + "|")
    skills, shares, pooled = [], [], 0
    for name, study in STUDIES.items():
        cohort = read_cohort(study)
        results = [measure(cohort, study, repeat) for repeat in range(repeats)]
        skill, counts = (sum(parts) for parts in zip(*results, strict=True))
        skills.append(skill / repeats)
        shares.append(counts[..., 0].sum(axis=2) / (repeats * len(cohort.labels)))
        pooled += counts.sum(axis=2)
        for label, text in enumerate(cohort.classes):
            first = ["", "", "", ""] if label else [name, *(f"{s:.3f}" for s in skills[-1])]
            cells = [
                f"{right}/{answered}{' *' * int(right < threshold * answered)}"
                for threshold, (answered, right) in zip(
                    THRESHOLDS, counts[0, :, label], strict=True
                )
            ]
            print(f"| {' | '.join([*first, text, *cells])} |", flush=True)
    print()
    accuracy = pooled[..., 1] / pooled[..., 0]
    for model, name in enumerate(MODELS):
        answers = "; ".join(
            f"at {threshold:.2f}, {share:.0%} answered and {right:.3f} right"
            for threshold, share, right in zip(
                THRESHOLDS, np.mean(shares, axis=0)[model], accuracy[model], strict=True
            )
        )
        print(f"{name}: mean skill {np.mean(skills, axis=0)[model]:.3f}; {answers}")
    blend, _, ridge = np.transpose(skills)
    print(f"The blend's least lead over ridge: {(blend - ridge).min():+.3f}")
    met = blend.mean() >= LEAST_SKILL and (ridge - blend).max() <= MOST_BEHIND
    return int(not (met and (accuracy[0] >= THRESHOLDS).all()))


if __name__ == "__main__":
    raise SystemExit(main())
