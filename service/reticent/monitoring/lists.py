"""Telling a list that is being sent in id order from patients who come in order of time."""

from collections import deque
from collections.abc import Sequence
from datetime import datetime, timedelta

import numpy as np

from reticent.arrays import Bools
from reticent.cohort.keys import are_among, keys_of_ids

# Ids in random order rise this often once in thousands of times. Others may come between.
_STEPS, _RISES = 12, 10
_LONGEST_PAUSE = timedelta(hours=1)


class ListFinder:
    """Ids follow enrolment, so in their order even the training cohort changes as it goes by.

    New patients' ids rise with time too, so a list must hold patients whom the model was fitted
    on. No value is looked at, which keeps the bets on the other patients fair.
    """

    def __init__(self, fitted_on: str) -> None:
        self._fitted_on = fitted_on
        self._rose_as_text: deque[bool] = deque(maxlen=_STEPS)
        self._rose_as_number: deque[bool] = deque(maxlen=_STEPS)
        self._fitted: deque[bool] = deque(maxlen=_STEPS)
        self._last = ""
        self._last_time: datetime | None = None
        self._began: datetime | None = None

    def listed(self, patients: Sequence[str | None], times: Sequence[datetime]) -> Bools:
        """Take further patients in order of arrival, and say who continues a list.

        Its first request is not marked, since the patients of one request are shuffled.
        """
        ids, marks = [patient or "" for patient in patients], []
        fitted = are_among(keys_of_ids(ids), self._fitted_on).tolist() if ids else []
        for patient, time, is_fitted in zip(ids, times, fitted, strict=True):
            if self._last_time and time - self._last_time > _LONGEST_PAUSE:
                self._rose_as_text.clear()
                self._rose_as_number.clear()
            self._rose_as_text.append(patient > self._last)
            self._rose_as_number.append((len(patient), patient) > (len(self._last), self._last))
            self._fitted.append(is_fitted)
            self._last, self._last_time = patient, time
            rises = max(sum(self._rose_as_text), sum(self._rose_as_number))
            is_list = rises >= _RISES and any(self._fitted)
            self._began = (self._began or time) if is_list else None
            marks.append(is_list and time != self._began)
        return np.array(marks, dtype=bool)
