"""Support vector machines with a polynomial and a Gaussian kernel."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from reticent.arrays import Floats, project
from reticent.classifiers.base import Classifier
from reticent.uncertainty import Scores

_KERNEL_CELLS = 250_000  # held at once while scoring: 2 MB, whatever the batch
_LEAST_NORM = 1e-6


@dataclass(frozen=True)
class SupportVectors:
    """``f(x) = coefficients . K(vectors, x) + intercept``. The vectors are patients' rows."""

    vectors: Floats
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
        machine = cls(
            vectors=vectors,
            squared_lengths=np.vecdot(vectors, vectors),
            coefficients=coefficients,
            intercept=float(estimator.intercept_[0]),
            gamma=estimator.gamma,
            degree=estimator.degree if estimator.kernel == "poly" else 0,
            coef0=estimator.coef0,
            norm=1.0,
        )
        squared_norm = coefficients @ (machine.score(vectors).values - machine.intercept)
        # With no signal at all the weights vanish, and distances would divide by zero.
        return replace(machine, norm=float(np.sqrt(max(squared_norm, _LEAST_NORM**2))))

    def kernel(self, rows: Floats) -> Floats:
        """Return K(rows, vectors), shape (n, m)."""
        products = project(rows, self.vectors)
        if self.degree:
            return (self.gamma * products + self.coef0) ** self.degree
        lengths: Floats = np.vecdot(rows, rows)[:, None] + self.squared_lengths
        return np.exp(-self.gamma * np.maximum(lengths - 2 * products, 0.0))

    def score(self, rows: Floats) -> Scores:
        values = np.empty(len(rows))
        step = max(1, _KERNEL_CELLS // len(self.vectors))
        for start in range(0, len(rows), step):
            block = slice(start, start + step)
            values[block] = np.vecdot(self.kernel(rows[block]), self.coefficients)
        return Scores(values + self.intercept, np.full(len(rows), self.norm))


class _Svm(Classifier):
    scorer = SupportVectors
    is_svm = True
    kernel: ClassVar[str]

    C: PositiveFloat = 1.0
    gamma: PositiveFloat | Literal["scale"] = "scale"

    def estimator(self, rows: Floats, seed: int) -> Any:
        from sklearn.svm import SVC

        settings = self.model_dump()
        if self.gamma == "scale":
            # Worked out here because scikit-learn keeps the number in a private attribute.
            settings["gamma"] = 1 / (rows.shape[1] * (float(rows.var()) or 1.0))
        # Far more iterations than a well-posed fit takes; the limit ends one that is not.
        return SVC(kernel=self.kernel, max_iter=1_000_000 + 100 * len(rows), **settings)


class PolynomialSvm(_Svm):
    kernel = "poly"

    degree: int = Field(default=2, ge=1, le=5)
    coef0: NonNegativeFloat = 1.0


class GaussianSvm(_Svm):
    kernel = "rbf"
