"""Joining two histories of a prediction's outcome, which may have gone on apart.

Each side numbers its own revisions, so the same number need not be the same report.
"""

from collections.abc import Sequence

from sqlalchemy import Connection, Date, Text, bindparam, delete, insert, update

from reticent.records.audit.cases import Revision, Revisions, read_revisions
from reticent.records.audit.precedence import Stated, upheld
from reticent.records.db.tables import outcomes, predictions

_Entry = tuple[Stated, bool]
"""A revision without its number."""


def merge_histories(connection: Connection, theirs: Revisions) -> int:
    """Store the joined histories of predictions that are here, and return how many changed."""
    ours, joined = read_revisions(connection, list(theirs)), {}
    for name, revisions in theirs.items():
        before = _entries(ours[name])
        if (after := _join(before, _entries(revisions))) != before:
            joined[name] = after
    if not joined:
        return 0
    connection.execute(delete(outcomes).where(outcomes.c.prediction_id.in_(list(joined))))
    fields = [field for field in Stated._fields if field in outcomes.c]
    rows = [
        {field: getattr(stated, field) for field in fields}
        | {"prediction_id": name, "revision": number, "by_patient": by_patient}
        for name, entries in joined.items()
        for number, (stated, by_patient) in enumerate(entries, 1)
    ]
    connection.execute(insert(outcomes), rows)
    this = update(predictions).where(predictions.c.id == bindparam("key", type_=Text))
    new, day = bindparam("new", type_=Text), bindparam("day", type_=Date)
    last = {name: entries[-1][0] for name, entries in joined.items()}
    connection.execute(
        this.values(outcome=new, outcome_date=day),
        [{"key": name, "new": stated.outcome, "day": stated.date} for name, stated in last.items()],
    )
    return len(joined)


def _entries(revisions: Sequence[Revision]) -> list[_Entry]:
    return [(revision.stated, revision.by_patient) for revision in revisions]


def _join(ours: list[_Entry], theirs: list[_Entry]) -> list[_Entry]:
    """Every report is kept. Of those that named the prediction, the one that holds comes last."""
    if whole := _whole(ours, theirs):
        return whole
    entries = sorted({*ours, *theirs}, key=lambda entry: (entry[0].time, repr(entry)))
    entries = [
        entry
        for entry, (following, _) in zip(entries, [*entries[1:], entries[-1]], strict=True)
        if following is entry[0] or not following.extends(entry[0])
    ]
    if direct := _direct(entries):
        whole = _whole(_direct(ours), _direct(theirs))
        holds = whole[-1] if whole else (upheld([stated for stated, _ in direct])[-1], False)
        place = entries.index(direct[-1])
        entries.remove(holds)
        entries.insert(place, holds)
    return entries


def _whole(ours: list[_Entry], theirs: list[_Entry]) -> list[_Entry]:
    """Return the side that has all of the other's, if one does. Its order needs no clock."""
    if set(ours).issuperset(theirs):
        return ours
    return theirs if set(theirs).issuperset(ours) else []


def _direct(entries: Sequence[_Entry]) -> list[_Entry]:
    return [(stated, by_patient) for stated, by_patient in entries if not by_patient]
