"""The predictions that have an outcome, as arrays that are kept up to date."""

import math
from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np

from reticent.arrays import Bools, Floats, Ints, take
from reticent.cohort.keys import are_among, keys_of_ids
from reticent.metrics.survival import CENSORED, FollowUp
from reticent.monitoring.answers import NO_RECORDS, Alike, ById
from reticent.monitoring.columns import Ids, Texts, Times, read_results
from reticent.monitoring.contacts import Contacts
from reticent.monitoring.groupings import memberships
from reticent.monitoring.pages import due_times
from reticent.outcomes import Outcome
from reticent.persistence.storage import SavedModel
from reticent.records.audit.precedence import ENDINGS
from reticent.tables.dates import as_years

_ROUNDING = 1e-6


@dataclass(frozen=True)
class Reported:
    """n predictions, in the order of their ids."""

    ids: Ids
    keys: Ints
    """Of their patients."""
    subjects: Texts
    """The patient's id, or else the prediction's."""
    assessed: Floats
    """The day, in years."""
    due: Floats
    positions: Ints
    """Of each one's horizon, among the model's."""
    thresholds: Floats
    """(n, K)"""
    answered: Bools
    called: Ints
    """The position of the answer or, among several classes, of the likeliest."""
    chances: Floats
    """(n, K) NaN where there are none."""
    possible: Bools | None
    """(n, K) Only with several classes."""
    follow_up: FollowUp
    values: Floats
    memberships: Ints
    """(n, groupings) The position of each one's group."""
    fitted: Bools
    """Whether the model was fitted on the patient, and may have been shown this outcome."""


class OutcomeTable:
    def __init__(self, saved: SavedModel) -> None:
        self._model = saved.model
        made = as_years(datetime.fromisoformat(saved.created).date())
        self._known_until = (saved.model.metadata.followed_until or made) - _ROUNDING
        nothing = Alike(None, saved.model.metadata.thresholds, NO_RECORDS)
        values = np.empty((0, len(saved.model.metadata.columns)))
        self.known = ById(self._read(nothing, values))

    def add(self, alike: Alike, values: Floats) -> None:
        """Take those of these records that have an outcome."""
        if (rows := alike.records.outcomes != "").any():
            records = take(alike.records, rows)
            self.known.add(self._read(alike._replace(records=records), values[rows]))

    def counted(self, moment: float, contacts: Contacts) -> Reported:
        """Return each patient's first prediction among those that are due."""
        known = self.known.rows
        due = np.flatnonzero(known.due <= moment)
        firsts = np.sort(np.unique(known.keys[due], return_index=True)[1])
        found, study = take(known, due[firsts]), self._model.metadata.study
        follow_up = contacts.with_previous(study, found.follow_up, found.subjects, found.assessed)
        return replace(found, follow_up=follow_up)

    def _read(self, alike: Alike, values: Floats) -> Reported:
        (horizon, thresholds, records), model, metadata = alike, self._model, self._model.metadata
        horizons, count = metadata.outcome.horizons or (0.0,), len(values)
        chances, places = read_results(records.texts["result"], metadata.classes)
        unlisted = (places == len(metadata.classes)).all(axis=1)
        places[unlisted[:, None] & (records.predicted[:, None] == np.array(metadata.classes))] = 0
        named, assessed = records.patients != "", in_years(records.as_of)
        fitted = are_among(keys_of_ids(records.patients.tolist()), metadata.fitted_on)
        follow_up = endings_of(metadata.outcome, records.outcomes, records.ending_dates, assessed)
        # A hospital scores the patients that it trained on, and what befell them later is news.
        is_news = (assessed >= self._known_until) & ~np.isnan(follow_up.years)
        subjects = records.patients
        if not named.all():
            subjects = np.where(named, subjects, records.ids.astype(str))
        return Reported(
            records.ids,
            records.keys,
            subjects.astype(np.dtypes.StringDType()),
            assessed,
            due_times(model, records.as_of, horizon),
            np.full(count, horizons.index(horizon or horizons[0])),
            np.tile(np.array(thresholds, dtype=np.float64), (count, 1)),
            records.answered,
            places.argmin(axis=1),
            chances,
            places < len(metadata.classes) if metadata.rule.policy.sets else None,
            follow_up,
            # Only censoring is modelled from them, and only a horizon can censor.
            values if metadata.outcome.horizons else np.empty((count, 0)),
            memberships(model, values),
            fitted & ~is_news & named,
        )


def in_years(times: Times) -> Floats:
    """Return each one's day by ``as_years``, or NaN if it is no time."""
    days, places = np.unique(times.astype("datetime64[D]"), return_inverse=True)
    return np.array([as_years(day) if day else math.nan for day in days.tolist()])[places]


def endings_of(outcome: Outcome, reported: Texts, dates: Times, assessed: Floats) -> FollowUp:
    """Read recorded outcomes and their ``ending_date``. An undated one has NaN for years."""
    endings, dated = np.empty(len(reported), dtype=np.intp), ~np.isnat(dates)
    for text in np.unique(reported[dated]).tolist():
        endings[dated & (reported == text)] = ENDINGS[text]
    for text in np.unique(reported[~dated]).tolist():  # a class, by its position
        endings[~dated & (reported == text)] = outcome.label_of(text) or CENSORED
    return FollowUp(np.maximum(in_years(dates) - assessed, 0.0).round(9), endings)
