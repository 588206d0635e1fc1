"""Support vector machines with a polynomial and a Gaussian kernel, and refitting them quickly."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from reticent.arrays import Bools, Floats, Matrix, project
from reticent.classifiers.base import Classifier, Refitter, fitting
from reticent.uncertainty import Scores

_KERNEL_CELLS = 60_000  # held at once while scoring, which keeps them in the processor's cache
_LEAST_NORM = 1e-6

TOLERANCE = 1e-6
# Free support vectors all lie on the margin, where solver noise would rank them at random.
# Values are snapped whatever the label, so that identical rows of opposite classes still tie.
MARGIN_NOISE = 1e-4

_MOST_STEPS = 25
_JITTER = 1e-10  # identical rows make the kernel matrix singular


def _kernel(
    rows: Floats, vectors: Floats, lengths: Floats, gamma: float, degree: int, coef0: float
) -> Floats:
    """Return K(rows, vectors), shape (n, m), given the vectors' squared ``lengths``."""
    if degree:
        kernel = project(rows, vectors)
        kernel *= gamma
        kernel += coef0
        kernel **= degree
        return kernel
    kernel = project(-2.0 * rows, vectors)  # doubling is exact, so it may come first
    kernel += np.vecdot(rows, rows)[:, None] + lengths
    np.maximum(kernel, 0.0, out=kernel)
    kernel *= -gamma
    return np.exp(kernel, out=kernel)


def _kernels(
    machine: "SupportVectors | ClassVectors", rows: Floats
) -> Iterator[tuple[slice, Floats]]:
    shape = machine.gamma, machine.degree, machine.coef0
    step = max(1, _KERNEL_CELLS // len(machine.vectors))
    for start in range(0, len(rows), step):
        block = slice(start, start + step)
        yield block, _kernel(rows[block], machine.vectors, machine.squared_lengths, *shape)


def _shape(estimator: Any) -> tuple[float, int, float]:
    """Return an SVC's gamma, degree and coef0 as ``_kernel`` takes them."""
    return estimator.gamma, estimator.degree if estimator.kernel == "poly" else 0, estimator.coef0


@dataclass(frozen=True)
class SupportVectors:
    """``f(x) = coefficients . K(vectors, x) + intercept``. The vectors are patients' rows."""

    vectors: Matrix
    squared_lengths: Floats
    coefficients: Floats
    intercept: float
    gamma: float
    degree: int
    """Of the polynomial kernel; 0 means the Gaussian one."""
    coef0: float
    norm: float
    """The length of the weight vector, in the kernel's space."""

    @classmethod
    def from_estimator(cls, estimator: Any) -> Self:
        vectors, coefficients = estimator.support_vectors_, estimator.dual_coef_[0]
        gamma, degree, coef0 = _shape(estimator)
        machine = cls(
            vectors=vectors,
            squared_lengths=np.vecdot(vectors, vectors),
            coefficients=coefficients,
            intercept=float(estimator.intercept_[0]),
            gamma=gamma,
            degree=degree,
            coef0=coef0,
            norm=1.0,
        )
        squared_norm = coefficients @ (machine.score(vectors).values - machine.intercept)
        # With no signal at all the weights vanish, and distances would divide by zero.
        return replace(machine, norm=float(np.sqrt(max(squared_norm, _LEAST_NORM**2))))

    def score(self, rows: Floats) -> Scores:
        return Scores(self.margins(rows), np.full(len(rows), self.norm))

    def margins(self, rows: Floats) -> Floats:
        values = np.empty(len(rows))
        for block, kernel in _kernels(self, rows):
            values[block] = np.vecdot(kernel, self.coefficients)
        return values + self.intercept


@dataclass(frozen=True)
class ClassVectors:
    """A class's score is the mean of its machines against each of the others."""

    vectors: Matrix
    squared_lengths: Floats
    coefficients: Matrix
    intercept: Floats
    gamma: float
    degree: int
    coef0: float

    @classmethod
    def from_estimator(cls, estimator: Any) -> Self:
        vectors, count = estimator.support_vectors_, len(estimator.classes_)
        owners = np.arange(count).repeat(estimator.n_support_)
        coefficients, intercepts = np.zeros((count, len(vectors))), np.zeros(count)
        pairs = zip(combinations(range(count), 2), estimator.intercept_, strict=True)
        for (first, second), intercept in pairs:  # in libsvm's layout, and positive for the first
            duals = estimator.dual_coef_[[second - 1, first]]
            machine = np.select([owners == first, owners == second], list(duals))
            for label, sign in ((first, 1 / count), (second, -1 / count)):
                coefficients[label] += sign * machine
                intercepts[label] += sign * intercept
        lengths = np.vecdot(vectors, vectors)
        return cls(vectors, lengths, coefficients, intercepts, *_shape(estimator))

    def margins(self, rows: Floats) -> Floats:
        values = np.empty((len(rows), len(self.intercept)))
        for block, kernel in _kernels(self, rows):
            values[block] = project(kernel, self.coefficients)
        return values + self.intercept


def scale_gamma(rows: Floats) -> float:
    """The gamma that "scale" stands for, which scikit-learn keeps in a private attribute."""
    return 1 / (len(rows[0]) * (float(rows.var()) or 1.0))


class Svm(Classifier):
    scorer = SupportVectors
    class_scorer = ClassVectors
    is_svm = True
    kernel: ClassVar[str]

    C: PositiveFloat = 1.0
    gamma: PositiveFloat | Literal["scale"] = "scale"
    max_rows: int = Field(default=10_000, ge=100)
    """A fit takes time as the square of its rows or worse, so beyond these it draws a sample."""

    def most_rows(self, width: int) -> int:
        return self.max_rows

    def estimator(self, rows: Floats, seed: int) -> Any:
        from sklearn.svm import SVC

        settings = self.model_dump(exclude={"max_rows"})
        if self.gamma == "scale":
            settings["gamma"] = scale_gamma(rows)
        # Far more iterations than a well-posed fit takes; the limit ends one that is not.
        return SVC(kernel=self.kernel, max_iter=1_000_000 + 100 * len(rows), **settings)

    def kernel_matrix(self, rows: Floats) -> Floats:
        """Return the kernel between every two rows, shape (n, n)."""
        return _kernel(rows, rows, np.vecdot(rows, rows), *_shape(self.estimator(rows, 0)))

    def refitter(self, rows: Floats, labels: Bools, seed: int) -> Refitter:
        """Gamma stays as trained, so the kernel matrix only gains a row and a column."""
        shape = _shape(self.estimator(rows, seed))
        return SvmRefitter(
            lambda a, b: _kernel(a, b, np.vecdot(b, b), *shape), rows, labels, self.C
        )


class PolynomialSvm(Svm):
    name, label, phrase = "svm_poly", "Polynomial SVM", "polynomial SVM"
    kernel = "poly"

    degree: int = Field(default=2, ge=1, le=5)
    coef0: NonNegativeFloat = 1.0


class GaussianSvm(Svm):
    name, label, phrase = "svm_rbf", "Gaussian SVM", "Gaussian SVM"
    kernel = "rbf"

    @classmethod
    def variants(cls, rows: int) -> list[dict[str, Any]]:
        return [{"max_rows": 4_000}]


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
