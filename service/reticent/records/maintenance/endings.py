"""Merging what is begun and later ended: a key is revoked, and a withdrawal is undone.

To revoke a name ends every key that has it, and to reinstate a prediction ends all its withdrawals.
So an ending also reaches an earlier key or withdrawal that its own side had not heard of.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from sqlalchemy import Connection, Table, select, update

from reticent.records.db.inserts import insert_missing
from reticent.records.db.tables import api_keys, withdrawals

_Row = Mapping[Any, Any]


class Ending(NamedTuple):
    """A table, and the names of its columns."""

    table: Table
    key: str
    group: str
    began: str
    ended: tuple[str, ...]
    """The time comes first."""


REVOCATION = Ending(api_keys, "digest", "name", "created", ("revoked",))
REINSTATEMENT = Ending(withdrawals, "id", "prediction_id", "time", ("undone", "undone_by"))


def merge_endings(connection: Connection, kind: Ending, theirs: Iterable[_Row]) -> int:
    """Add their rows, give each row its first ending, and return how many changes that made."""
    columns = kind.table.c
    ours = _grouped(kind, connection.execute(select(kind.table)).mappings())
    others = _grouped(kind, theirs)
    rows = [dict(row) for group in others.values() for row in group.values()]
    count = len(insert_missing(connection, kind.table, rows))
    for name, other in others.items():
        own = ours[name]
        for key, row in (other | own).items():
            endings = _endings(kind, key, own, other) + _endings(kind, key, other, own)
            if endings and min(endings) != tuple(row[column] for column in kind.ended):
                this = update(kind.table).where(columns[kind.key] == key)
                connection.execute(this.values(dict(zip(kind.ended, min(endings), strict=True))))
                count += 1
    return count


def _endings(
    kind: Ending, key: str, side: Mapping[str, _Row], other: Mapping[str, _Row]
) -> list[tuple[Any, ...]]:
    """Return those of one side that reach a row. One that both sides know of came before it."""
    time = kind.ended[0]
    if key in side:
        rows = [side[key]] if side[key][time] else []
    else:
        known = {row[time] for row in other.values()}
        news = [row for row in side.values() if row[time] and row[time] not in known]
        rows = [row for row in news if row[time] > other[key][kind.began]]
    return [tuple(row[column] for column in kind.ended) for row in rows]


def _grouped(kind: Ending, rows: Iterable[_Row]) -> dict[str, dict[str, _Row]]:
    groups: dict[str, dict[str, _Row]] = defaultdict(dict)
    for row in rows:
        groups[row[kind.group]][row[kind.key]] = row
    return groups
