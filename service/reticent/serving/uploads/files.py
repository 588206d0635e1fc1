"""An uploaded file as a table, and its faults as errors that quote no cell."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from reticent.errors import DataError, TableError
from reticent.schemas.records import OutcomeTableOptions
from reticent.schemas.requests import FieldProblem
from reticent.schemas.tables import TableOptions
from reticent.serving.errors import ApiError
from reticent.serving.uploads.limits import Limits
from reticent.tables import Table, extension_of, table_from_bytes
from reticent.tables.limits import TooManyRowsError

_ENDING = re.compile(r"(\.[a-z0-9]+)?(\.gz)?\Z")


@contextmanager
def uploaded_table(
    body: bytes, options: TableOptions | OutcomeTableOptions, names: list[str], limits: Limits
) -> Iterator[Table]:
    """A ``DataError`` from reading it, or from inside the block, becomes an ``ApiError``."""
    # Only the ending is kept, and nothing opens this path.
    ending = _ENDING.search(options.filename.lower())
    path = Path(f"table{ending[0] if ending else ''}")
    try:
        content = limits.gunzip(body) if path.suffix == ".gz" else body
        limits.screen(content, extension_of(path))
        how = options.sheet, options.encoding
        yield table_from_bytes(content, path, names, *how, limits.size, limits.rows)
    except TooManyRowsError:
        raise limits.too_many_rows() from None
    except DataError as error:
        raise _refusal(error, path.name, names) from None


def _refusal(error: DataError, source: str, features: Sequence[str]) -> ApiError:
    """Only a ``TableError`` can quote a cell, and each of its faults has a form that does not."""
    if not isinstance(error, TableError):
        return ApiError(422, "invalid_table", str(error).replace(source, "The table", 1))
    problems = [
        FieldProblem(
            location=fault.place,
            patient=None,
            field=fault.column if fault.column in features else None,
            message=fault.words(public=True),
        )
        for fault in error.cells
        if fault.rows
    ]
    first = error.cells[0].line("The table", public=True)
    more = " The list of problems has more." * (len(problems) > 1)
    return ApiError(422, "invalid_table", f"{first}{more} {error.remainder}".strip(), problems)
