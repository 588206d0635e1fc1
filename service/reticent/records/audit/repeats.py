"""Finding the records that a caller's request only repeats."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, select

from reticent.records.audit.entries import Entry
from reticent.records.db.ids import digest_of, first_id_at
from reticent.records.db.store import Store
from reticent.records.db.tables import is_withdrawn, predictions

_P = predictions.c
_SHARED = (
    "caller",
    "version",
    "horizon",
    "threshold",
    "negative_threshold",
    "classes",
    "context",
)
"""These and the model are the same in all the entries of a request."""
_OWN = ("patient", "example", "features", "history", "predicted_class")
_PATIENTS_AT_ONCE = 500


def find_repeats(
    store: Store, entries: Sequence[Entry], recently: datetime, since: datetime | None
) -> list[str | None]:
    """Return, for each entry, the id of a record of the same assessment with the same answer.

    An id and a date tell one assessment from all others, so such a record may be as old as
    ``since``. Any other must have been made ``recently``. Two patients may have the same values,
    so entries without an id are repeats only if all of them are, or were until a withdrawal.
    """
    known: dict[tuple[Any, ...], list[str]] = {}
    withdrawn: set[tuple[Any, ...]] = set()
    own = (_P[name] for name in _OWN)
    columns = select(_P.id, _P.time, _P.as_of, is_withdrawn.label("withdrawn"), *own)
    alike = columns.where(*(_P[name] == getattr(entries[0], name) for name in _SHARED))
    with store.reading() as connection:
        for about in _subjects(entries, recently, since):
            for row in connection.execute(alike.where(about).order_by(_P.id)):
                as_of = None if row.as_of == row.time else row.as_of
                if not as_of and row.time < recently:
                    continue
                if row.withdrawn:
                    withdrawn.add((as_of, *row[4:]))
                else:
                    known.setdefault((as_of, *row[4:]), []).append(row.id)
    # Backwards, so that equal entries get the latest records, in their order.
    stacks = [known.get(_assessment(entry)) for entry in reversed(entries)]
    found = [stack.pop() if stack else None for stack in stacks][::-1]
    pairs = list(zip(entries, found, strict=True))
    if all(made or _assessment(e) in withdrawn for e, made in pairs if e.patient is None):
        return found
    return [None if entry.patient is None else made for entry, made in pairs]


def digest_of_entries(entries: Sequence[Entry], salt: str) -> str:
    """The same whenever these entries are made again."""
    shared = [getattr(entries[0], name) for name in ("model", *_SHARED)]
    return digest_of(salt, repr(shared), *(repr(_assessment(entry)) for entry in entries))


def _assessment(entry: Entry) -> tuple[Any, ...]:
    as_of = None if entry.as_of == entry.time else datetime.fromisoformat(entry.as_of)
    return as_of, *(getattr(entry, name) for name in _OWN)


def _subjects(
    entries: Sequence[Entry], recently: datetime, since: datetime | None
) -> Iterator[ColumnElement[bool]]:
    model, patients = entries[0].model, {entry.patient for entry in entries}
    if None in patients:
        yield (_P.model == model) & _P.patient.is_(None) & (_P.id >= first_id_at(recently))
    named = sorted(filter(None, patients))
    # As an expression, the model cannot tempt SQLite away from the index of patients.
    its_own = _P.model + "" == model
    for start in range(0, len(named), _PATIENTS_AT_ONCE):
        among = its_own & _P.patient.in_(named[start : start + _PATIENTS_AT_ONCE])
        yield among if since is None else among & (_P.time >= since)
