"""An existing score and recalibration in simulated populations, and scikit-learn's checks.

python -m benchmarks.own_models
"""

import warnings
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.utils.estimator_checks import check_estimator

import reticent
from tests.simulations.scores import DISTORTIONS, with_score
from tests.simulations.worlds import LINEAR, OPPOSED, World

SEEDS = range(10)
WORLDS = (LINEAR["common"], OPPOSED["common"], LINEAR["rare"])


def scores() -> None:
    print("Score, 402 patients | mean error | worst error | AUC less the score's: mean | worst")
    kinds = {name: lambda risk, _, own=own: own(risk) for name, own in DISTORTIONS.items()}
    kinds["two features of twelve"] = lambda _, values: values[:, 0] + values[:, 2]
    for name, distort in kinds.items():
        runs = (delayed(with_score)(w, distort, 402, seed) for w in WORLDS for seed in SEEDS)
        errors, gains = np.array(Parallel(-1)(runs)).T
        figures = errors.mean(), errors.max(), gains.mean(), gains.min()
        print(name, *(f"{figure:.4f}" for figure in figures), sep=" | ", flush=True)
        print("  over 0.035:", (errors > 0.035).sum(), "of", len(errors))


def table(world: World, count: int, seed: int) -> pd.DataFrame:
    cohort = world.cohort(count, seed)
    names = [column.name for column in cohort.columns]
    return pd.DataFrame(cohort.values, columns=names).assign(outcome=cohort.labels.astype(int))


def moved(seed: int) -> list[tuple[float, float, float]]:
    """Before and after: the error, the mean risk, and how often a "no" at 0.9 is right."""
    home = replace(LINEAR["common"], prevalence=0.15)
    site = replace(home, prevalence=0.3)
    model = reticent.train(table(home, 1_200, seed), target="outcome", jobs=1)
    new = table(site, 3_000, 2_000 + seed).drop(columns="outcome")
    truth = site.risks(new.to_numpy())
    decided = (own.decide(new) for own in (model, model.recalibrate(table(site, 300, 100 + seed))))
    return [
        (
            (d["risk"] - truth).abs().mean(),
            d["risk"].mean(),
            1 - truth[d["predicted_class"] == "0"].mean(),
        )
        for d in decided
    ]


def recalibration() -> None:
    print("\nFrom 15% events to 30%, 300 local patients | error | mean risk | 'no' is right")
    found = np.array(Parallel(-1)(delayed(moved)(seed) for seed in SEEDS))
    for name, figures in zip(("before", "after"), found.mean(axis=0), strict=True):
        print(name, *(f"{figure:.3f}" for figure in figures), sep=" | ", flush=True)


def estimator_checks() -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        results = check_estimator(reticent.ReticentClassifier(), on_fail=None)
    print("\nscikit-learn's checks, default rule:", dict(Counter(r["status"] for r in results)))
    for result in results:
        if result["status"] != "passed":
            print(" ", result["check_name"], result["exception"])


if __name__ == "__main__":
    recalibration()
    estimator_checks()
    scores()
