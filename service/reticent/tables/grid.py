"""A table of cells, and how to find it under a title."""

import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from reticent.errors import DataError, Fault, TableError, listed, quoted
from reticent.schemas.features import Feature
from reticent.schemas.notices import Notice
from reticent.tables.cells import Cell, Cells
from reticent.tables.rows import Row
from reticent.text import fold, fold_value, tidy

MAX_COLUMNS = 5_000
HEADER_SEARCH_ROWS = 50

_NUMBER_LIKE = re.compile(r"[-+]?[\d.,]++(?:e[-+]?\d+)?", re.IGNORECASE)


@dataclass(frozen=True)
class Table:
    """Named columns of cells, not yet read as numbers or categories."""

    source: str
    columns: Mapping[str, Cells]
    row_numbers: Sequence[int]
    unnamed: tuple[int, ...] = ()
    """Positions, from 1, of columns that hold values under no name. They are not kept."""
    semicolons: bool = False
    """Separated by semicolons, so 1.234 may well mean a thousand and more."""
    outcome: str | None = None
    """The column that the format itself marks as the outcome."""
    declared: Mapping[str, Feature] = field(default_factory=dict)
    """What the file itself says of some columns, such as their categories."""
    sparse: bool = False
    """Whether a column that is not there is all zeros."""
    repeated: Mapping[str, Fault] = field(default_factory=dict)
    """The names that several columns share, and so that cannot be read."""
    notices: tuple[Notice, ...] = ()
    labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """A file's value labels, by column and code. They are in the cells if every value has one."""

    def __len__(self) -> int:
        return len(self.row_numbers)

    def find(self, name: str) -> str | None:
        """Return the table's spelling of a column's name, if it has that column."""
        return self._spellings.get(fold(name))

    def require(self, names: Iterable[str]) -> None:
        lacking = [name for name in names if self.find(name) is None]
        if lacking:
            raise _no_column(self.source, lacking, self.columns)

    def cells(self, name: str) -> Cells:
        self.require([name])
        if (spelling := self._spellings[fold(name)]) in self.repeated:
            raise TableError(self.repeated[spelling])
        return self.columns[spelling]

    def texts(self, name: str) -> list[str]:
        texts, places = self.cells(name).distinct_texts()
        return texts if len(texts) == len(places) else [texts[place] for place in places.tolist()]

    def labels_of(self, name: str) -> Mapping[str, str]:
        return self.labels.get(self.find(name) or name, {})

    def as_labelled(self, name: str, values: Iterable[str]) -> tuple[str, ...]:
        """Spell values as a column's cells do, where a file's labels took the place of codes."""
        labels = self.labels_of(name)
        present = set(map(fold_value, set(self.texts(name)))) if labels else set()
        shown = {code: label for code, label in labels.items() if fold_value(label) in present}
        return tuple(v if fold_value(v) in present else shown.get(fold_value(v), v) for v in values)

    def take(self, rows: Sequence[int]) -> "Table":
        positions = np.array(rows, np.int64)
        columns = {name: cells.take(positions) for name, cells in self.columns.items()}
        return replace(self, columns=columns, row_numbers=[self.row_numbers[row] for row in rows])

    def with_columns(self, columns: Mapping[str, Sequence[Cell]]) -> "Table":
        """Add columns, or replace those of the same names."""
        added = {self.find(name) or name: Cells.of(cells) for name, cells in columns.items()}
        return replace(self, columns={**self.columns, **added})

    def noting(self, *notices: Notice) -> "Table":
        return replace(self, notices=(*self.notices, *notices))

    def place(self, row: int, name: str) -> str:
        """Say where a cell is, for a message."""
        return f"{self.source}, row {self.row_numbers[row]}, column {quoted(name)}"

    @cached_property
    def _spellings(self) -> dict[str, str]:
        return {fold(name): name for name in self.columns}


def joined(blocks: Iterable[Table]) -> Table:
    """One table from its blocks, of which the last has every notice."""
    parts: dict[str, list[Cells]] = {}
    numbers: list[int] = []
    unnamed: set[int] = set()
    for block in blocks:
        for name, cells in block.columns.items():
            parts.setdefault(name, []).append(cells)
        numbers += block.row_numbers
        unnamed.update(block.unnamed)
    columns = {name: Cells.join(parts.pop(name)) for name in list(parts)}
    return replace(block, columns=columns, row_numbers=numbers, unnamed=tuple(sorted(unnamed)))


def to_cell(value: Any) -> Cell:
    """Turn a value from a typed source into a cell. Long integers stay exact, as text."""
    if value is None:
        return ""
    if isinstance(value, float):
        return "" if math.isnan(value) else float(value)
    return tidy(str(value))


def labels_clash(labels: Mapping[str, str]) -> bool:
    """Whether one code is another's label, as when 1 stands for "0" and 2 for "1"."""
    meanings = {fold_value(code): fold_value(label) for code, label in labels.items()}
    return any(meanings.get(label, label) != label for label in meanings.values())


def check_width(source: str, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise DataError(f"{source} has more than the limit of {MAX_COLUMNS:,} columns.")


def is_header(likeness: tuple[int, int], expected: Collection[str]) -> bool:
    return bool(likeness[0] if expected else likeness[1])


def find_header(rows: Sequence[Row], expected: Collection[str]) -> tuple[tuple[int, int], int]:
    """Return how like a header the likeliest row is, and its position.

    That is the row with the most expected names, then with the most words, then the first. A
    title has fewer of both than the header, however it is padded.
    """
    names = {fold(name) for name in expected}
    likeness = [
        (len(names.intersection(map(fold, words))), len(words))
        for words in (words_in(cells) for _, cells in rows)
    ]
    best = max(likeness, default=(0, 0))
    return best, likeness.index(best) if rows else 0


def words_in(cells: Sequence[Cell]) -> list[str]:
    return [c for c in cells if isinstance(c, str) and c and not is_number_like(c)]


def is_number_like(cell: Cell) -> bool:
    return not isinstance(cell, str) or bool(_NUMBER_LIKE.fullmatch(cell))


def no_header(source: str, rows: Sequence[Row], expected: Collection[str]) -> DataError:
    """Explain that no row names an expected column, quoting no row that may be a patient's."""
    if not any(cell != "" for _, cells in rows for cell in cells):
        return DataError(f"{source} is empty.")
    cells = [cell for cell in rows[find_header(rows, ())[1]][1] if cell != ""]
    if len(words_in(cells)) == len(cells) and expected:
        return _no_column(source, expected, words_in(cells))
    return DataError(
        f"{source} has no column {listed(expected) or 'names'}. None of its first "
        f"{HEADER_SEARCH_ROWS} rows looks like a header."
    )


def _no_column(source: str, lacking: Iterable[str], header: Iterable[str]) -> TableError:
    """The row that was taken for a header may be a patient's, so HTTP repeats nothing of it."""
    start = f"has no column {listed(lacking)}."
    message = f"{start} Its columns are {listed(header, 30)}"
    return TableError(Fault(source, message, public=f"{start} A header row must name them"))
