"""LIBSVM's sparse format. The outcome is named ``label`` and the features ``f1``, ``f2``...

scikit-learn's reader is not used because it turns labels into floats and its errors name no row.
"""

import re
from collections.abc import Iterator

from reticent.errors import DataError, row_error
from reticent.tables.files import Text
from reticent.tables.grid import check_width
from reticent.tables.layout import Layout
from reticent.tables.rows import Row, in_batches

_ENTRY = re.compile(r"(\d{1,9}):(\S+)")
_OPENING_CHARACTERS = 2**16


def looks_like_libsvm(text: Text) -> bool:
    """Whether the text starts as one does: these files often have no extension."""
    opening = text.head(_OPENING_CHARACTERS)
    return re.match(r"\s*[-+]?[\d.]+[ \t]+\d+:\S+\s", opening) is not None


def read_libsvm(text: Text) -> Layout:
    source, limits = text.source.name, text.source.limits
    first, last, count = 1, 0, 0
    for count, (_, _, entries) in enumerate(_patients(text), start=1):
        first, last = min([first, *entries]), max([last, *entries])
        check_width(source, last - first + 2)
        limits.check(source, filled_rows=count, cells=count * (last - first + 2))
    if not count:
        raise DataError(f"{source} is empty.")
    indices = range(first, last + 1)

    def rows() -> Iterator[Row]:
        for number, label, entries in _patients(text):
            yield number, [label, *(entries.get(index, "0") for index in indices)]

    header = ["label", *(f"f{index}" for index in indices)]
    return Layout(
        source,
        limits,
        (0, header),
        lambda: in_batches(rows(), limits),
        outcome="label",
        sparse=True,
    )


def _patients(text: Text) -> Iterator[tuple[int, str, dict[int, str]]]:
    for number, line in enumerate(text.lines(), start=1):
        tokens = line.partition("#")[0].split()
        if not tokens:
            continue
        label = "" if ":" in tokens[0] else tokens.pop(0)
        entries = {int(match[1]): match[2] for match in map(_ENTRY.fullmatch, tokens) if match}
        if len(entries) < len(tokens):
            message = "expected a label, then index:value entries with each index once"
            raise row_error(text.source.name, number, message)
        yield number, label, entries
