"""``reticent backup`` and ``reticent restore``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from reticent.cli.console import warn
from reticent.cli.options import Models, Records
from reticent.cli.records import INCOMPLETE_STATUS, open_store, operator
from reticent.text import counted
from reticent.wording.notices import operations

if TYPE_CHECKING:
    from reticent.backup.archive import Verified


def backup(
    destination: Annotated[
        Path, typer.Argument(metavar="DEST", help="A new folder, or one to make a dated folder in.")
    ],
    keep: Annotated[
        int,
        typer.Option(
            metavar="N",
            min=1,
            envvar="RETICENT_KEEP_BACKUPS",
            help="How many sound, dated backups of these records stay in DEST.",
        ),
    ] = 30,
    models: Models = Path("models"),
    records: Records = None,
) -> None:
    """Copy the records and the models while servers run, verify the copy, and remove old ones."""
    from reticent.backup.archive import create_backup

    with open_store(records) as store:
        made = create_backup(store, models, destination, operator(), keep)
    if made.verified.faults:
        print(f"Saved {_held(made.verified)} in {made.place}, but the backup is NOT sound.")
    else:
        print(f"Backed up and verified {_held(made.verified)} in {made.place}")
    if made.removed:
        print(f"Older backups removed: {', '.join(made.removed)}.")
    warn(made.warnings)
    _conclude(made.verified)


def restore(
    source: Annotated[
        Path, typer.Argument(metavar="BACKUP", help="A backup, or a copy of SQLite records.")
    ],
    check: Annotated[bool, typer.Option("--check", help="Only verify the backup.")] = False,
    models: Models = Path("models"),
    records: Records = None,
) -> None:
    """Add what a backup has and the records and models lack. Erasures and revocations stand."""
    from reticent.backup.archive import check_backup, restore_backup

    verified = check_backup(source)
    if not check:
        with open_store(records, create=True) as store:
            manifest = verified.manifest if verified else None
            restored = restore_backup(source, manifest, store, models, operator())
        merged = restored.records
        print(
            f"Predictions: {merged.added:,} restored, {merged.present:,} there already, "
            f"{merged.erased:,} left out as erased.\n"
            f"Keys that stay revoked: {merged.revoked}.\n"
            f"Versions restored: {', '.join(restored.versions) or 'none'}.",
            flush=True,
        )
        warn(restored.warnings)
    if verified and verified.faults:
        print(f"{source} is NOT sound. It gives back only {_held(verified)}.")
    elif check:
        print(f"{source} is sound. It holds {_held(verified) if verified else 'records alone'}.")
    if verified:
        if missing := verified.manifest.missing_secrets:
            warn([operations.backup_lacks_secrets(missing)])
        _conclude(verified)


def _held(verified: "Verified") -> str:
    predictions = counted(verified.manifest.predictions, "prediction")
    return f"{predictions} and {counted(verified.versions, 'version')} of models"


def _conclude(verified: "Verified") -> None:
    if verified.faults:
        warn(verified.faults)
        raise typer.Exit(INCOMPLETE_STATUS)
    if not verified.manifest.predictions:
        warn([operations.no_predictions()])
