"""Findings about a table: how it was read, and what may be wrong with it."""

from collections.abc import Iterable, Sequence

from reticent.errors import listed, quoted
from reticent.schemas.notices import Notice
from reticent.text import as_text, counted
from reticent.wording.notices import coded, noted
from reticent.wording.notices.doubts import flag

# The file and its layout.


@noted
def encoding_assumed() -> str:
    return "The text was read as Windows-1252. If accents look wrong, give another with --encoding."


@noted
def sheet_chosen(sheet: str, others: Iterable[str]) -> str:
    return f"The sheet {quoted(sheet)} was read, and not {listed(others)}. Choose with --sheet."


@noted
def row_names() -> str:
    return "Each row starts with a row name, as R writes them. It is left out."


@noted
def second_header(row: int) -> str:
    return f"Row {row} holds units or labels, and was not read as a patient."


@noted
def header_repeated(row: int) -> str:
    return f"The header stands again in row {row}. No such row was read as a patient."


@coded
def footer(row: int) -> str:
    return f"From row {row} on, the table has notes or totals, which were not read as patients."


@noted
def merged_cells(count: int) -> str:
    return f"Cells that are merged over several rows: {count:,}. Each row got the cell's value."


@noted
def percent_cells() -> str:
    return "Cells that the sheet shows as percentages were read as shown, so 55% is 55."


@coded
def id_offered(name: str) -> str:
    return (
        f"The rows are numbered, though column {quoted(name)} seems to name the patients. To use "
        "it, name it with --id."
    )


@noted
def id_recognised(name: str) -> str:
    return f"Column {quoted(name)} was read as the patients' ids."


@noted
def dates_recognised(name: str) -> str:
    return f"Column {quoted(name)} was read as the date of each assessment."


@coded
def dates_unread(name: str) -> str:
    return (
        f"Column {quoted(name)} seems to date the rows, but has gaps or unclear dates, and is left "
        "out. To see which, name it with --date."
    )


@coded
def times_are_not_dates(name: str) -> str:
    return (
        f"Column {quoted(name)} holds no dates, so every row is recorded as assessed today. Give "
        "the dates of past assessments in a column 'as_of'."
    )


@coded
def history_offered() -> str:
    return (
        "Some ids repeat, but each row was predicted alone, with an unknown history. If the rows "
        "are visits, give --history to use the earlier ones."
    )


@noted
def no_target() -> str:
    return "No outcome is named, so none was checked. Training needs its column, with --target."


# REDCap.


@noted
def bookkeeping(names: Iterable[str]) -> str:
    return f"REDCap's own columns and identifiers are no features: {listed(names)}."


@noted
def checkbox(name: str) -> str:
    return f"Column {quoted(name)} is a checkbox, so an empty cell is read as unticked."


@coded
def repeats_left_out(rows: int, instruments: Iterable[str]) -> str:
    return (
        f"Left out: {counted(rows, 'row')} of the repeating {listed(instruments)}. To give each "
        "patient one instance's values, pass --repeats first or --repeats last."
    )


@noted
def other_events(rows: int, event: str) -> str:
    return f"Left out for not being of the event {quoted(event)}: {counted(rows, 'row')}."


@coded
def several_events(name: str, events: Iterable[str]) -> str:
    return (
        f"Each of the events {listed(events)} in column {quoted(name)} is read as a visit with its "
        "own outcome. For one row per patient, give --baseline-event and --outcome-event."
    )


# Cells.


@coded
def error_cells(name: str, count: int, errors: Iterable[str]) -> str:
    return (
        f"Column {quoted(name)} has {counted(count, 'cell')} with {listed(errors)}, which are read "
        "as missing. If a formula failed, mend it and save the table again."
    )


@coded
def missing_or_category(name: str, count: int) -> str:
    return (
        f"In column {quoted(name)}, 'NA' is read as missing in {counted(count, 'row')}, but looks "
        "like one of its codes. To keep it, list it in the feature's categories in a study file."
    )


@noted
def spellings_merged(name: str, merged: dict[str, str]) -> str:
    pairs = ", ".join(f"{quoted(one)} as {quoted(other)}" for one, other in merged.items())
    return f"Column {quoted(name)} reads {pairs}. To keep them apart, list its categories."


@coded
def mixed_spellings(name: str, spellings: Iterable[str]) -> str:
    return (
        f"In column {quoted(name)}, {listed(spellings)} are separate categories, but may mean the "
        'same. Join them with the feature\'s recode in a study file, as in recode = { 1 = "Yes" }.'
    )


@coded
def missing_as_category(name: str, words: Iterable[str]) -> str:
    return (
        f"Column {quoted(name)} has {listed(words)} as a category of its own. If that means not "
        "recorded, give it with --missing."
    )


@noted
def ticks_and_gaps(name: str, value: str) -> str:
    return (
        f"Column {quoted(name)} holds {quoted(value)} or nothing, so an empty cell is read as "
        "'no'. If it means unknown, list the feature's categories in a study file."
    )


@noted
def unit_read(name: str, unit: str) -> str:
    return f"The numbers of column {quoted(name)} are in {quoted(unit)}, and were read without it."


@noted
def may_be_categories(names: Iterable[str]) -> str:
    return (
        f"These columns have only a few whole numbers, which are read as amounts: {listed(names)}. "
        "Pass any whose numbers are codes without an order as --categorical."
    )


def read_as_missing(name: str, codes: Sequence[float], count: int) -> Notice:
    message = (
        f"Column {quoted(name)} has {' or '.join(map(as_text, codes))} in "
        f"{counted(count, 'row')}, which is read as a code for missing. If it is real, pass "
        f"{flag('keep', name)}."
    )
    return Notice("looks_like_missing_code", message, name)


# Columns.


@coded
def unnamed_column(position: int) -> str:
    return f"Column {position} has no name. It is left out."


@coded
def unknown_column(names: Iterable[str]) -> str:
    return f"The model does not know these columns and ignores them: {listed(names, 50)}."


def unusable_column(code: str, name: str, why: str) -> Notice:
    return Notice(code, f"Column {quoted(name)} {why}. It is left out.", name)


def no_id_column(name: str) -> Notice:
    return Notice("no_id", f"There is no column {quoted(name)}, so each row counts as a patient.")


def rows_without_id(count: int) -> Notice:
    message = f"Rows without a patient's id: {count:,}. They are recorded without one."
    return Notice("no_id", message)


@coded
def categories_merged(name: str, spellings: Iterable[str]) -> str:
    return (
        f"In column {quoted(name)}, the spellings {listed(spellings)} are read without regard to "
        "case. If they differ in meaning, list its categories in a study file."
    )


@coded
def rare_category(name: str, rows: int, first: int) -> str:
    return (
        f"In column {quoted(name)}, a category that only one or two patients have is read as "
        f"missing, since it could identify them: {counted(rows, 'row')}, the first being row "
        f"{first}. Check the spelling, or list the feature's categories in a study file."
    )


@coded
def positive_guessed(label: str) -> str:
    return (
        f"Risks are the chance of {quoted(label)}, the rarer class. If the event is the other "
        "class, name it with --positive."
    )


@noted
def numbers_as_classes(name: str, labels: Iterable[str], ordered: bool) -> str:
    read = f"The numbers {listed(labels, 20)} of column {quoted(name)} were read as classes"
    if ordered:
        return f"{read}, in that order."
    return f"{read} without an order. If they are stages, list them with --order."


@noted
def against_the_rest(name: str, positive: str, rest: str, labels: Sequence[str]) -> str:
    among = f", among them {listed(labels, 20)}," if labels else ""
    return (
        f"Risks are the chance of {quoted(positive)}. The other labels of column {quoted(name)}"
        f"{among} count as {quoted(rest)}."
    )


@coded
def rare_labels(name: str, patients: int, rest: str) -> str:
    return (
        f"In column {quoted(name)}, labels that only one or two patients have count as "
        f"{quoted(rest)}: {counted(patients, 'patient')}. Check their spelling. The model does not "
        "remember them, since they could identify those patients."
    )


@coded
def nothing_to_merge(name: str, labels: Iterable[str]) -> str:
    return f"No row of column {quoted(name)} has {listed(labels)} to merge. Check the spelling."


@coded
def classes_swapped(theirs: str, ours: str) -> str:
    return (
        f"The table's {quoted(theirs)} is read as the model's {quoted(ours)}, although the model "
        "has a class of that name. Leave out --positive if they mean the same."
    )


@coded
def constant_column(name: str) -> str:
    return (
        f"Column {quoted(name)} has the same value throughout, so a patient with another value "
        f"gets no answer. If it does not matter, leave it out with {flag('drop', name)}."
    )


@coded
def copied_rows(copies: int) -> str:
    return (
        f"Rows that are exact copies of another patient's row: {copies:,}. Each counts as that "
        "patient, so that no copy is tested on its original."
    )


@noted
def intervals_joined(name: str, rows: int) -> str:
    return (
        f"A patient's rows are intervals of one follow-up, which begin at {quoted(name)}. "
        f"{counted(rows, 'later row')} were joined to the first, whose features are used."
    )


@coded
def no_time(name: str, rows: int, first: int) -> str:
    return (
        f"Left out for having no follow-up time in column {quoted(name)}: "
        f"{counted(rows, 'row')}, the first being row {first}."
    )
