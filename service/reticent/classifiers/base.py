"""A classifier is fitted by scikit-learn and then scores from plain arrays.

scikit-learn is imported only inside the methods that fit, so a server never loads it.
"""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, ClassVar, Protocol, Self

from pydantic import BaseModel, ConfigDict
from threadpoolctl import ThreadpoolController

from reticent.arrays import Bools, Floats
from reticent.uncertainty import Scores


class Scorer(Protocol):
    """A fitted classifier: a dataclass of arrays and numbers."""

    @classmethod
    def from_estimator(cls, estimator: Any) -> Self:
        """Copy what scoring needs out of a fitted scikit-learn estimator."""

    def score(self, rows: Floats) -> Scores:
        """Score encoded patients (n, d). No row's score depends on another row."""


class Classifier(BaseModel, ABC):
    """A classifier's settings, which a study may override."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    scorer: ClassVar[type[Scorer]]
    is_svm: ClassVar[bool] = False

    @abstractmethod
    def estimator(self, rows: Floats, seed: int) -> Any:
        """Build the unfitted scikit-learn estimator for these encoded patients."""

    def fit(self, rows: Floats, labels: Bools, seed: int) -> Scorer:
        with fitting():
            return self.scorer.from_estimator(self.estimator(rows, seed).fit(rows, labels))


@contextmanager
def fitting() -> Iterator[None]:
    """Fit on one numeric thread, so that results do not depend on the number of cores.

    A solver that stops at its iteration limit stays quiet: the limit is a setting, and whatever
    it leaves is calibrated and validated like any other fit.
    """
    from sklearn.exceptions import ConvergenceWarning

    with _thread_pools().limit(limits=1), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        yield


@cache
def _thread_pools() -> Any:
    """Find the numeric libraries once; call this only after scikit-learn has loaded them."""
    return ThreadpoolController()
