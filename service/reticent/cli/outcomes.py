"""The commands of ``reticent records`` that hand out a sheet of outcomes, and take it back."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from reticent.cli import options
from reticent.cli.console import print_table, say, warn
from reticent.cli.options import Models, Records
from reticent.cli.records import open_store, operator, records
from reticent.errors import ReticentError
from reticent.output import replacing
from reticent.persistence.storage import load_model
from reticent.schemas.outcome_changes import OutcomeChange, OutcomePreview
from reticent.schemas.records import ImportedOutcomes, OutcomeReport, OutcomeTableOptions
from reticent.tables import read_table
from reticent.text import counted, visible

_EFFECTS = {"corrected": "replaces", "superseded": "left out", "recorded": "new"}


@records.command()
def outcome_sheet(
    out: Annotated[Path, typer.Argument(metavar="FILE", help="Such as due.xlsx.")],
    model: Annotated[str, typer.Option(metavar="NAME")],
    models: Models = Path("models"),
    records: Records = None,
) -> None:
    """Write the outcomes that are due as a workbook to fill in."""
    from reticent.serving.uploads.outcome_sheet import outcome_sheet

    if out.suffix.lower() != ".xlsx":
        raise ReticentError("The sheet is a workbook, so its name must end in .xlsx.")
    if out.exists():
        raise ReticentError(f"{out} exists, and may have been filled in. Choose another name.")
    metadata = load_model(models / model).model.metadata
    with open_store(records) as store, replacing(out) as file:
        file.buffer.write(outcome_sheet(store, model, metadata, operator()))


@records.command()
def import_outcomes(
    table: Annotated[Path, typer.Argument(metavar="DATA", help="Such as the sheet, filled in.")],
    id_column: Annotated[
        str, typer.Option("--id", metavar="COL", help="The column of prediction ids.")
    ] = "prediction_id",
    patient: Annotated[
        str | None,
        typer.Option(
            metavar="COL",
            help="Report by this column of patients' ids. [default: patient, where a row has no "
            "prediction id]",
        ),
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="For rows by patient, unless a column model names it."),
    ] = None,
    target: Annotated[str, typer.Option(metavar="COL", help="The outcome's column.")] = "outcome",
    date: Annotated[
        str | None, typer.Option(metavar="COL", help="The outcomes' dates. [default: outcome_date]")
    ] = None,
    date_format: options.DateFormat = None,
    correction: Annotated[
        bool,
        typer.Option("--correction", help="Also replace reports that tell more, or came later."),
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only show what would change.")
    ] = False,
    confirm: Annotated[
        str | None,
        typer.Option(metavar="CODE", help="Make just the changes that a dry run showed, or none."),
    ] = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    models: Models = Path("models"),
    records: Records = None,
) -> None:
    """Attach the outcomes in a table, by patient or by prediction. Repeats are harmless.

    At a terminal, it first shows what would change, and asks before it replaces an outcome.
    """
    from reticent.records.audit import outcome_tables
    from reticent.records.audit.meanings import meanings_in

    named = {"id": id_column, "target": target, "date": date, "date_format": date_format}
    named |= {"patient_column": patient, "model": model, "confirm": confirm}
    wanted = OutcomeTableOptions().model_copy(update=named | {"correction": correction})
    caller, meanings = operator(), meanings_in(models)
    with open_store(records) as store:
        read = read_table(table, outcome_tables.outcome_columns(wanted), sheet, encoding)
        if dry_run or (confirm is None and sys.stdin.isatty() and sys.stdout.isatty()):
            preview = outcome_tables.preview_outcomes(store, read, wanted, caller, meanings)
            _print_changes(preview)
            if dry_run:
                _print_counts(preview, "Would be: ")
                print(f"Nothing was imported. To make these changes: --confirm {preview.confirm}")
                return
            replaced = preview.statuses["corrected"]
            if replaced and not typer.confirm(f"Replace {counted(replaced, 'outcome')}?"):
                raise ReticentError("Nothing was imported.")
            wanted = wanted.model_copy(update={"confirm": preview.confirm})
        _print_counts(outcome_tables.import_outcomes(store, read, wanted, caller, meanings))


def _print_changes(preview: OutcomePreview) -> None:
    """What is replaced comes last, next to the question."""
    rows = [
        [
            str(change.row),
            visible(change.patient or change.prediction_id or ""),
            "; ".join(f"{_said(each)} ({visible(each.caller)})" for each in change.standing) or "-",
            _said(change),
            effect,
        ]
        for status, effect in reversed(_EFFECTS.items())
        for change in preview.changes
        if change.status == status
    ]
    if rows:
        print_table([["Row", "Patient", "On record", "In the file", "Effect"], *rows], left=5)


def _said(report: OutcomeReport | OutcomeChange) -> str:
    return f"{visible(report.outcome or 'no outcome')} {report.date or ''}".strip()


def _print_counts(imported: ImportedOutcomes, lead: str = "") -> None:
    counts = imported.statuses
    print(
        f"{lead}{counts['recorded']} recorded, {counts['corrected']} corrected, "
        f"{counts['unchanged']} unchanged, {imported.empty} without an outcome."
    )
    warn(imported.warnings)
    if counts["superseded"]:
        say(
            f"Warning [superseded]: {counts['superseded']} were corrected earlier, or tell less "
            "than an earlier report, which stands. To replace it, import again with --correction."
        )
