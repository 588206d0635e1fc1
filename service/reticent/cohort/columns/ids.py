"""Columns that name patients."""

import re
from collections import Counter
from collections.abc import Iterable

from reticent.cohort.columns.names import is_id
from reticent.errors import Fault, TableError
from reticent.tables import Table

_ROUNDED = re.compile(r"^(?:\d(?:[.,]\d+)?[eE]\+(?:1[1-9]|[2-9]\d)|\d{15}0+)$", re.MULTILINE)


def likely_id(names: Iterable[str]) -> str | None:
    return next(filter(is_id, names), None)


def read_ids(table: Table, name: str) -> list[str]:
    """A spreadsheet rounds long numbers, which makes one patient of many. That is refused."""
    ids = table.texts(name)
    rounded = Counter(_ROUNDED.findall("\n".join(ids)))
    # One id of sixteen digits may end in 0 by chance, but not all of them.
    sure = any(not text.isdigit() for text in rounded) or rounded.total() == len(ids)
    if sure and (
        rows := [n for n, t in zip(table.row_numbers, ids, strict=True) if rounded[t] > 1]
    ):
        message = (
            "a spreadsheet has rounded the ids, so that different patients now share one. Export "
            "the table again with this column as text"
        )
        raise TableError(Fault(table.source, message, rows[:1], name, code="rounded_ids"))
    return ids
