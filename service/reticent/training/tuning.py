"""Choosing each SVM's settings by ten-fold validation (Luo 2011, section V.B)."""

from dataclasses import replace
from itertools import product

import numpy as np

from reticent.arrays import Bools, Floats, Ints, effective
from reticent.classifiers import fitting
from reticent.classifiers.svm import Svm, scale_gamma
from reticent.cohort.cohort import Cohort
from reticent.metrics.multinomial import by_class
from reticent.model.rules import Rule
from reticent.model.voting.model import Settings
from reticent.study.schema import Study, classifier_settings
from reticent.training.splits import assign_folds, deal, evenly

FOLDS = 10
MOST_ROWS = 2_000
# The first of equally accurate settings wins, so each list starts at the default and moves away.
COSTS = (1.0, 10.0, 0.1, 100.0)
GAMMA_FACTORS = (1.0, 1 / 4, 4.0, 1 / 16)


def tune(cohort: Cohort, rows: Floats, study: Study, rule: Rule) -> Settings:
    """Choose what the study leaves open of the SVMs' settings, on the cohort's encoded rows.

    An oversampled class keeps its rows, which count for as little as they will in the fit.
    """
    cohort, shift = cohort.as_sampled()
    cohort, drawn = cohort.unweighted()
    sample = _sample(cohort, study.seed)
    labels, folds = cohort.labels[sample], assign_folds(cohort.take(sample), FOLDS, study.seed)
    weights = np.ones(len(labels))
    if shift is not None:
        weights = effective(np.exp(by_class(shift[None]))[0, labels.astype(np.intp)])
    chosen = {}
    with fitting():
        for name in rule.classifiers:
            svm = None if name in study.custom_classifiers else classifier_settings(study, name)
            if isinstance(svm, Svm):
                grid = _grid(svm, scale_gamma(rows))
                chosen[name] = _most_accurate(
                    svm, *grid, rows[drawn[sample]], labels, weights, folds
                )
    return chosen


def with_settings(study: Study, settings: Settings) -> Study:
    """Return a study that states these settings, and so has nothing left to tune."""
    merged = {
        name: {**study.classifiers.get(name, {}), **chosen} for name, chosen in settings.items()
    }
    return study.model_copy(update={"classifiers": study.classifiers | merged, "tune": False})


def _sample(cohort: Cohort, seed: int) -> Ints:
    """Draw at most ``MOST_ROWS`` rows, with each class in its share."""
    count = len(cohort.labels)
    places = deal(replace(cohort, patients=np.arange(count)), seed)
    return np.flatnonzero(evenly(places, min(1.0, MOST_ROWS / count)))


def _grid(svm: Svm, scale: float) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """In a polynomial kernel gamma mostly rescales, as C does, so only the Gaussian's is tried."""
    stated = svm.model_fields_set
    costs = (svm.C,) if "C" in stated else COSTS
    if "gamma" in stated or svm.kernel != "rbf":
        return costs, (scale if svm.gamma == "scale" else svm.gamma,)
    return costs, tuple(factor * scale for factor in GAMMA_FACTORS)


def _most_accurate(
    svm: Svm,
    costs: tuple[float, ...],
    gammas: tuple[float, ...],
    rows: Floats,
    labels: Bools,
    weights: Floats,
    folds: Ints,
) -> dict[str, float]:
    right = dict.fromkeys(product(gammas, costs), 0.0)
    # A fold that holds a whole class would leave nothing to tell apart.
    tests = [folds == fold for fold in np.unique(folds)]
    tests = [tested for tested in tests if len(np.unique(labels[~tested])) > 1]
    for gamma in gammas:
        machine = svm.model_copy(update={"gamma": gamma})
        matrix = machine.kernel_matrix(rows)  # once, for every fold and cost
        estimator = machine.estimator(rows, 0).set_params(kernel="precomputed")
        for tested in tests:
            known, new = (matrix[part].compress(~tested, axis=1) for part in (~tested, tested))
            for cost in costs:
                estimator.set_params(C=cost).fit(known, labels[~tested], weights[~tested])
                right[gamma, cost] += weights[tested] @ (estimator.predict(new) == labels[tested])
    gamma, cost = max(right, key=lambda setting: round(right[setting], 9))
    return {"C": cost, "gamma": gamma}
