"""Findings about a table: how it was read, and what may be wrong with it."""

from collections.abc import Iterable, Sequence

from reticent.errors import listed, quoted
from reticent.messages.coding import coded, noted
from reticent.schemas.notices import Notice
from reticent.text import as_text, counted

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
        "it, give it as the id column (--id)."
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


@coded
def ticks_and_gaps(name: str, value: str) -> str:
    return (
        f"Column {quoted(name)} holds {quoted(value)} or nothing, and an empty cell is read as "
        'unknown. If it means no, give the feature recode = { "" = "no" } in a study file.'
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


@coded
def looks_like_missing_code(name: str, codes: Sequence[float], count: int, *, shared: bool) -> str:
    """If the codes are ``shared``, other columns have them too, and the flag would erase those."""
    texts = list(map(as_text, codes))
    flags = " ".join(f"--missing {text}" for text in texts)
    own = f"give the feature missing = [{', '.join(texts)}] in a study file"
    remedy = (
        f"{own}, since --missing holds for every column" if shared else f"pass {flags}, or {own}"
    )
    return (
        f"Column {quoted(name)} has {' or '.join(texts)} in {counted(count, 'row')}, apart from "
        f"its other values. If that is a code for missing, {remedy}."
    )


def labelled_missing(name: str, labels: dict[str, str]) -> Notice:
    message = (
        f"Column {quoted(name)} has {' or '.join(labels)} among its numbers, which the file labels "
        f"{listed(labels.values())}. If that means not recorded, give the feature missing = "
        f"[{', '.join(labels)}] in a study file."
    )
    return Notice("looks_like_missing_code", message, name)


@coded
def zeros_for_missing(name: str, count: int, least: float) -> str:
    return (
        f"Column {quoted(name)} has 0 in {counted(count, 'row')}, and otherwise nothing under "
        f"{least:g}. If 0 means missing, give the feature missing = [0] in a study file."
    )


@coded
def second_unit(name: str, count: int, factor: float) -> str:
    return (
        f"In column {quoted(name)}, a factor of about {factor:.3g} sets "
        f"{counted(count, 'value')} apart from the rest. If that is another unit, convert it. The "
        "feature's min and max in a study file then refuse any others."
    )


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
def rare_category(name: str, rare: Iterable[str]) -> str:
    return f"In column {quoted(name)}, only one row has {listed(rare)}. Check the spelling."


@coded
def positive_guessed(label: str) -> str:
    return (
        f"Risks are the chance of {quoted(label)}, the rarer class. If the event is the other "
        "class, name it with --positive."
    )


@coded
def classes_swapped(theirs: str, ours: str) -> str:
    return (
        f"The table's {quoted(theirs)} is read as the model's {quoted(ours)}, although the model "
        "has a class of that name. Leave out --positive if they mean the same."
    )


@coded
def constant_column(name: str) -> str:
    return f"Column {quoted(name)} has the same value throughout, so it teaches nothing."


@coded
def looks_like_id(name: str) -> str:
    return (
        f"Column {quoted(name)} looks like an id, but is used as a feature. Pass it as --id, so "
        "that a patient's rows stay together, or leave it out with --drop."
    )


@coded
def looks_like_leak(name: str, how: str) -> str:
    return (
        f"Column {quoted(name)} looks like a leak of the outcome: {how}. If it is not known at "
        "the time of prediction, leave it out with --drop."
    )


@coded
def copied_rows(copies: int) -> str:
    return (
        f"{copies} rows are exact copies of another patient's row. If they are the same patient, "
        "validation will look better than it is: remove them, or name the patient with --id."
    )
