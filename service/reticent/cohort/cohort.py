"""A cohort: past patients with their outcomes, as labels and weights."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from reticent.arrays import Bools, Floats, Ints, Labels, effective, even_draws, take
from reticent.cohort.encoding import Encoder
from reticent.cohort.inputs.histories import Histories
from reticent.cohort.labelling.flow import Step
from reticent.cohort.subgroups import Subgroups
from reticent.errors import HorizonError, quoted
from reticent.metrics.multinomial import centred
from reticent.metrics.survival import FollowUp
from reticent.outcomes import Outcome
from reticent.outcomes.censoring import MANY_UNFOLLOWED, Design, Weighing
from reticent.outcomes.onsets import dated
from reticent.schemas.features import Column
from reticent.schemas.groups import Grouping
from reticent.schemas.notices import Notice
from reticent.schemas.validation import Incidence
from reticent.text import counted
from reticent.wording.notices import model_notices

_LEAST_BLANKS = 20  # and as many values, for a feature's gaps to say who is censored
_HISTORY = -1  # stands for its length, among the features that do


@dataclass(frozen=True)
class Cohort:
    columns: tuple[Column, ...]
    outcome: Outcome
    values: Floats
    """(n, d) Numbers and category positions; NaN is missing."""
    labels: Labels
    """(n,) At the default horizon. A row whose ``weights`` is 0 is False, which means nothing."""
    patients: Ints
    """(n,) Rows of one patient share a number."""
    other_columns: tuple[str, ...] = ()
    """The table's columns that are no feature, which a table of new patients may also have."""
    notices: tuple[Notice, ...] = ()
    flow: tuple[Step, ...] = ()
    subgroups: Subgroups = field(default_factory=dict)
    groupings: tuple[Grouping, ...] = ()
    """What defines those of the subgroups that are features."""
    declares_groups: bool = False
    """Whether the study named the subgroups. Those that were guessed change no answer."""
    sampling: Floats | None = None
    """(n,) How many of the population each row stands for, if the rows differ in that."""
    follow_up: FollowUp | None = None
    """If the rows have times. Read it through ``observed``."""
    keys: Ints | None = None
    """(n,) Like ``patients``, but the same in every table that has the patient."""
    histories: Histories | None = None
    """If the rows are dated visits. Visits that are no row here may be among them."""
    with_censored: "Cohort | None" = None
    """If censored rows were dropped, the cohort with them."""
    shares_fits: bool = False
    """Whether a model of it is validated with 6 fits and not 16. The model itself is the same.

    A tested fold's classifiers never saw it, but those that score its calibration rows did.
    """

    def __post_init__(self) -> None:
        """Date the onsets between visits from these rows alone, and label the rows by that."""
        given = self.follow_up
        if given and given.weights is not self.sampling:
            given = replace(given, weights=self.sampling)
            object.__setattr__(self, "follow_up", given)
        if given and given.onsets and given.onsets.awaited(given.years):
            follow_up = dated(given, Encoder.fit(self.values, self.columns).encode(self.values)[0])
            object.__setattr__(self, "follow_up", follow_up)
            object.__setattr__(self, "labels", self.outcome.labels(follow_up))

    @classmethod
    def of(
        cls,
        columns: tuple[Column, ...],
        outcome: Outcome,
        values: Floats,
        follow_up: FollowUp,
        patients: Ints,
    ) -> "Cohort":
        """Label rows by their follow-up, whose weights become the sampling weights."""
        follow_up = follow_up.as_recorded()
        rows = values, outcome.labels(follow_up), patients
        return cls(columns, outcome, *rows, sampling=follow_up.weights, follow_up=follow_up)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.outcome.classes

    @property
    def horizons(self) -> tuple[float, ...]:
        return self.outcome.horizons

    @cached_property
    def observed(self) -> FollowUp:
        """How and when each row's follow-up ended. A plain class is an outcome without a date."""
        if self.follow_up:
            return self.follow_up
        endings = self.labels.astype(np.intp)  # of two classes, the second is the event
        undated = FollowUp(np.full(len(endings), np.nan), endings, weights=self.sampling)
        return self.outcome.complete(undated)

    @cached_property
    def known(self) -> Bools:
        """Whose label is known."""
        return self.outcome.known(self.observed)

    @cached_property
    def weighing(self) -> Weighing | None:
        """Learnt from this cohort's own rows, so that a fold's weights owe nothing to another."""
        return self.outcome.weigh(self.observed, self._design)

    def _design(self) -> Design:
        encoder, blank = Encoder.fit(self.values, self.columns), np.isnan(self.values)
        fewer = np.minimum(blank.sum(axis=0), (~blank).sum(axis=0))
        gapped = np.flatnonzero(fewer >= _LEAST_BLANKS)
        rows, features = encoder.encode(self.values)[0], encoder.encoded_features
        # The later a visit, the sooner the study ends after it.
        if self.histories and np.ptp(lengths := self.histories.lengths):
            rows = np.column_stack([rows, (lengths - lengths.mean()) / lengths.std()])
            features = np.append(features, _HISTORY)
        return Design(rows, blank[:, gapped], np.append(features, gapped))

    @property
    def weights(self) -> Floats | None:
        """How many rows each stands for, by censoring and by sampling. None is one each."""
        if not self.weighing and self.known.all():
            return self.sampling
        censoring = self.weighing.weights if self.weighing else self.known.astype(np.float64)
        return censoring if self.sampling is None else censoring * self.sampling

    def as_sampled(self) -> tuple["Cohort", Floats | None]:
        """Return the rows with each class as common as it was sampled, and the log-odds lost so.

        Sampling by class moves the intercept alone. A fit to these rows, shifted afterwards, uses
        every patient fully, where weights would make 150 cases count for 8.
        """
        if self.sampling is None or self.outcome.dates_events or not self.known.all():
            return self, None
        labels = self.labels.astype(np.intp)
        means = np.bincount(labels, self.sampling) / np.bincount(labels)
        within = self.sampling / means[labels]
        shift = centred(np.log(means)) if len(means) > 2 else np.diff(np.log(means)).reshape(())
        return replace(self, sampling=None if np.allclose(within, 1) else within), shift

    @property
    def promised_groupings(self) -> tuple[Grouping, ...]:
        """Those in whose groups a sensitivity or a specificity must hold."""
        return self.groupings if self.declares_groups else ()

    @property
    def row_weights(self) -> Floats:
        """The same, with ones for None."""
        return np.ones(len(self.labels)) if self.weights is None else self.weights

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
        self._require_two_classes()
        return float(np.average(self.labels, weights=self.weights))

    @property
    def is_followed(self) -> bool:
        return self.outcome.is_followed(self.observed)

    @property
    def unfollowed(self) -> float:
        """The share that the weights leave out, for hardly ever being followed to the horizon."""
        return self.weighing.unfollowed if self.weighing else 0.0

    @property
    def incidence(self) -> Incidence | None:
        return self.outcome.incidence(self.observed, self.weighing, len(self.columns))

    @property
    def censoring_notices(self) -> list[Notice]:
        """Say what became of the rows whose outcome at the horizon is unknown."""
        rows = len((self.with_censored or self).labels)
        lost = rows - int(self.known.sum())
        found = self.outcome.censoring_notices(lost, rows) if lost else []
        if not self.weighing or self.unfollowed <= MANY_UNFOLLOWED:
            return found
        if self.weighing.feature == _HISTORY:
            return [*found, model_notices.late_visits(self.unfollowed, self.horizons[0])]
        feature = self.columns[self.weighing.feature].name
        return [*found, model_notices.rarely_followed(self.unfollowed, feature, self.horizons[0])]

    def require_follow_up(self, least_per_class: int = 0) -> None:
        """Refuse a horizon that the follow-up cannot support, or that leaves a class too small."""
        self.outcome.require_followed(self.observed, self.patients)
        counts = self.class_patients
        if self.outcome.dates_events and min(counts.values()) < least_per_class:
            found = " and ".join(f"{count} {quoted(name)}" for name, count in counts.items())
            raise HorizonError(
                f"Each class needs at least {least_per_class} patients, but at "
                f"{counted(self.horizons[0], 'year')} there are {found}. Check the horizon, the "
                "unit of the times and any filters."
            )

    def take(self, rows: Ints | Bools) -> "Cohort":
        """Onsets between visits are dated anew, so a few labels may differ from the whole's."""
        return replace(
            self,
            values=self.values[rows],
            labels=self.labels[rows],
            patients=self.patients[rows],
            subgroups=take(self.subgroups, rows),
            sampling=take(self.sampling, rows),
            follow_up=take(self.follow_up and self.follow_up.as_recorded(), rows),
            keys=take(self.keys, rows),
            histories=take(self.histories, rows),
            with_censored=None,
        )

    def at(self, horizon: float) -> "Cohort":
        """The same rows, labelled at another of the horizons."""
        if horizon == self.outcome.horizon:
            return self
        outcome = self.outcome.at(horizon)
        return replace(self, outcome=outcome, labels=outcome.labels(self.observed))

    @cached_property
    def by_horizon(self) -> list["Cohort"]:
        """Itself first."""
        return [self, *map(self.at, self.horizons[1:])]

    def unweighted(self) -> tuple["Cohort", Ints]:
        """Draw rows in proportion to their weights, for the methods that take none."""
        rows = np.arange(len(self.labels))
        if self.weights is not None:
            rows = even_draws(self.weights, int(self.known.sum()))
        plain = replace(self, outcome=Outcome(self.classes), sampling=None, follow_up=None)
        return plain.take(rows), rows

    def against_rest(self, label: int) -> "Cohort":
        """The same rows with two classes: one of several, and all the others."""
        name, outcome = self.classes[label], self.outcome
        plain = Outcome((f"not {name}", name), outcome.horizons, outcome.column)
        return replace(self, outcome=plain, labels=self.labels == label, follow_up=None)

    @property
    def contrasts(self) -> list["Cohort"]:
        """Itself if it has two classes, and else each class against the rest."""
        count = len(self.classes)
        return [self] if count == 2 else [self.against_rest(label) for label in range(count)]

    def _require_two_classes(self) -> None:
        if len(self.classes) > 2:
            raise ValueError("Several classes have no event. Ask each of the cohort's contrasts.")

    def swapped(self) -> "Cohort":
        """The same rows, with the event's code and the other exchanged."""
        self._require_two_classes()
        follow_up = self.outcome.swapped(self.observed)
        return replace(self, labels=self.outcome.labels(follow_up), follow_up=follow_up)
