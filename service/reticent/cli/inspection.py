"""``reticent inspect``."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from reticent.cli import options, rarely_collecting
from reticent.cli.console import print_table, say, sentence
from reticent.cohort.inspection import examine
from reticent.errors import ReticentError
from reticent.schemas.inspection import ColumnSummary, Inspection
from reticent.study.files import is_study_file, open_study, study_text
from reticent.text import counted, visible

_MOST_CATEGORIES, _WIDEST = 8, 60


@options.study_flags(options.keys_of(*options.COHORT, without=["subgroups"]))
@rarely_collecting()
def inspect(
    source: options.Source,
    as_json: options.Json = False,
    write_study: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a new study file to edit.")
    ] = None,
    **settings: Any,
) -> None:
    """Show what training would make of a table. The status is 1 if training would refuse it."""
    study = open_study(source, settings)
    if write_study and not is_study_file(write_study):
        raise ReticentError("A study file's name must end in .toml.")
    if write_study and write_study.exists():
        raise ReticentError(f"{write_study} exists, and would be lost. Choose another name.")
    found, columns = examine(study)
    if as_json:
        print(json.dumps(asdict(found), indent=2))
    else:
        _print_inspection(found)
    if write_study and found.columns:
        write_study.parent.mkdir(parents=True, exist_ok=True)
        write_study.write_text(study_text(study, found, columns, write_study.parent), "utf-8")
        say(f"Wrote {write_study}")
    if found.errors:
        raise typer.Exit(1)


def print_columns(columns: Iterable[ColumnSummary], *, roles: bool) -> None:
    rows = [["Column", "Role", "Type", "Gaps", "Values"]]
    rows += [[_cut(c.name), c.role, c.type, f"{c.missing:,}", _cut(_values(c))] for c in columns]
    print_table([row if roles else [row[0], *row[2:]] for row in rows], left=5)


def _print_inspection(found: Inspection) -> None:
    if found.columns:
        print(f"{counted(found.rows, 'row')} and {counted(len(found.columns), 'column')}.\n")
        print_columns(found.columns, roles=True)
        print()
    print("\n".join(map(sentence, found.findings)) or "No findings.")


def _values(column: ColumnSummary) -> str:
    if column.min is not None:
        return f"{column.min:.7g} to {column.max:.7g} {column.unit or ''}".strip()
    names = ", ".join(column.categories)
    count = len(column.categories)
    return f"{count} categories: {names}" if count > _MOST_CATEGORIES else names


def _cut(text: str) -> str:
    return visible(text if len(text) <= _WIDEST else text[: _WIDEST - 3] + "...")
