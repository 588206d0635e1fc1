"""REDCap's data dictionary, as a source of types, ranges and labels."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from reticent.errors import row_error
from reticent.schemas.features import Feature
from reticent.tables import Table, read_table
from reticent.tables.grid import labels_clash
from reticent.tables.numbers import readings
from reticent.text import fold, tidy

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
