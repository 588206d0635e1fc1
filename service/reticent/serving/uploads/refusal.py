"""The table reader's errors, reworded for HTTP, where they may quote no cell."""

import re
from collections.abc import Collection

from reticent.errors import DataError, quoted
from reticent.schemas.errors import FieldProblem
from reticent.serving.errors import ApiError

# The row that the reader took for a header may be a patient's, so nothing in it is repeated.
_REWORDED = (
    (re.compile(r"\. Its columns are .*"), ". A header row must name them."),
    (re.compile(r"columns are named .*"), "columns have the same name."),
    (re.compile(r"with --decimal \. or --decimal ,"), "with the decimal option"),
    (re.compile(r"with --sheet"), "with the sheet option"),
)
_PLACED = re.compile(r"The table, (row \d+(?:, column ('.*?'|\".*?\"))?): (.*)\.")


def refusal(error: DataError, source: str, columns: Collection[str]) -> ApiError:
    """``source`` is the name that the reader knew the table by, and ``columns`` those it sought."""
    lines = [_reworded(line, source) for line in str(error).split("\n")]
    names = {quoted(name): name for name in columns}
    problems = [
        FieldProblem(location=found[1], patient=None, field=names.get(found[2]), message=found[3])
        for found in map(_PLACED.fullmatch, lines)
        if found
    ]
    more = " The list of problems has more." if len(lines) > 1 else ""
    return ApiError(422, "invalid_table", lines[0] + more, problems)


def _reworded(line: str, source: str) -> str:
    for pattern, replacement in _REWORDED:
        line = pattern.sub(replacement, line)
    return "The table" + line.removeprefix(source) if line.startswith(source) else line
