"""An existing score as a classifier, in simulated populations.

python -m benchmarks.own_models
"""

import numpy as np
from joblib import Parallel, delayed

from tests.simulations.scores import DISTORTIONS, with_score
from tests.simulations.worlds import LINEAR, OPPOSED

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


if __name__ == "__main__":
    scores()
