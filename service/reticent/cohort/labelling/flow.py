"""Who was left out of a cohort, and why."""

from dataclasses import dataclass

import numpy as np

from reticent.arrays import Bools, Ints
from reticent.cohort.keys import count_patients


@dataclass(frozen=True)
class Step:
    """Rows left out for one reason, and what remained afterwards."""

    reason: str
    excluded: int
    rows: int
    patients: int


class Flow:
    """Narrows a table down. Each row is counted under the first reason that excludes it."""

    def __init__(self, patients: Ints) -> None:
        self.patients = patients
        self.kept: Bools = np.ones(len(patients), dtype=bool)
        self.steps: list[Step] = []
        self._record("In the table", 0)

    def exclude(self, rows: Bools, reason: str) -> None:
        if count := int((rows & self.kept).sum()):
            self.kept = self.kept & ~rows
            self._record(reason, count)

    def _record(self, reason: str, excluded: int) -> None:
        patients = count_patients(self.patients[self.kept])
        self.steps.append(Step(reason, excluded, int(self.kept.sum()), patients))
