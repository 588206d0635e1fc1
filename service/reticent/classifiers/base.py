"""A classifier is fitted by scikit-learn and then scores from plain arrays.

scikit-learn is imported only inside the methods that fit, so a server never loads it.
"""

import sys
import threading
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, ClassVar, Protocol, Self, cast

import numpy as np
from pydantic import BaseModel, ConfigDict
from threadpoolctl import ThreadpoolController

from reticent.arrays import Bools, Floats, Ints, Labels, effective
from reticent.errors import HorizonError
from reticent.uncertainty import Scores

Refitter = Callable[[Floats], list[Scores]]
"""Given one encoded patient, refits with them as a negative and then as a positive, and returns
each refit's scores of its n + 1 rows. The new patient is the last."""

_ONE_FIT_AT_A_TIME = threading.RLock()


class Scorer(Protocol):
    """A fitted classifier: a dataclass of arrays and numbers, saved under its fields' names."""

    def score(self, rows: Floats) -> Scores:
        """Score encoded patients (n, d). No row's score depends on another row."""


class EstimatorScorer(Scorer, Protocol):
    @classmethod
    def from_estimator(cls, estimator: Any) -> Self:
        """Copy what scoring needs out of a fitted scikit-learn estimator."""


class MarginScorer(Scorer, Protocol):
    """A fitted classifier that can be a member of a blend."""

    def margins(self, rows: Floats) -> Floats:
        """Return unbounded scores (n,): the log-odds, or an SVM's decision values."""


class ClassScorer(Protocol):
    """A member of a blend of several classes. It is saved as a ``Scorer`` is."""

    @classmethod
    def from_estimator(cls, estimator: Any) -> Self: ...

    def margins(self, rows: Floats) -> Floats:
        """Return a score for each class (n, K). A patient's sum to 0."""


class Entry:
    """All that the rest of the code knows of one classifier."""

    name: ClassVar[str]
    label: ClassVar[str]
    """As a table's cell or the page names it."""
    phrase: ClassVar[str]
    """As a sentence names it."""
    scorer: ClassVar[type[Scorer]]
    """Its fields are the saved layout."""
    class_scorer: ClassVar[type[ClassScorer] | None] = None
    """Without one, it joins no blend of several classes."""
    is_svm: ClassVar[bool] = False
    prior: ClassVar[float] = 1.0
    """Each variant's weight in a blend, against the others', until the patients say otherwise."""
    calibrated: ClassVar[bool] = False
    """Whether its own fit calibrates it, so that a blend keeps its slope near 1."""

    @classmethod
    def scorer_of(cls, classes: int) -> Any:
        return cls.scorer if classes == 2 else cls.class_scorer


class Classifier(Entry, BaseModel, ABC):
    """An entry whose fields are its settings, which a study may override."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    scorer: ClassVar[type[EstimatorScorer]]
    weights_argument: ClassVar[str] = "sample_weight"

    @classmethod
    def variants(cls, rows: int) -> list[dict[str, Any]]:
        """The settings at which it joins a blend of so many rows. That takes a ``MarginScorer``.

        Several are merged by averaging, so they take a scorer with ``weights`` and ``intercept``.
        """
        return []

    def for_share(self, share: float) -> Self:
        """The settings for a fit on this share of the rows that the final fit will have."""
        return self

    @abstractmethod
    def estimator(self, rows: Floats, seed: int) -> Any:
        """Build the unfitted scikit-learn estimator for these encoded patients."""

    def for_classes(self, estimator: Any, classes: int) -> Any:
        """Adapt the estimator to more than two classes, if that takes anything."""
        return estimator

    def fit(self, rows: Floats, labels: Labels, seed: int, weights: Floats | None = None) -> Scorer:
        """A row whose weight is 0 takes no part. Every class must have a row."""
        estimator, classes = self.estimator(rows, seed), max(int(labels.max()) + 1, 2)
        if classes > 2:
            estimator = self.for_classes(estimator, classes)
        if weights is not None:
            known = weights > 0
            if len(np.unique(labels[known])) < 2:
                raise HorizonError(
                    "Too few patients were followed to the horizon to fit on every fold. Use a "
                    "shorter one."
                )
            rows, labels, weights = rows[known], labels[known], effective(weights)[known]
        if len(rows) > (most := self.most_rows(rows.shape[1])):
            drawn, shares = stratified_sample(labels, most, seed)
            rows, labels = rows[drawn], labels[drawn]
            weights = shares if weights is None else shares * weights[drawn]
        with fitting():
            named = {} if weights is None else {self.weights_argument: weights}
            fitted = estimator.fit(rows, labels, **named)
            return cast(Scorer, self.scorer_of(classes).from_estimator(fitted))

    def most_rows(self, width: int) -> int:
        """Beyond so many rows of this width, a fit draws a sample."""
        return sys.maxsize

    def refitter(self, rows: Floats, labels: Bools, seed: int) -> Refitter:
        """Refit from scratch. A classifier with an exact shortcut overrides this."""

        def refit(row: Floats) -> list[Scores]:
            joined = np.vstack([rows, row])
            fits = (self.fit(joined, np.append(labels, label), seed) for label in (False, True))
            return [fit.score(joined) for fit in fits]

        return refit


@contextmanager
def fitting() -> Iterator[None]:
    """Fit on one numeric thread, so that results do not depend on the number of cores.

    A solver that stops at its iteration limit stays quiet: the limit is a setting, and whatever
    it leaves is calibrated and validated like any other fit. These settings and liblinear's random
    numbers belong to the whole process, so its threads take turns.
    """
    from sklearn import config_context
    from sklearn.exceptions import ConvergenceWarning

    with (
        _ONE_FIT_AT_A_TIME,
        _thread_pools().limit(limits=1),
        # The study checked the settings, and encoded rows are finite.
        config_context(assume_finite=True, skip_parameter_validation=True),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore", ConvergenceWarning)
        yield


@cache
def _thread_pools() -> Any:
    """Find the numeric libraries once; call this only after scikit-learn has loaded them."""
    return ThreadpoolController()


_LEAST_SHARES = 0.2  # of a sample, which the classes share out evenly


def stratified_sample(labels: Labels, size: int, seed: int) -> tuple[Ints, Floats]:
    """Return ``size`` different rows in order, and weights under which each class has its share.

    The rarer of two classes gets a tenth of the sample, or else all its rows. In proportion, a few
    hundred events among a hundred thousand rows would leave too few to learn from.
    """
    classes = sorted((np.flatnonzero(labels == each) for each in np.unique(labels)[::-1]), key=len)
    random, weights = np.random.default_rng(seed), np.zeros(len(labels))
    room, rest = size, len(labels)
    for rows in classes:
        share = max(room * len(rows) / rest, size * _LEAST_SHARES / len(classes))
        count = min(len(rows), round(share))
        weights[random.choice(rows, count, replace=False)] = len(rows) / len(labels) * size / count
        room, rest = room - count, rest - len(rows)
    drawn = np.flatnonzero(weights)
    return drawn, weights[drawn]
