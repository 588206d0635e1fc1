"""From a table's cells to one float per patient and feature, whole or block by block."""

import math
from array import array
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from reticent.arrays import Bools, Floats, Ints
from reticent.errors import Fault, TableError
from reticent.schemas.features import ALWAYS_MISSING, BoundError, Column
from reticent.tables import Cell, Cells, Table
from reticent.tables.numbers import (
    AmbiguousNumberError,
    are_plain,
    has_attachment,
    has_two_readings,
    marks_in,
    parse_number,
    plain_numbers,
    readings,
    unsafe_separators,
)
from reticent.text import as_text, fold_value

_FIRST_LOOK = 500  # cells, which mostly settle a column's decimal mark


class CellReader:
    """Remembers, from block to block, the evidence for decimal marks and the bad cells."""

    def __init__(
        self, columns: Sequence[Column], decimal: str | None, *, training: bool = False
    ) -> None:
        """Unless ``training``, the columns are a model's, and bring the marks that it learnt."""
        self._columns, self._decimal, self._training = columns, decimal, training
        self._evidence: list[Counter[str]] = [Counter() for _ in columns]
        self._faults: dict[tuple[str, str], Fault] = {}

    @property
    def marks(self) -> tuple[str | None, ...]:
        """Each column's decimal mark, as far as the surveyed cells tell."""
        everywhere = set().union(*self._evidence)
        table_mark = everywhere.pop() if len(everywhere) == 1 else None
        return tuple(
            self._decimal or (max(".,", key=seen.__getitem__) if seen else table_mark)
            for seen in self._evidence
        )

    def survey(self, table: Table) -> None:
        table.require(column.name for column in self._columns)
        for column, evidence in zip(self._columns, self._evidence, strict=True):
            if column.type == "numeric" and not self._decimal:
                cells = _bare_cells(table, column)
                # The codes that are always missing are no numbers, so only its own can mislead.
                if column.missing:
                    cells = cells.where(~missing_among(column, cells))
                for start, end in ((0, _FIRST_LOOK), (_FIRST_LOOK, len(cells))):
                    if start < end and cells.size:
                        evidence += marks_in(cells.between(start, end), evidence)

    def read(self, table: Table) -> Floats:
        """Return values (n, d). They mean nothing if there are then any ``faults``."""
        values = np.empty((len(self._columns), len(table)))
        for position, (column, mark) in enumerate(zip(self._columns, self.marks, strict=True)):
            cells, unsafe = _bare_cells(table, column), set[str]()
            numbers, rows = np.empty(len(table)), np.arange(len(table))
            if column.type == "numeric":
                mark = mark or column.decimal
                assumed = mark or (None if table.semicolons else ".")
                if not (self._training or self._decimal):
                    unsafe = unsafe_separators(assumed, column.decimal, semicolons=table.semicolons)
                plain = None if assumed in unsafe else assumed
                numbers = plain_numbers(cells, plain)
                rows = np.flatnonzero(cells.is_filled & ~column.stand_for_themselves(numbers))
            if len(rows):
                numbers[rows] = self._read_rows(table, column, cells, mark, unsafe, rows)
            values[position] = numbers
        return np.ascontiguousarray(values.T)

    def forget_faults(self) -> None:
        self._faults.clear()

    @property
    def faults(self) -> list[Fault]:
        return sorted(self._faults.values(), key=lambda fault: (fault.rows[0], fault.place))

    def _read_rows(
        self,
        table: Table,
        column: Column,
        cells: Cells,
        mark: str | None,
        unsafe: set[str],
        rows: Ints,
    ) -> Floats:
        """Read what is no plain number: each different cell once."""
        distinct, places = cells.take(rows).distinct()
        read = np.full(len(distinct), np.nan)
        refused: dict[int, ValueError] = {}
        for place, cell in enumerate(distinct):
            try:
                risky = unsafe.intersection(str(cell)) and has_two_readings(cell)
                if risky and not column.means_missing(str(cell)):
                    raise AmbiguousNumberError(column.decimal)
                read[place] = read_cell(column, cell, mark, table.semicolons)
            except ValueError as error:
                refused[place] = error
        bad: dict[str, list[int]] = {}
        for n in np.flatnonzero(np.isin(places, list(refused))) if refused else ():
            bad.setdefault(str(refused[places[n]]), []).append(table.row_numbers[rows[n]])
        for message, why in {str(why): why for why in refused.values()}.items():
            public = why.public if isinstance(why, AmbiguousNumberError) else None
            code = "bound" if isinstance(why, BoundError) else "bad_cell"
            new = Fault(table.source, message, array("q"), column.name, public, code)
            known = self._faults.setdefault((column.name, message), new)
            cast("array[int]", known.rows).extend(bad[message])
        return read[places]


def training_values(table: Table, columns: Sequence[Column], decimal: str | None) -> Floats:
    """Return a cohort's values (n, d), or raise ``TableError``."""
    values, _, faults = values_and_faults(table, columns, decimal)
    if faults:
        raise TableError(*faults)
    return values


def values_and_faults(
    table: Table, columns: Sequence[Column], decimal: str | None
) -> tuple[Floats, list[Column], list[Fault]]:
    """A bad cell becomes a gap. The columns come back with the decimal marks that were used."""
    reader = CellReader(columns, decimal, training=True)
    reader.survey(table)
    values = reader.read(table)
    marked = [
        column.model_copy(update={"decimal": mark}) if column.type == "numeric" else column
        for column, mark in zip(columns, reader.marks, strict=True)
    ]
    return values, marked, reader.faults


def _bare_cells(table: Table, column: Column) -> Cells:
    """A column's cells without its unit, and without their bounds if it reads those as limits."""
    cells = table.cells(column.name).replaced(_codes_for(column, table.labels_of(column.name)))
    if column.type != "numeric" or not (column.unit or column.bounds):
        return cells

    def bare(text: str) -> str:
        number = column.without_unit(text)
        number = column.without_bound(number) if column.bounds else number
        return text if column.means_missing(text) else number

    return cells.edited(has_attachment(cells), bare)


def _codes_for(column: Column, labels: Mapping[str, str]) -> dict[Cell, Cell]:
    """Map a file's labels back to their codes, for a feature that knows only those."""
    if not labels:
        return {}
    uses, known = Counter(labels.values()), set(map(fold_value, column.categories))
    codes = {label: code for code, label in labels.items() if uses[label] == 1}
    if column.type == "numeric":
        gaps = ALWAYS_MISSING | set(map(fold_value, column.missing))
        return {
            label: readings(code).get(".", code)
            for label, code in codes.items()
            if fold_value(label) not in gaps
        }
    by_code = not known <= set(map(fold_value, labels.values()))
    return {
        label: code
        for label, code in codes.items()
        if column.means_missing(code) or (by_code and fold_value(code) in known)
    }


def missing_among(column: Column, cells: Cells) -> Bools:
    """Which cells stand for a missing value."""
    missing = ~are_plain(cells)
    if column.missing:  # only its own codes can be numbers
        missing |= ~column.stand_for_themselves(plain_numbers(cells, "."))
    suspects, places = cells.where(missing).distinct_texts()
    missing[missing] = np.array(list(map(column.means_missing, suspects)), bool)[places]
    return missing


def count_texts(cells: Cells) -> Counter[str]:
    """In order of first use."""
    texts, places = cells.distinct_texts()
    counts: dict[str, int] = {}
    for text, count in zip(texts, np.bincount(places).tolist(), strict=True):
        counts[text] = counts.get(text, 0) + count
    return Counter(counts)


def read_cell(column: Column, cell: Cell, mark: str | None, semicolons: bool) -> float:
    """Return one cell's value, or raise ``ValueError``."""
    if column.type == "categorical":
        return column.category(as_text(cell))
    if isinstance(cell, str) and column.means_missing(cell):
        return math.nan
    cell = column.without_bound(cell) if isinstance(cell, str) else cell
    return column.number(parse_number(cell, mark, semicolons=semicolons))


class ParsedColumn:
    """Each different cell is looked at once, however many rows have it."""

    def __init__(
        self, table: Table, name: str, missing: Sequence[str] = (), *, numeric: bool = False
    ) -> None:
        """``missing`` are codes. If it is to be ``numeric``, so is a word such as "unknown"."""
        self.table, self.name = table, name
        codes = (*missing, *table.as_labelled(name, missing))
        self.column = Column(name=name, type="numeric" if numeric else "categorical", missing=codes)
        self.cells = table.cells(name)
        self.is_gap = missing_among(self.column, self.cells)
        self.gaps = count_texts(self.cells.where(self.is_gap))

    @cached_property
    def counts(self) -> Counter[str]:
        """Of the texts that are values."""
        return count_texts(self.cells.where(~self.is_gap))

    @cached_property
    def texts(self) -> list[str]:
        return self.table.texts(self.name)

    def has_more_numbers_than(self, count: int) -> bool:
        """Whether its first values settle that it has so many different ones, under either mark."""
        first = self.cells.take(np.flatnonzero(~self.is_gap)[:_FIRST_LOOK])
        numbers = np.fmax(plain_numbers(first, "."), plain_numbers(first, ","))
        return len(np.unique(numbers[~np.isnan(numbers)])) > count

    def map(self, meaning: Callable[[str], object], gap: object) -> NDArray[Any]:
        """Give each row the meaning of its text."""
        texts, places = self.cells.distinct_texts()
        return np.array([gap if text in self.gaps else meaning(text) for text in texts])[places]

    def numbers(self, decimal: str | None) -> Floats:
        """Or raise ``TableError`` for the cells that are none."""
        return training_values(self.table, [self.column], decimal)[:, 0]
