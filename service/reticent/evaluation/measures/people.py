"""Counting people, where a cohort has several rows for each."""

import numpy as np

from reticent.arrays import Ints
from reticent.cohort.cohort import Cohort


def unit_of(cohort: Cohort) -> str:
    """What a report calls the rows."""
    return "patients" if len(cohort.labels) == cohort.patient_count else "visits"


def first_rows(cohort: Cohort) -> Ints:
    """Each patient's first included visit, or without times their first row. They rise."""
    order = np.arange(len(cohort.labels))
    if (starts := cohort.observed.starts) is not None:
        order = starts.argsort(kind="stable")
    return np.sort(order[np.unique(cohort.patients[order], return_index=True)[1]])


def people_of(cohort: Cohort) -> Cohort:
    """The cohort of ``first_rows``."""
    return cohort if unit_of(cohort) == "patients" else cohort.take(first_rows(cohort))
