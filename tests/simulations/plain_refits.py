"""Transductive evidence the plain way: scikit-learn refits from scratch for each patient and label.

The tests and the benchmark hold Reticent's shortcuts against this. It shares no code with them.
"""

from typing import Any

import numpy as np
from sklearn.isotonic import IsotonicRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from reticent.arrays import Bools, Floats
from reticent.classifiers.logistic import logistic_regression

Refit = tuple[Floats, Floats, Bools]
"""Each row's score, strangeness and label. The new patient is the last."""


def estimator(name: str, rows: Floats) -> Any:
    """Return a classifier with its default settings, and gamma as the training rows set it."""
    if name.startswith("svm_"):
        gamma = 1 / (rows.shape[1] * rows.var())
        return SVC(kernel=name.removeprefix("svm_"), degree=2, coef0=1, gamma=gamma, tol=1e-6)
    if name == "nb":
        return GaussianNB(var_smoothing=0.1)
    if name == "dt":
        return DecisionTreeClassifier(
            criterion="entropy", min_samples_leaf=2, ccp_alpha=0.01, random_state=0
        )
    # L-BFGS, the default, stops too far from the optimum to settle close ranks.
    return logistic_regression({"lr": 1e4, "ridge": 0.3}[name]).set_params(
        solver="newton-cholesky", tol=1e-10
    )


def refits(name: str, rows: Floats, labels: Bools, patient: Floats, **settings: Any) -> list[Refit]:
    """Refit with the encoded patient as a negative, then as a positive."""
    joined, results = np.vstack([rows, patient]), []
    for label in (False, True):
        tried = np.append(labels, label)
        fitted = estimator(name, rows).set_params(**settings).fit(joined, tried)
        if isinstance(fitted, SVC):
            scores = fitted.decision_function(joined)
            for margin in (-1, 1):
                scores[np.abs(scores - margin) <= 1e-4] = margin
            strangeness = np.where(tried, -scores, scores)
        else:
            scores = fitted.predict_proba(joined)[:, 1]
            strangeness = np.where(tried, 1 - scores, scores)  # ranks as -log p does
        results.append((scores.round(12), strangeness.round(12), tried))
    return results


def p_values(both: list[Refit], *, mondrian: bool = False) -> list[float]:
    return [
        float(np.mean(strangeness[(tried == tried[-1]) | (not mondrian)] >= strangeness[-1]))
        for _, strangeness, tried in both
    ]


def bounds(both: list[Refit]) -> list[float]:
    """Return Venn-ABERS' p0 and p1."""
    return [
        float(IsotonicRegression().fit_transform(scores, tried.astype(float))[-1])
        for scores, _, tried in both
    ]
