"""Weka's ARFF, dense or sparse.

scipy's reader is not used because it refuses string columns, which is what ids are, and sparse
rows, and its errors name no row.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import dropwhile

from reticent.errors import DataError, row_error
from reticent.schemas.features import MAX_CATEGORIES, Feature
from reticent.tables.cells import Cell
from reticent.tables.files import Text
from reticent.tables.grid import check_width
from reticent.tables.layout import Layout
from reticent.tables.rows import Row, Rows, in_batches
from reticent.text import fold_value, tidy

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\S.*)", re.IGNORECASE)
# An escaped quote opens nothing; trying each as an opening would take quadratic time.
_PIECE = re.compile(rf"{_QUOTED}|(?:\\[\\'\"]|[^,%'\"])++|.")


def read_arff(text: Text) -> Layout:
    source, limits = text.source.name, text.source.limits
    names, categories, end = _declarations(source, _lines(text))
    limits.check(source, cells=(text.line_ends - end) * len(names))
    zeros = [categories[name][0] if name in categories else "0" for name in names]

    def body() -> Iterator[Rows]:
        lines = dropwhile(lambda line: line[0] <= end, _lines(text))
        return in_batches(_rows(source, lines, zeros), limits)

    return Layout(
        source,
        limits,
        (end, names),
        body,
        outcome=names[-1],
        declared={
            name: Feature(type="categorical", categories=tuple(sorted(values, key=fold_value)))
            for name, values in categories.items()
            if len(values) <= MAX_CATEGORIES
        },
        notices=text.notices,
    )


def _lines(text: Text) -> Iterator[tuple[int, str]]:
    lines = enumerate(map(str.strip, text.lines()), start=1)
    return ((number, line) for number, line in lines if line and not line.startswith("%"))


def _declarations(
    source: str, lines: Iterator[tuple[int, str]]
) -> tuple[list[str], dict[str, tuple[str, ...]], int]:
    """Return the columns' names, their categories, and the row of @data."""
    names: list[str] = []
    categories: dict[str, tuple[str, ...]] = {}
    for number, line in lines:
        if line.lower().startswith("@data") and names:
            return names, categories, number
        if attribute := _ATTRIBUTE.fullmatch(line):
            names.append(_unquote(attribute[1]))
            check_width(source, len(names))
            if attribute[2].startswith("{"):
                values = _split(attribute[2][1:].rpartition("}")[0])
                categories[names[-1]] = tuple(dict.fromkeys(map(_unquote, values)))
        elif line.lower().startswith("@attribute"):
            raise row_error(source, number, "expected @attribute, a name and a type")
    raise DataError(f"{source} is not an ARFF file: it needs @attribute lines and then @data.")


def _rows(source: str, lines: Iterator[tuple[int, str]], zeros: Sequence[str]) -> Iterator[Row]:
    for number, line in lines:
        if not line.startswith("{"):
            yield number, [_unquote(value) for value in _split(line)]
            continue
        cells: list[Cell] = list(zeros)
        for entry in filter(None, _split(line[1:].rpartition("}")[0])):
            try:
                index, value = entry.split(maxsplit=1)
                cells[range(len(cells)).index(int(index))] = _unquote(value)
            except ValueError:
                message = "expected entries of a column's index and a value"
                raise row_error(source, number, message) from None
        yield number, cells


def _split(line: str) -> list[str]:
    """Split at commas outside quotes, up to a comment."""
    values: list[list[str]] = [[]]
    for piece in _PIECE.findall(line):
        if piece == "%":
            break
        if piece == ",":
            values.append([])
        else:
            values[-1].append(piece)
    return ["".join(pieces).strip() for pieces in values]


def _unquote(value: str) -> str:
    if re.fullmatch(_QUOTED, value):
        value = re.sub(r"\\(.)", r"\1", value[1:-1])
    return tidy(value)
