"""Which sheet of a workbook holds the table, whatever the workbook's format."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from reticent.errors import DataError, Fault, TableError, listed, quoted
from reticent.tables.grid import (
    HEADER_SEARCH_ROWS,
    Cell,
    Row,
    Table,
    find_header,
    is_header,
    no_header,
    words_in,
)
from reticent.tables.layout import Layout
from reticent.tables.source import Source
from reticent.text import fold
from reticent.wording.notices import table_notices

Merge = tuple[int, int, int]
"""A merged cell's first and last row, from 1, and its column, from 0."""


class Sheet(NamedTuple):
    rows: Callable[[], Iterable[Row]]
    merges: Callable[[], Iterable[Merge]]


def read_sheet(
    source: Source, sheets: Mapping[str, Sheet], expected: Collection[str], wanted: str | None
) -> Table:
    """Read the named sheet, or else the only one that has the expected header."""
    titles = [title for title in sheets if wanted is None or fold(title) == fold(wanted)]
    if not titles:
        raise DataError(
            f"{source.name} has no sheet {quoted(wanted or '')}, only {listed(sheets)}."
        )
    heads = {title: list(islice(sheets[title].rows(), HEADER_SEARCH_ROWS)) for title in titles}
    found = {title: find_header(rows, expected) for title, rows in heads.items()}
    title = max(found, key=lambda candidate: found[candidate][0])
    likeness, position = found[title]
    if not is_header(likeness, expected):
        raise no_header(source.name, heads[title], expected)

    tables = {name: heads[name][found[name][1] :] for name in titles}
    alike = (name for name in titles if found[name][0][0] == likeness[0])
    if len(rivals := [n for n in alike if n == title or _are_rivals(tables[n], tables[title])]) > 1:
        start = f"has the expected columns on the sheets {listed(rivals)}. Name one with"
        message, public = f"{start} --sheet", f"{start} the sheet option"
        raise TableError(Fault(source.name, message, public=public, code="several_sheets"))
    header = heads[title][position]
    merges = [merge for merge in sheets[title].merges() if header[0] < merge[0] < merge[1]]
    others = [name for name in titles if name != title and len(tables[name]) > 1]
    notices = [table_notices.sheet_chosen(title, others)] if others else []
    if merges:
        notices.append(table_notices.merged_cells(len(merges)))
    return Layout(
        source.name,
        source.limits,
        header,
        lambda: _filled_down(islice(sheets[title].rows(), position + 1, None), merges),
        ragged=True,
        margins=True,
        notices=tuple(notices),
    ).table()


def _are_rivals(one: Sequence[Row], other: Sequence[Row]) -> bool:
    """A codebook names the same columns too, but one to a row."""
    if len(one) < 2:
        return False
    names, others = (set(map(fold, words_in(rows[0][1]))) for rows in (one, other))
    return len(names & others) > max(min(len(names), len(others)) / 2, 1) or names == others


def _filled_down(rows: Iterable[Row], merges: Iterable[Merge]) -> Iterator[Row]:
    starts: dict[int, list[Merge]] = {}
    for merge in merges:
        starts.setdefault(merge[0], []).append(merge)
    open_cells: dict[int, tuple[int, Cell]] = {}
    for number, cells in rows:
        for _, last, column in starts.get(number, ()):
            if column < len(cells):
                open_cells[column] = last, cells[column]
        if open_cells := {c: held for c, held in open_cells.items() if held[0] >= number}:
            cells = [*cells, *[""] * (max(open_cells) + 1 - len(cells))]
            for column, (_, value) in open_cells.items():
                cells[column] = value
        yield number, cells
