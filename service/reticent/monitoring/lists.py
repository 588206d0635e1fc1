"""Telling a list that is being sent in id order from patients who come in order of time."""

import numpy as np

from reticent.arrays import Bools, Ints
from reticent.cohort.keys import are_among, keys_of_ids
from reticent.monitoring.columns import Texts, Times

# Ids in random order rise this often once in thousands of times. Others may come between.
_STEPS, _RISES = 12, 10
_LONGEST_PAUSE = np.timedelta64(1, "h")
_NEVER = np.datetime64("NaT", "us")


class ListFinder:
    """Ids follow enrolment, so in their order even the training cohort changes as it goes by.

    New patients' ids rise with time too, so a list must hold patients whom the model was fitted
    on. No value is looked at, which keeps the bets on the other patients fair.
    """

    def __init__(self, fitted_on: str) -> None:
        self._fitted_on = fitted_on
        self._patients: Texts = np.full(_STEPS, "")
        self._times: Times = np.full(_STEPS, _NEVER)
        """Both are of the last few."""
        self._began = _NEVER
        """When the list began that the last of them is in."""

    def listed(self, patients: Texts, times: Times) -> Bools:
        """Take further patients in order of arrival, and say who continues a list.

        Its first request is not marked, since the patients of one request are shuffled.
        """
        patients, times = np.append(self._patients, patients), np.append(self._times, times)
        self._patients, self._times = patients[-_STEPS:].copy(), times[-_STEPS:].copy()
        rows = np.arange(len(times))
        rising = _rising(patients, times) & (rows >= _STEPS)
        # To look a patient up is slow, and matters only at a request's end and after a list's.
        ends = np.append(times[:-1] != times[1:], True) | (rows == _STEPS - 1)
        is_list = self._near_fitted(patients, rising & ends)
        is_list[_STEPS - 1] = not np.isnat(self._began)
        is_list |= self._near_fitted(patients, rising & ~ends & is_list[_latest(ends)])
        starts = np.minimum(_latest(~is_list) + 1, rows)
        began = np.where(starts < _STEPS, self._began, times[starts])
        self._began = began[-1] if is_list[-1] else _NEVER
        return np.asarray(is_list & (times != began))[_STEPS:]

    def _near_fitted(self, patients: Texts, asked: Bools) -> Bools:
        """Say which of those ``asked`` about were fitted on, or follow soon after one who was."""
        wanted = np.flatnonzero(_recent(asked[::-1])[::-1])
        fitted = np.zeros(len(patients), dtype=bool)
        fitted[wanted] = are_among(keys_of_ids(patients[wanted].tolist()), self._fitted_on)
        return np.asarray(asked & (_recent(fitted) > 0))


def _rising(patients: Texts, times: Times) -> Bools:
    """Whether the last few ids of one sitting have mostly risen, as text or as numbers."""
    as_text = np.append(False, patients[1:] > patients[:-1])
    longer = np.diff(np.strings.str_len(patients), prepend=0)
    sitting = _latest(np.append(True, np.diff(times) > _LONGEST_PAUSE))
    as_number = (longer > 0) | ((longer == 0) & as_text)
    return np.asarray(np.maximum(_recent(as_text, sitting), _recent(as_number, sitting)) >= _RISES)


def _recent(marks: Bools, since: Ints | int = 0) -> Ints:
    """Count the marks among the last few rows up to each, but none before the row ``since``."""
    totals = np.append(0, marks.cumsum())
    return np.asarray(totals[1:] - totals[np.maximum(np.arange(len(marks)) - _STEPS + 1, since)])


def _latest(marks: Bools) -> Ints:
    """Return the last marked row up to each, or else the first row."""
    return np.maximum.accumulate(np.arange(len(marks)) * marks)
