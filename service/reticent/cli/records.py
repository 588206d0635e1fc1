"""The commands that keep the audit trail: ``reticent records``."""

import getpass
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, get_args

import typer
from pydantic import ValidationError

from reticent.cli import options
from reticent.cli.console import print_json, warn
from reticent.cli.options import Models, Moment, Records, Version, length_of_time
from reticent.errors import ReticentError
from reticent.output import replacing
from reticent.persistence.storage import load_model
from reticent.records import DEFAULT_RECORDS, Caller
from reticent.schemas.records import (
    AccessQuery,
    Action,
    DeclineQuery,
    OutcomeQuery,
    WithdrawalRequest,
)
from reticent.study.durations import seconds_in
from reticent.study.schema import Study

if TYPE_CHECKING:
    from reticent.records.db.store import Store

INCOMPLETE_STATUS = 3
_ACTIONS = ", ".join(get_args(Action))

records = typer.Typer(
    name="records",
    help="Look up, export, withdraw and erase records; import outcomes; see who looked.",
    no_args_is_help=True,
)


Patient = Annotated[str | None, typer.Option(metavar="ID")]
Model = Annotated[str | None, typer.Option(metavar="NAME")]
Due = Annotated[bool, typer.Option("--due", help="Only those whose outcome is due and missing.")]
After = Annotated[str | None, typer.Option(metavar="ID", help="The last page's next.")]
Limit = Annotated[int, typer.Option(metavar="N", min=1, max=1000)]
OnlyCount = Annotated[bool, typer.Option("--dry-run", help="Only count them.")]


def open_store(location: str | None, *, create: bool = False) -> "Store":
    from reticent.records.db.store import Store

    return Store(location or DEFAULT_RECORDS, create=create)


def operator() -> Caller:
    """The caller that the audit trail names for a command."""
    try:
        return Caller(f"user:{getpass.getuser()}")
    except (KeyError, OSError):  # a container's user need not have a name
        return Caller("user")


def _due(wanted: bool, models: Path, model: str | None) -> Study | None:
    if wanted and model is None:
        raise ReticentError("When an outcome is due depends on the model. Name it with --model.")
    return load_model(models / model).model.metadata.study if wanted and model else None


@records.command()
def show(prediction_id: str, records: Records = None) -> None:
    """Print one prediction, as JSON."""
    from reticent.records.audit.lookup import show_record

    with open_store(records) as store:
        if (record := show_record(store, prediction_id, operator())) is None:
            raise ReticentError("No prediction has this id.")
    print_json(record)


@records.command("list")
def list_records(
    patient: Patient = None,
    model: Model = None,
    version: Version = None,
    since: Moment = None,
    before: Moment = None,
    after: After = None,
    limit: Limit = 100,
    due: Due = False,
    models: Models = Path("models"),
    records: Records = None,
) -> None:
    """Print a page of predictions, oldest first, as JSON."""
    from reticent.records.audit.lookup import Selection, show_page

    with open_store(records) as store:
        selection = Selection(patient, model, version, since, before, due=_due(due, models, model))
        print_json(show_page(store, selection, after, limit, operator()))


@records.command()
def export(
    out: options.Out = None,
    patient: Patient = None,
    model: Model = None,
    version: Version = None,
    since: Moment = None,
    before: Moment = None,
    due: Due = False,
    models: Models = Path("models"),
    records: Records = None,
) -> None:
    """Write predictions as CSV that is safe to open in a spreadsheet."""
    from reticent.records.audit.export import export_csv
    from reticent.records.audit.lookup import Selection

    with open_store(records) as store:
        if out and store.file and out.exists() and out.samefile(store.file):
            raise ReticentError("--out names the records themselves, which would be lost.")
        selection = Selection(patient, model, version, since, before, due=_due(due, models, model))
        pieces = export_csv(store, selection, operator())
        if out is None:
            sys.stdout.writelines(pieces)
        else:
            with replacing(out) as file:
                file.writelines(pieces)


@records.command()
def outcomes(
    patient: Annotated[str, typer.Option(metavar="ID", help="Exactly as it was sent.")],
    model: Model = None,
    records: Records = None,
) -> None:
    """Print what people and charts have reported of one patient, as JSON."""
    from reticent.records.audit.lookup import show_outcomes

    query = OutcomeQuery.model_construct(patient=patient, model=model)
    with open_store(records) as store:
        print_json(show_outcomes(store, query, operator()))


@records.command()
def withdraw(
    prediction_id: str,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="What was wrong.")],
    records: Records = None,
) -> None:
    """Withdraw a prediction that was made in error. Its record is kept, and counts nowhere."""
    from reticent.records.audit import withdrawals

    try:
        said = WithdrawalRequest(reason=reason)
    except ValidationError:
        raise ReticentError("Give --reason as a text of 1 to 1,000 characters.") from None
    with open_store(records) as store:
        receipt = withdrawals.withdraw(store, prediction_id, said.reason, operator())
    print("The prediction is withdrawn." if receipt.changed else "It was withdrawn already.")


@records.command()
def reinstate(prediction_id: str, records: Records = None) -> None:
    """Undo a withdrawal, so that the prediction counts again."""
    from reticent.records.audit import withdrawals

    with open_store(records) as store:
        receipt = withdrawals.reinstate(store, prediction_id, operator())
    print("The prediction counts again." if receipt.changed else "It is not withdrawn.")


@records.command()
def erase(
    patient: Annotated[str, typer.Option(metavar="ID", help="Exactly as it was sent.")],
    models: Models = Path("models"),
    records: Records = None,
) -> None:
    """Remove one patient's predictions and outcomes for good, and name what that leaves."""
    from reticent.records.maintenance.removal import erase_patient

    with open_store(records) as store:
        erased = erase_patient(store, patient, operator(), models)
    print(f"Predictions erased: {erased.erased}.", flush=True)
    warn(erased.warnings)
    if not erased.complete:
        raise typer.Exit(INCOMPLETE_STATUS)


@records.command()
def prune(
    older_than: Annotated[
        str,
        typer.Option(
            metavar="AGE", envvar="RETICENT_RETENTION", callback=length_of_time, help="Such as 10y."
        ),
    ],
    dry_run: OnlyCount = False,
    records: Records = None,
) -> None:
    """Remove the predictions made longer ago than this, with their outcomes, for good."""
    from reticent.records.maintenance import removal

    seconds = seconds_in(older_than)
    with open_store(records) as store:
        if dry_run:
            count = removal.count_records(store, removal.older_than(seconds))
            print(f"Predictions to remove: {count}.")
        else:
            print(f"Predictions removed: {removal.prune(store, seconds, operator())}.")


@records.command("prune-accesses")
def prune_accesses(
    older_than: Annotated[
        str,
        typer.Option(
            metavar="AGE",
            envvar="RETICENT_ACCESS_RETENTION",
            callback=length_of_time,
            help="Such as 6y.",
        ),
    ],
    dry_run: OnlyCount = False,
    records: Records = None,
) -> None:
    """Remove the access log's older entries for good, except those of backups and restores."""
    from reticent.records.access import retention

    seconds = seconds_in(older_than)
    with open_store(records) as store:
        if dry_run:
            print(f"Entries to remove: {retention.count_old_accesses(store, seconds)}.")
        else:
            print(f"Entries removed: {retention.prune_accesses(store, seconds, operator())}.")


@records.command()
def removals(records: Records = None) -> None:
    """Print who removed how many predictions, and when, as JSON."""
    from reticent.records.maintenance.removal import list_removals

    with open_store(records) as store:
        print_json(list_removals(store))


@records.command()
def accesses(
    patient: Annotated[
        str | None, typer.Option(metavar="ID", help="Who looked at this patient?")
    ] = None,
    caller: Annotated[str | None, typer.Option(metavar="NAME")] = None,
    action: Annotated[Action | None, typer.Option(metavar="A", help=_ACTIONS)] = None,
    since: Moment = None,
    before: Moment = None,
    after: After = None,
    limit: Limit = 100,
    records: Records = None,
) -> None:
    """Print a page of the access log, oldest first, as JSON."""
    from reticent.records.access.log import read_accesses

    asked = options.given(patient=patient, caller=caller, action=action, since=since, before=before)
    query = AccessQuery().model_copy(update=asked | {"after": after, "limit": limit})
    with open_store(records) as store:
        print_json(read_accesses(store, query, operator()))


@records.command()
def declined(
    patient: Patient = None,
    model: Model = None,
    reason: Annotated[
        str | None, typer.Option(metavar="R", help="Such as excluded_condition.")
    ] = None,
    after: After = None,
    limit: Limit = 100,
    records: Records = None,
) -> None:
    """Print a page of the patients whose charts were declined, as JSON."""
    from reticent.records.audit.charts import show_declines

    asked = {"patient": patient, "model": model, "reason": reason, "after": after, "limit": limit}
    with open_store(records) as store:
        print_json(show_declines(store, DeclineQuery().model_copy(update=asked), operator()))
