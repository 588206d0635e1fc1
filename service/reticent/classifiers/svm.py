"""Support vector machines with a polynomial and a Gaussian kernel."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from reticent.arrays import Bools, Floats, Matrix, project
from reticent.classifiers.base import Classifier, Refitter
from reticent.classifiers.svm_refit import SvmRefitter
from reticent.uncertainty import Scores

_KERNEL_CELLS = 250_000  # held at once while scoring: 2 MB, whatever the batch
_LEAST_NORM = 1e-6


def _kernel(
    rows: Floats, vectors: Floats, lengths: Floats, gamma: float, degree: int, coef0: float
) -> Floats:
    """Return K(rows, vectors), shape (n, m), given the vectors' squared ``lengths``."""
    products = project(rows, vectors)
    if degree:
        return (gamma * products + coef0) ** degree
    distances: Floats = np.vecdot(rows, rows)[:, None] + lengths - 2 * products
    return np.exp(-gamma * np.maximum(distances, 0.0))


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
        step = max(1, _KERNEL_CELLS // len(self.vectors))
        for start in range(0, len(rows), step):
            block = slice(start, start + step)
            kernel = _kernel(
                rows[block], self.vectors, self.squared_lengths, self.gamma, self.degree, self.coef0
            )
            values[block] = np.vecdot(kernel, self.coefficients)
        return values + self.intercept


def scale_gamma(rows: Floats) -> float:
    """The gamma that "scale" stands for, which scikit-learn keeps in a private attribute."""
    return 1 / (len(rows[0]) * (float(rows.var()) or 1.0))


class Svm(Classifier):
    scorer = SupportVectors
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
