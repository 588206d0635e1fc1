"""REDCap's exports, raw or labelled: their own columns, their events and their repeats.

REDCap writes a row for each event of a record, and one more for each instance of a repeating
instrument. Its first column names the record.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from reticent.errors import Fault, TableError, listed, quoted
from reticent.study.schema import Study
from reticent.tables import Cell, Table
from reticent.text import fold
from reticent.wording.notices import table_notices

_EVENT = ("redcap_event_name", "Event Name")
_INSTRUMENT = ("redcap_repeat_instrument", "Repeat Instrument")
_INSTANCE = ("redcap_repeat_instance", "Repeat Instance")
_OWN = re.compile(
    r"redcap_\w+|complete\?(?:\.\d+)?|repeat (?:instrument|instance)|data access group"
    r"|survey (?:identifier|timestamp)(?:\.\d+)?"
)
_STATUS_WORDS = {"", "incomplete", "unverified", "complete"}
_CHECKBOX = re.compile(r"\w+___\w+|.+\(choice=.*\)", re.DOTALL)
_ARM = re.compile(r"_arm_\d+(?:_.*)?$")


def is_checkbox(name: str) -> bool:
    return bool(_CHECKBOX.fullmatch(name))


def bookkeeping_columns(table: Table) -> list[str]:
    names = {fold(name): name for name in table.columns}
    own = {key for key in names if _OWN.fullmatch(key)}
    sure = bool(own) or "record_id" in names or any(map(is_checkbox, names))
    for key, name in names.items():
        if key.endswith("_complete"):
            uses = Counter(map(fold, table.texts(name)))
            # A form's status is 0, 1 or 2. Whether a resection was complete is 0 or 1.
            coded = uses.keys() <= {"", "0", "1", "2"} and uses["2"] > (
                0 if sure else len(table) / 2
            )
            if coded or (sure and uses.keys() <= _STATUS_WORDS):
                own |= {key, key.removesuffix("complete") + "timestamp"}
    if own:
        own |= {"record_id", "record id", "event name"}
    return [name for key, name in names.items() if key in own]


def has_several_rows(table: Table, study: Study) -> bool:
    """Whether ``one_row_each`` may join rows, and so needs the whole table."""
    return bool(_find(table, _INSTRUMENT) or (study.baseline_event and _find(table, _EVENT)))


def one_row_each(
    table: Table, study: Study, needed: Collection[str], *, outcome: bool = True
) -> Table:
    """Join each record's rows. A repeating instrument with a ``needed`` column keeps its own."""
    if instrument := _find(table, _INSTRUMENT):
        table = _without_repeats(table, study, instrument, list(filter(table.find, needed)))
    event = _find(table, _EVENT)
    if event and study.baseline_event:
        return _at_baseline(table, study, event, outcome)
    if (
        event
        and outcome
        and study.target
        and not any(fold(n) == fold(event) for n in study.include)
    ):
        return _with_every_event(table, study.target, event)
    return table


def _without_repeats(table: Table, study: Study, instrument: str, needed: Sequence[str]) -> Table:
    forms = table.texts(instrument)
    if not any(forms):
        return table
    event = _find(table, _EVENT)
    keys = list(zip(_records(table, study), table.texts(event) if event else forms, strict=True))
    keys = keys if event else [(record, "") for record, _ in keys]
    main = {key: row for row, key in enumerate(keys) if not forms[row]}
    repeats = [row for row in _by_instance(table, study) if forms[row]]
    if study.repeats:
        chosen = {(keys[row], forms[row]): row for row in reversed(repeats)}
        groups = {key: [row] for key, row in main.items()}
        for (key, _), row in chosen.items():
            groups.setdefault(key, []).append(row)
        return _joined(table, sorted(groups.values()), blank=instrument)
    only_repeated = [n for n in needed if all(table.cells(n)[row] == "" for row in main.values())]
    own = {forms[row] for name in only_repeated for row in repeats if table.cells(name)[row] != ""}
    kept = [[row, main.get(keys[row], row)] for row in sorted(repeats) if forms[row] in own]
    rows = kept or [[row] for row, form in enumerate(forms) if not form]
    left = Counter(form for form in forms if form and form not in own)
    notices = [table_notices.repeats_left_out(left.total(), left)] if left else []
    return _joined(table, rows, blank=instrument).noting(*notices)


def _at_baseline(table: Table, study: Study, event: str, outcome: bool) -> Table:
    """The features are those of the baseline event, so that nothing later can reach them."""
    assert study.baseline_event is not None
    baseline = _rows_of(table, study, event, study.baseline_event)
    found = table.take(list(baseline.values()))
    if outcome and study.outcome_event:
        later = _rows_of(table, study, event, study.outcome_event)
        columns = dict(found.columns)
        for name in filter(None, map(table.find, filter(None, [study.target, study.follow_up]))):
            cells = table.cells(name)
            columns[name] = [cells[later[key]] if key in later else "" for key in baseline]
        found = replace(found, columns=columns)
    elif outcome and study.target and not any(found.texts(study.target)):
        message = "is empty at the baseline event. Name the outcome's event with --outcome-event"
        raise TableError(Fault(table.source, message, column=study.target, code="several_events"))
    others = len(table) - len(found)
    return (
        found.noting(table_notices.other_events(others, study.baseline_event)) if others else found
    )


def _rows_of(table: Table, study: Study, event: str, wanted: str) -> dict[str, int]:
    """Each record's row of an event. A name without its arm stands for that event in every arm."""
    events, records = table.texts(event), _records(table, study)
    names = {e for e in set(events) if _raw(wanted) in (_raw(e), _ARM.sub("", _raw(e)))}
    if not names:
        start = f"has no event {quoted(wanted)}"
        message = f"{start}, only {listed(dict.fromkeys(events))}"
        raise TableError(Fault(table.source, message, public=start, code="no_such_event"))
    rows: dict[str, int] = {}
    for row in _by_instance(table, study):
        if events[row] in names and rows.setdefault(records[row], row) != row and not study.repeats:
            message = f"this record has the event {quoted(wanted)} more than once"
            place = [table.row_numbers[row]]
            advised = f"{message}. Choose an instance with --repeats first or --repeats last"
            raise TableError(Fault(table.source, advised, place, None, message, "repeated_event"))
    return dict(sorted(rows.items(), key=lambda item: item[1]))


def _with_every_event(table: Table, target: str, event: str) -> Table:
    """Without a baseline event, the table is sound only if each event has an outcome of its own."""
    events = table.texts(event)
    rows = Counter(events)
    known = Counter(e for e, cell in zip(events, table.cells(target), strict=True) if cell != "")
    if len(rows) < 2:
        return table
    if all(2 * known[name] >= count for name, count in rows.items()):
        return table.noting(table_notices.several_events(event, rows))
    message = (
        f"has a row for each of the REDCap events {listed(rows)}, and the outcome is only in "
        f"{listed(known) or 'none'}. Name the event of the features with --baseline-event, and "
        "that of the outcome with --outcome-event (baseline_event and outcome_event in a study)"
    )
    raise TableError(Fault(table.source, message, column=event, code="several_events"))


def _joined(table: Table, groups: Sequence[Sequence[int]], blank: str) -> Table:
    """One row for each group of rows, with each column's first filled cell."""
    columns: dict[str, Sequence[Cell]] = {
        name: [next((cells[row] for row in rows if cells[row] != ""), "") for rows in groups]
        for name, cells in table.columns.items()
    }
    columns[blank] = [""] * len(groups)
    return replace(table, columns=columns, row_numbers=[table.row_numbers[g[0]] for g in groups])


def _by_instance(table: Table, study: Study) -> list[int]:
    """The rows, with the instance that the study prefers first."""
    name = _find(table, _INSTANCE)
    numbers = table.texts(name) if name else [""] * len(table)
    rows = sorted(range(len(table)), key=lambda row: (len(numbers[row]), numbers[row]))
    return rows[::-1] if study.repeats == "last" else rows


def _records(table: Table, study: Study) -> list[str]:
    return table.texts(table.find(study.id or "") or next(iter(table.columns)))


def _find(table: Table, names: Iterable[str]) -> str | None:
    return next(filter(None, map(table.find, names)), None)


def _raw(event: str) -> str:
    """Spell "Year 4 (Arm 1: Drug)" as a raw export would begin it."""
    return re.sub(r"\W+", "_", fold(event)).strip("_")
