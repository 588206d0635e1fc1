"""Refitting an SVM with one more patient, from its kernel matrix and its current solution."""

from collections.abc import Callable

import numpy as np

from reticent.arrays import Bools, Floats
from reticent.classifiers.base import fitting
from reticent.uncertainty import Scores

TOLERANCE = 1e-6
# Free support vectors all lie on the margin, where solver noise would rank them at random.
# Values are snapped whatever the label, so that identical rows of opposite classes still tie.
MARGIN_NOISE = 1e-4

_MOST_STEPS = 25
_JITTER = 1e-10  # identical rows make the kernel matrix singular


class SvmRefitter:
    """Coefficients are signed Lagrange multipliers, so that f = K . coefficients + intercept."""

    def __init__(
        self, kernel: Callable[[Floats, Floats], Floats], rows: Floats, labels: Bools, cost: float
    ) -> None:
        self._kernel, self._rows, self._cost = kernel, rows, cost
        self._signs = np.where(labels, 1.0, -1.0)
        self._matrix = np.pad(kernel(rows, rows), (0, 1))  # with room for the new patient
        coefficients, self._intercept = _solve(self._matrix[:-1, :-1], self._signs, cost)
        self._coefficients = np.append(coefficients, 0.0)

    def __call__(self, row: Floats) -> list[Scores]:
        matrix = self._matrix.copy()
        matrix[-1] = matrix[:, -1] = self._kernel(row[None], np.vstack([self._rows, row]))[0]
        before = matrix @ self._coefficients + self._intercept
        results = []
        for sign in (-1.0, 1.0):
            signs, values = np.append(self._signs, sign), before
            if sign * before[-1] < 1:  # on or beyond its margin, a patient changes nothing
                values = self._refit(matrix, signs, before)
            snapped = np.where(np.abs(np.abs(values) - 1) <= MARGIN_NOISE, np.sign(values), values)
            # One fit scores every row, so the length of its weights cannot change a rank.
            results.append(Scores(snapped, np.ones(len(signs))))
        return results

    def _refit(self, matrix: Floats, signs: Floats, before: Floats) -> Floats:
        values = _follow(matrix, signs, self._cost, self._coefficients, before)
        if values is None:
            coefficients, intercept = _solve(matrix, signs, self._cost)
            values = matrix @ coefficients + intercept
        return values


def _follow(
    matrix: Floats, signs: Floats, cost: float, coefficients: Floats, values: Floats
) -> Floats | None:
    """Move from a nearby solution to the optimum and return its decision values, or give up.

    A primal-dual active-set method: guess which coefficients sit at a bound, solve exactly for the
    rest, and repeat. It returns only what meets the optimality conditions.
    """
    low, high = np.minimum(cost * signs, 0), np.maximum(cost * signs, 0)
    for _ in range(_MOST_STEPS):
        pulled = coefficients + (signs - values)
        free = np.flatnonzero((low < pulled) & (pulled < high))
        if not len(free):
            return None
        coefficients = pulled.clip(low, high)
        coefficients[free] = 0.0
        block = matrix[free]
        system = np.ones((len(free) + 1, len(free) + 1))
        system[:-1, :-1] = block[:, free] + _JITTER * np.eye(len(free))
        system[-1, -1] = 0.0
        try:
            solution = np.linalg.solve(
                system, np.append(signs[free] - block @ coefficients, -coefficients.sum())
            )
        except np.linalg.LinAlgError:
            return None
        coefficients[free] = solution[:-1]
        values = matrix @ coefficients + solution[-1]
        if np.abs((coefficients + signs - values).clip(low, high) - coefficients).max() < TOLERANCE:
            # With every coefficient at a bound the intercept is not unique: let libsvm choose.
            inside = np.minimum(coefficients - low, high - coefficients) > TOLERANCE
            return values if inside.any() else None
    return None


def _solve(matrix: Floats, signs: Floats, cost: float) -> tuple[Floats, float]:
    from sklearn.svm import SVC

    with fitting():
        machine = SVC(C=cost, kernel="precomputed", tol=TOLERANCE, max_iter=10_000_000)
        machine.fit(matrix, signs)
    coefficients = np.zeros(len(signs))
    coefficients[machine.support_] = machine.dual_coef_[0]
    return coefficients, float(machine.intercept_[0])
