"""A model's inputs: the one way from a request, a table or a record to its values, and back."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from reticent.arrays import UNAVAILABLE, Floats
from reticent.cohort.inputs.fields import PatientReader
from reticent.cohort.inputs.tables import TableReader
from reticent.schemas.features import Column
from reticent.study.schema import Study
from reticent.text import fold

Fields = Mapping[str, Any]


@dataclass(frozen=True)
class Inputs:
    """Values (n, d) are what a predictor takes. Its encoder turns them into the classifiers' row.

    Nothing else builds values from what a caller sent, or a record from values.
    """

    columns: Sequence[Column]
    """What a caller may send."""
    other_columns: Sequence[str]
    """The training table's columns that are no inputs."""
    unused: Sequence[str]
    study: Study

    @cached_property
    def tables(self) -> TableReader:
        return TableReader(self.columns, self.other_columns, self.unused, self.study)

    def read(self, patients: Sequence[Fields]) -> Floats:
        """Check a request's patients, or raise ``PatientError``."""
        return self._reader.read(patients)

    def read_one(self, fields: Fields, context: Fields | None) -> Floats:
        """Return (1, d) for a chart or record, whose context names the gaps that are no blanks."""
        values, unavailable = self.read([fields]), (context or {}).get("unavailable", ())
        values[0, [column.name in unavailable for column in self.columns]] = UNAVAILABLE
        return values

    def to_records(self, values: Floats) -> list[dict[str, Any]]:
        """Spell out the values as the model read them. NaN becomes null in JSON."""
        names = [column.name for column in self.columns]
        patients: list[dict[str, Any]] = [dict(zip(names, r, strict=True)) for r in values.tolist()]
        for column in self.columns:
            if column.categories:
                for fields in patients:
                    if not math.isnan(position := fields[column.name]):
                        fields[column.name] = column.spelt(position)
        return patients

    def from_records(self, patients: Sequence[Fields]) -> Floats:
        """Undo ``to_records``. To check the values again would be six times slower."""
        values = np.empty((len(patients), len(self.columns)))
        for position, column in enumerate(self.columns):
            cells = [patient[column.name] for patient in patients]
            if column.categories:
                positions = {text: column.category(text) for text in set(cells) - {None}}
                cells = list(map(positions.get, cells))
            values[:, position] = np.array(cells, dtype=np.float64)
        return values

    @cached_property
    def _reader(self) -> PatientReader:
        """It accepts the columns that training left out unasked, which pass for features."""
        study = self.study
        asked = {fold(name) for name in (study.id or "", *study.ending_columns, *study.drop)}
        left_out = [name for name in self.other_columns if fold(name) not in asked]
        return PatientReader(self.columns, [] if study.features else left_out)
