"""A cohort: past patients with their outcomes, as labels and weights."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from threadpoolctl import threadpool_limits

from reticent.arrays import Bools, Floats, Ints, effective, even_draws, take
from reticent.cohort.encoding import Encoder
from reticent.cohort.labelling.flow import Step
from reticent.cohort.subgroups import Subgroups
from reticent.errors import HorizonError
from reticent.metrics.survival import FollowUp
from reticent.outcomes.censoring import Weighing, censoring_weights
from reticent.schemas.features import Column
from reticent.schemas.notices import Notice

_LEAST_BLANKS = 20  # and as many values, for a feature's gaps to say who is censored


@dataclass(frozen=True)
class Cohort:
    columns: tuple[Column, ...]
    classes: tuple[str, str]
    """The cohort's own labels: the negative, then the positive."""
    values: Floats
    """(n, d) Numbers and category positions; NaN is missing."""
    labels: Bools
    """(n,) A row whose ``weights`` is 0 is False here, and that means nothing."""
    patients: Ints
    """(n,) Rows of one patient share a number."""
    other_columns: tuple[str, ...] = ()
    """The table's columns that are no feature, which a table of new patients may also have."""
    notices: tuple[Notice, ...] = ()
    flow: tuple[Step, ...] = ()
    subgroups: Subgroups = field(default_factory=dict)
    follow_up: FollowUp | None = None
    keys: Ints | None = None
    """(n,) Like ``patients``, but the same in every table that has the patient."""
    horizons: tuple[float, ...] = ()
    """With follow-up. The labels and weights are those of the first."""
    unabridged: "Cohort | None" = None
    """If censored rows were dropped, the cohort with them."""
    shares_fits: bool = False
    """Whether a model of it is validated with 6 fits and not 16. The model itself is the same.

    A tested fold's classifiers never saw it, but those that score its calibration rows did.
    """

    @cached_property
    def known(self) -> Bools:
        """Whose label is known."""
        if self.follow_up is None:
            return np.ones(len(self.labels), dtype=bool)
        return self.follow_up.known(self.horizons[0])

    @cached_property
    def weighing(self) -> Weighing | None:
        """Learnt from this cohort's own rows, so that a fold's weights owe nothing to another."""
        if self.follow_up is None or self.follow_up.free is not None or self.known.all():
            return None
        encoder = Encoder.fit(self.values, self.columns)
        blank = np.isnan(self.values)
        gapped = np.flatnonzero(
            np.minimum(blank.sum(axis=0), (~blank).sum(axis=0)) >= _LEAST_BLANKS
        )
        with threadpool_limits(1):  # so that no result depends on the number of cores
            found = censoring_weights(
                self.follow_up, self.horizons[0], encoder.encode(self.values)[0], blank[:, gapped]
            )
        if not found.weights.any():
            raise HorizonError("Too few patients were followed to the horizon. Use a shorter one.")
        features = np.append(encoder.encoded_features, gapped)
        return found._replace(feature=int(features[found.feature]))

    @property
    def weights(self) -> Floats | None:
        """How many rows each stands for, or None if every label is known."""
        if self.weighing:
            return self.weighing.weights
        return None if self.known.all() else self.known.astype(np.float64)

    @property
    def effective_weights(self) -> Floats | None:
        return None if self.weights is None else effective(self.weights)

    @property
    def patient_count(self) -> int:
        return len(np.unique(self.patients))

    @property
    def class_rows(self) -> dict[str, int]:
        labels = self.labels[self.known]
        return {name: int((labels == label).sum()) for label, name in enumerate(self.classes)}

    @property
    def class_patients(self) -> dict[str, int]:
        """A patient with rows of both classes counts in both."""
        return {
            name: len(np.unique(self.patients[self.known & (self.labels == label)]))
            for label, name in enumerate(self.classes)
        }

    @property
    def prevalence(self) -> float:
        return float(np.average(self.labels, weights=self.weights))

    def take(self, rows: Ints | Bools) -> "Cohort":
        return replace(
            self,
            values=self.values[rows],
            labels=self.labels[rows],
            patients=self.patients[rows],
            subgroups=take(self.subgroups, rows),
            follow_up=take(self.follow_up, rows),
            keys=take(self.keys, rows),
            unabridged=None,
        )

    def at(self, horizon: float) -> "Cohort":
        """The same rows, labelled at another of the horizons."""
        if self.follow_up is None or horizon == self.horizons[0]:
            return self
        horizons = (horizon, *(years for years in self.horizons if years != horizon))
        return replace(self, labels=self.follow_up.labels(horizon), horizons=horizons)

    @cached_property
    def by_horizon(self) -> list["Cohort"]:
        """Itself first."""
        return [self, *map(self.at, self.horizons[1:])]

    def unweighted(self) -> tuple["Cohort", Ints]:
        """Draw rows in proportion to their weights, for the methods that take none."""
        rows = np.arange(len(self.labels))
        if self.weights is not None:
            rows = even_draws(self.weights, int(self.known.sum()))
        return replace(self.take(rows), follow_up=None, horizons=()), rows
