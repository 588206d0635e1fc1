"""A table's column with its gaps told from its values, for every step that reads it."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reticent.arrays import Bools, Floats
from reticent.cohort.columns.cells import missing_among, training_values
from reticent.schemas.features import Column
from reticent.tables import Table


class ParsedColumn:
    """Each different cell is looked at once, however many rows have it."""

    def __init__(
        self, table: Table, name: str, missing: Sequence[str] = (), *, numeric: bool = False
    ) -> None:
        """``missing`` are codes. If it is to be ``numeric``, so is a word such as "unknown"."""
        self.table, self.name = table, name
        codes = (*missing, *table.as_labelled(name, missing))
        self.column = Column(name=name, type="numeric" if numeric else "categorical", missing=codes)
        self.texts = table.texts(name)
        self.counts = Counter(self.texts)
        """Of the texts that are values."""
        gaps = missing_among(self.column, self.counts)
        self.gaps = Counter({text: self.counts.pop(text) for text in gaps})

    @cached_property
    def is_gap(self) -> Bools:
        return np.array([text in self.gaps for text in self.texts], dtype=bool)

    def map(self, meaning: Callable[[str], object], gap: object) -> NDArray[Any]:
        """Give each row the meaning of its text."""
        meanings = {text: meaning(text) for text in self.counts}
        return np.array([meanings.get(text, gap) for text in self.texts])

    def numbers(self, decimal: str | None) -> Floats:
        """Or raise ``TableError`` for the cells that are none."""
        return training_values(self.table, [self.column], decimal)[0][:, 0]
