"""Rows as a format's reader finds them, which may differ in length."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np

from reticent.arrays import Bools, Ints
from reticent.tables.cells import Cell, Cells
from reticent.tables.limits import Limits

Row = tuple[int, Sequence[Cell]]
"""A row's number as the user's editor shows it, and its cells."""

_BATCH_CELLS = 2**15


@dataclass(frozen=True)
class Rows:
    numbers: Ints
    lengths: Ints
    cells: Cells
    """Those of one row after another."""

    @classmethod
    def of(cls, rows: Sequence[Row]) -> "Rows":
        numbers = np.array([number for number, _ in rows], np.intp)
        lengths = np.array([len(cells) for _, cells in rows], np.intp)
        return cls(numbers, lengths, Cells.of(list(chain.from_iterable(c for _, c in rows))))

    @classmethod
    def join(cls, parts: Sequence["Rows"]) -> "Rows":
        numbers = np.concatenate([part.numbers for part in parts])
        lengths = np.concatenate([part.lengths for part in parts])
        return cls(numbers, lengths, Cells.join([part.cells for part in parts]))

    def __len__(self) -> int:
        return len(self.numbers)

    def __iter__(self) -> Iterator[Row]:
        cells = iter(self.cells)
        for number, length in zip(self.numbers.tolist(), self.lengths.tolist(), strict=True):
            yield number, list(islice(cells, length))

    @property
    def starts(self) -> Ints:
        return np.asarray(self.lengths.cumsum() - self.lengths)

    def between(self, start: int, end: int | None = None) -> "Rows":
        first, lengths = int(self.lengths[:start].sum()), self.lengths[start:end]
        cells = self.cells.between(first, first + int(lengths.sum()))
        return Rows(self.numbers[start:end], lengths, cells)

    def where(self, chosen: Bools) -> "Rows":
        if chosen.all():
            return self
        cells = self.cells.where(chosen.repeat(self.lengths))
        return Rows(self.numbers[chosen], self.lengths[chosen], cells)

    def filled_from(self, position: int) -> Bools:
        """Which rows have a filled cell at this position or after it."""
        filled, ends = np.flatnonzero(self.cells.is_filled), self.lengths.cumsum()
        return filled.searchsorted(self.starts + position) < filled.searchsorted(ends)

    def equal_to(self, cells: Sequence[Cell]) -> Bools:
        equal, starts = np.equal(self.lengths, len(cells)), self.starts
        for position, cell in enumerate(cells):
            if not equal.any():
                break
            equal[equal] = [each == cell for each in self.cells.take(starts[equal] + position)]
        return equal

    def columns(self, width: int) -> Iterator[Cells]:
        """Short rows end in empty cells."""
        cells, starts = self.cells, self.starts
        if (self.lengths < width).any():
            cells = Cells.join([cells, Cells.of([""])])
        for position in range(width):
            yield cells.take(np.where(position < self.lengths, starts + position, len(self.cells)))


def in_batches(rows: Iterable[Row], limits: Limits) -> Iterator[Rows]:
    """For the formats that give one row at a time. Reading never goes far beyond a limit."""
    batch: list[Row] = []
    size = 0
    for row in rows:
        batch.append(row)
        size += len(row[1]) + 1
        if size > _BATCH_CELLS or len(batch) > limits.filled_rows:
            yield Rows.of(batch)
            batch, size = [], 0
    yield Rows.of(batch)
