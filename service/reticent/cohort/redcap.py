"""REDCap's exports, raw or labelled: their bookkeeping, events, repeats and data dictionary.

REDCap writes a row for each event of a record, and one more for each instance of a repeating
instrument. Its first column names the record. The dictionary gives types, ranges and labels.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import ValidationError

from reticent.errors import Fault, TableError, listed, quoted, row_error
from reticent.schemas.features import Feature
from reticent.study.schema import Study
from reticent.tables import Table, read_table
from reticent.tables.grid import labels_clash
from reticent.tables.numbers import readings
from reticent.text import fold, tidy
from reticent.wording.notices import table_notices

_EVENT = ("redcap_event_name", "Event Name")
_INSTRUMENT = ("redcap_repeat_instrument", "Repeat Instrument")
_INSTANCE = ("redcap_repeat_instance", "Repeat Instance")
_BOOKKEEPING = re.compile(
    r"redcap_\w+|complete\?(?:\.\d+)?|repeat (?:instrument|instance)|data access group"
    r"|survey (?:identifier|timestamp)(?:\.\d+)?"
)
_STATUS_WORDS = {"", "incomplete", "unverified", "complete"}
_CHECKBOX = re.compile(r"\w+___\w+|.+\(choice=.*\)", re.DOTALL)
_ARM = re.compile(r"_arm_\d+(?:_.*)?$")

# Each heading as the web interface writes it, and as the API does.
_HEADINGS = (
    ("Variable / Field Name", "field_name"),
    ("Field Type", "field_type"),
    ("Field Label", "field_label"),
    ("Choices, Calculations, OR Slider Labels", "select_choices_or_calculations"),
    ("Text Validation Type OR Show Slider Number", "text_validation_type_or_show_slider_number"),
    ("Text Validation Min", "text_validation_min"),
    ("Text Validation Max", "text_validation_max"),
    ("Identifier?", "identifier"),
)
_FIXED_CHOICES = {"yesno": "0, No | 1, Yes", "truefalse": "0, False | 1, True"}
_TAG = re.compile(r"</?[a-zA-Z][^<>]*>")


def is_checkbox(name: str) -> bool:
    return bool(_CHECKBOX.fullmatch(name))


def bookkeeping_columns(table: Table) -> list[str]:
    names = {fold(name): name for name in table.columns}
    found = {key for key in names if _BOOKKEEPING.fullmatch(key)}
    sure = bool(found) or "record_id" in names or any(map(is_checkbox, names))
    for key, name in names.items():
        if key.endswith("_complete"):
            uses = Counter(map(fold, table.texts(name)))
            # A form's status is 0, 1 or 2. Whether a resection was complete is 0 or 1.
            least = 0 if sure else len(table) / 2
            coded = uses.keys() <= {"", "0", "1", "2"} and uses["2"] > least
            if coded or (sure and uses.keys() <= _STATUS_WORDS):
                found |= {key, key.removesuffix("complete") + "timestamp"}
    if found:
        found |= {"record_id", "record id", "event name"}
    return [name for key, name in names.items() if key in found]


def has_several_rows(names: Iterable[str], study: Study) -> bool:
    """Whether ``one_row_each`` may join rows, and so needs the whole table."""
    signs = (*_INSTRUMENT, *_EVENT) if study.baseline_event else _INSTRUMENT
    return not set(map(fold, signs)).isdisjoint(map(fold, names))


def one_row_each(
    table: Table, study: Study, needed: Collection[str], *, outcome: bool = True
) -> Table:
    """Join each record's rows. A repeating instrument with a ``needed`` column keeps its own."""
    if instrument := _find(table, _INSTRUMENT):
        table = _without_repeats(table, study, instrument, list(filter(table.find, needed)))
    event = _find(table, _EVENT)
    if event and study.baseline_event:
        return _at_baseline(table, study, event, outcome)
    if event and outcome and study.target and fold(event) not in map(fold, study.include):
        return _with_every_event(table, study.target, event)
    return table


def _without_repeats(table: Table, study: Study, instrument: str, needed: Sequence[str]) -> Table:
    forms = table.texts(instrument)
    if not any(forms):
        return table
    event = _find(table, _EVENT)
    events = table.texts(event) if event else [""] * len(table)
    keys = list(zip(_records(table, study), events, strict=True))
    main = {key: row for row, key in enumerate(keys) if not forms[row]}
    repeats = [row for row in _by_instance(table, study) if forms[row]]
    if study.repeats:
        chosen = {(keys[row], forms[row]): row for row in reversed(repeats)}
        groups = {key: [row] for key, row in main.items()}
        for (key, _), row in chosen.items():
            groups.setdefault(key, []).append(row)
        return _joined(table, sorted(groups.values()), blank=instrument)
    filled = (table.cells(name).is_filled for name in needed)
    only_repeated = [rows for rows in filled if not rows[list(main.values())].any()]
    wanted = {forms[row] for rows in only_repeated for row in repeats if rows[row]}
    kept = [[row, main.get(keys[row], row)] for row in sorted(repeats) if forms[row] in wanted]
    rows = kept or [[row] for row, form in enumerate(forms) if not form]
    left = Counter(form for form in forms if form and form not in wanted)
    notices = [table_notices.repeats_left_out(left.total(), left)] if left else []
    return _joined(table, rows, blank=instrument).noting(*notices)


def _at_baseline(table: Table, study: Study, event: str, outcome: bool) -> Table:
    """The features are those of the baseline event, so that nothing later can reach them."""
    assert study.baseline_event is not None
    baseline = _rows_of(table, study, event, study.baseline_event)
    found = table.take(list(baseline.values()))
    if outcome and study.outcome_event:
        later = _rows_of(table, study, event, study.outcome_event)
        for name in filter(None, map(table.find, filter(None, [study.target, study.follow_up]))):
            cells = list(table.cells(name))
            outcomes = [cells[later[key]] if key in later else "" for key in baseline]
            found = found.with_columns({name: outcomes})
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
    known = Counter(compress(events, table.cells(target).is_filled))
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
    rows = np.array([row for group in groups for row in group], np.intp)
    sizes = np.array(list(map(len, groups)), np.intp)
    starts, columns = sizes.cumsum() - sizes, {}
    for name, cells in table.columns.items():
        filled = np.append(np.flatnonzero(cells.is_filled[rows]), len(rows))
        firsts = filled[filled.searchsorted(starts)]
        columns[name] = cells.take(rows[np.where(firsts < starts + sizes, firsts, starts)])
    joined = replace(table, columns=columns, row_numbers=[table.row_numbers[g[0]] for g in groups])
    return joined.with_columns({blank: [""] * len(groups)})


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


class _Field(NamedTuple):
    name: str
    kind: str
    label: str
    choices: str
    validation: str
    low: str
    high: str
    identifier: str


def with_dictionary(table: Table, path: Path, encoding: str | None) -> tuple[Table, list[str]]:
    """Return the table with its columns declared, and the columns that identify a patient."""
    source = read_table(path, _HEADINGS[0], encoding=encoding)
    source.require(source.find(api) or web for web, api in _HEADINGS[:2])
    found = [source.find(web) or source.find(api) for web, api in _HEADINGS]
    columns = [source.texts(name) if name else [""] * len(source) for name in found]
    fields = [_Field(*cells) for cells in zip(*columns, strict=True)]
    fields = [f._replace(kind=fold(f.kind), label=tidy(_TAG.sub("", f.label))) for f in fields]
    labels = Counter(fold(field.label) for field in fields)
    declared, private = dict(table.declared), []
    for row, field in zip(source.row_numbers, fields, strict=True):
        by_label = table.find(field.label) if labels[fold(field.label)] == 1 else None
        if field.kind == "checkbox":
            for code, choice in _choices(field).items():
                if name := table.find(f"{field.name}___{code.replace('-', '_')}"):
                    declared[name] = Feature(description=f"{field.label}: {choice}")
        elif name := table.find(field.name) or by_label:
            try:
                declared[name] = _feature(field, table, name)
            except ValidationError:
                raise row_error(source.source, row, "its range or choices cannot be used") from None
            if fold(field.identifier) == "y" or field.kind in ("notes", "file"):
                private.append(name)
    return replace(table, declared=declared), private


def _feature(field: _Field, table: Table, name: str) -> Feature:
    label = field.label or None
    if field.kind in ("radio", "dropdown", *_FIXED_CHOICES):
        recode = _choices(field)
        categories = tuple(dict.fromkeys(recode.values()))
        if labels_clash(recode):  # a cell can then be read only as this export writes it
            by_label = fold(name) == fold(field.label)
            labelled = set(table.texts(name)) & (set(categories) - set(recode))
            raw = fold(name) == fold(field.name) and not (by_label and labelled)
            return Feature(description=label, categories=tuple(recode) if raw else categories)
        return Feature(description=label, categories=categories, recode=recode)
    if field.kind == "slider" or field.validation.startswith(("integer", "number", "int", "float")):
        low, high = (next(iter(readings(end).values()), None) for end in (field.low, field.high))
        return Feature(description=label, type="numeric", min=low, max=high)
    return Feature(description=label)


def _choices(field: _Field) -> dict[str, str]:
    pairs = (c.partition(",") for c in _FIXED_CHOICES.get(field.kind, field.choices).split("|"))
    return {tidy(code): tidy(_TAG.sub("", label) or code) for code, _, label in pairs if tidy(code)}
