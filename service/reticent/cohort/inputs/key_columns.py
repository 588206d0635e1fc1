"""Which column of a table names its patients, and which one dates its rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from reticent.cohort.columns.names import (
    dates_another_event,
    is_as_of,
    is_assessment_date,
    is_id,
    is_patient_id,
    is_row_number,
    mentions_date,
    words,
)
from reticent.schemas.features import ALWAYS_MISSING
from reticent.schemas.times import DateOrder
from reticent.study.schema import Study
from reticent.tables import Table
from reticent.tables.dates import are_numbers, look_like_dates
from reticent.text import as_text, fold

AS_OF = "as_of"

_SAMPLE = 50
_SERIAL = re.compile(r"[A-Za-z]+[-_/ ]?\d[\d-]*|\d{5,}")


@dataclass(frozen=True)
class Reading:
    """What a caller says of how to read a table of new patients."""

    id_column: str | None = None
    date_column: str | None = None
    date_order: DateOrder | None = None
    decimal: str | None = None
    history: bool = False
    """The rows are visits."""
    no_id: bool = False
    no_date: bool = False
    recorded: bool = False
    """The rows will be kept under their ids and dates, so a doubt about those refuses them."""


class KeyColumn(NamedTuple):
    name: str | None = None
    recognised: bool = False
    """Nobody named it for this purpose, but there is little doubt."""
    candidates: tuple[str, ...] = ()
    """Without a name: the columns that it may be."""


def find_id(
    table: Table, features: Sequence[str], ignored: Sequence[str], study: Study, reading: Reading
) -> KeyColumn:
    if reading.id_column or reading.no_id:
        return KeyColumn(reading.id_column)
    known = {fold(name) for name in (*features, *ignored)}
    usual = [name for name in (study.id, None if "id" in known else "id") if name]
    present = [(name, found) for name in usual if (found := table.find(name))]
    for name, found in present:
        if _sample(table, found):
            return KeyColumn(name)
    others = [name for name in _others(table, features) if _sample(table, name)]
    plain = [name for name in others if is_patient_id(name) or fold(name) == "id"]
    if len(plain) == 1:
        return KeyColumn(plain[0], recognised=True)
    likely = [
        name
        for name in others
        if is_id(name)
        or (fold(name) not in known and _are_serials(_sample(table, name), len(table)))
    ]
    if candidates := tuple(name for name in likely if not is_row_number(name)):
        return KeyColumn(candidates=candidates)
    return KeyColumn(present[0][0] if present else None)  # empty, but a later block may not be


def find_date(table: Table, features: Sequence[str], study: Study, reading: Reading) -> KeyColumn:
    if reading.date_column or reading.no_date:
        return KeyColumn(reading.date_column)
    endings = map(fold, study.ending_columns)
    others = _others(table, [*features, *endings])
    filled = {name: texts for name in others if (texts := _sample(table, name))}
    as_of = [name for name in others if is_as_of(name)]
    if len(used := [name for name in as_of if name in filled]) > 1:
        return KeyColumn(candidates=tuple(used))
    if used:
        return KeyColumn(used[0])
    own = table.find(study.clock.column or "") or ""
    if own in filled and study.clock.dated and (study.visits or not are_numbers(set(filled[own]))):
        return KeyColumn(own, recognised=True)
    dates = [
        name
        for name, texts in filled.items()
        if name != own
        and not dates_another_event(name)
        and (mentions_date(name) or look_like_dates(texts))
    ]
    plain = [name for name in dates if is_assessment_date(name)]
    if len(dates) == 1 and words(dates[0]) == "date":
        plain = dates
    if len(plain) == 1:
        return KeyColumn(plain[0], recognised=True)
    if dates:
        return KeyColumn(candidates=tuple(dates))
    return KeyColumn(next(iter(as_of), None))  # empty so far, but a later block may not be


def _others(table: Table, taken: Sequence[str]) -> list[str]:
    folded = set(map(fold, taken))
    return [name for name in table.columns if fold(name) not in folded]


def _sample(table: Table, name: str) -> list[str]:
    """Some of a column's values, each once."""
    texts = map(as_text, table.columns[name].distinct()[0])
    return list(islice((text for text in texts if fold(text) not in ALWAYS_MISSING), _SAMPLE))


def _are_serials(texts: Sequence[str], rows: int) -> bool:
    """Such as P-0041 or 2204117, whatever the language of the header."""
    distinct = 2 * len(texts) > min(rows, _SAMPLE)
    return distinct and all(map(_SERIAL.fullmatch, texts)) and not look_like_dates(texts)
