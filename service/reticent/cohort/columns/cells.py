"""From a table's cells to one float per patient and feature, whole or block by block."""

import math
from array import array
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from itertools import compress
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from reticent.arrays import Bools, Floats
from reticent.errors import Fault, TableError
from reticent.schemas.features import ALWAYS_MISSING, BoundError, Column
from reticent.tables import Cell, Table
from reticent.tables.numbers import (
    AmbiguousNumberError,
    has_two_readings,
    marks_in,
    parse_number,
    plain_numbers,
    readings,
    unsafe_separators,
    with_attachments,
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
                codes = missing_among(column, cells) if column.missing else None
                for part in (cells[:_FIRST_LOOK], cells[_FIRST_LOOK:]):
                    evidence += marks_in(set(part) - codes if codes else part, evidence)

    def read(self, table: Table) -> Floats:
        """Return values (n, d). They mean nothing if there are then any ``faults``."""
        values = np.full((len(table), len(self._columns)), np.nan)
        for column, mark, numbers in zip(self._columns, self.marks, values.T, strict=True):
            unsafe: set[str] = set()
            if column.type == "numeric":
                mark = mark or column.decimal
                assumed = mark or (None if table.semicolons else ".")
                if not (self._training or self._decimal):
                    unsafe = unsafe_separators(assumed, column.decimal, semicolons=table.semicolons)
                plain = None if assumed in unsafe else assumed
                numbers[:] = plain_numbers(_bare_cells(table, column), plain)
            rows = np.flatnonzero(~column.stand_for_themselves(numbers)).tolist()
            numbers[rows] = self._read_rows(table, column, mark, unsafe, rows)
        return values

    def forget_faults(self) -> None:
        self._faults.clear()

    @property
    def faults(self) -> list[Fault]:
        return sorted(self._faults.values(), key=lambda fault: (fault.rows[0], fault.place))

    def _read_rows(
        self, table: Table, column: Column, mark: str | None, unsafe: set[str], rows: list[int]
    ) -> list[float]:
        """Read what is no plain number: each different cell once."""
        cells = list(map(_bare_cells(table, column).__getitem__, rows))
        read = dict.fromkeys(cells, math.nan)
        refused = {}
        for cell in read:
            try:
                risky = unsafe.intersection(str(cell)) and has_two_readings(cell)
                if risky and not column.means_missing(str(cell)):
                    raise AmbiguousNumberError(column.decimal)
                read[cell] = read_cell(column, cell, mark, table.semicolons)
            except ValueError as error:
                refused[cell] = error
        bad: dict[str, list[int]] = {}
        for row, cell in zip(rows, cells, strict=True) if refused else ():
            if cell in refused:
                bad.setdefault(str(refused[cell]), []).append(table.row_numbers[row])
        for message, why in {str(why): why for why in refused.values()}.items():
            public = why.public if isinstance(why, AmbiguousNumberError) else None
            code = "bound" if isinstance(why, BoundError) else "bad_cell"
            new = Fault(table.source, message, array("q"), column.name, public, code)
            known = self._faults.setdefault((column.name, message), new)
            cast("array[int]", known.rows).extend(bad[message])
        return list(map(read.__getitem__, cells))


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


def _bare_cells(table: Table, column: Column) -> Sequence[Cell]:
    """A column's cells without its unit, and without their bounds if it reads those as limits."""
    cells = table.cells(column.name)
    if codes := _codes_for(column, table.labels_of(column.name)):
        cells = list(map(codes.get, cells, cells))
    if column.type != "numeric" or not (column.unit or column.bounds):
        return cells
    bare: dict[Cell, Cell] = {}
    for text in with_attachments(cells):
        number = column.without_unit(text)
        number = column.without_bound(number) if column.bounds else number
        if number != text and not column.means_missing(text):
            bare[text] = number
    return list(map(bare.get, cells, cells)) if bare else cells


def _codes_for(column: Column, labels: Mapping[str, str]) -> dict[Cell, Cell]:
    """Map a file's labels back to their codes, for a feature that knows only those."""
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


def missing_among(column: Column, cells: Collection[Cell]) -> set[str]:
    """Return the texts that stand for a missing value."""
    special = ~column.stand_for_themselves(plain_numbers(cells, "."))
    suspects = set(compress(cells, special.tolist()))
    return {cell for cell in suspects if isinstance(cell, str) and column.means_missing(cell)}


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
        return training_values(self.table, [self.column], decimal)[:, 0]
