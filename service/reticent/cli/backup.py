"""``reticent backup`` and ``reticent restore``."""

from pathlib import Path
from typing import Annotated

import typer

from reticent.cli.console import warn
from reticent.cli.options import Models, Records
from reticent.cli.records import open_store, operator
from reticent.text import counted


def backup(
    destination: Annotated[
        Path,
        typer.Argument(metavar="DEST", help="A new folder, or one to make a dated folder in."),
    ],
    models: Models = Path("models"),
    records: Records = None,
) -> None:
    """Copy the records and the models while servers run, and verify the copy."""
    from reticent.backup.archive import create_backup

    with open_store(records) as store:
        place, manifest, copied = create_backup(store, models, destination, operator())
    held = counted(manifest.predictions, "prediction"), counted(len(copied.versions), "version")
    print(f"Backed up and verified {held[0]} and {held[1]} of models in {place}", flush=True)
    warn(copied.warnings)


def restore(
    source: Annotated[
        Path, typer.Argument(metavar="BACKUP", help="A backup, or a copy of SQLite records.")
    ],
    check: Annotated[bool, typer.Option("--check", help="Only verify the backup.")] = False,
    models: Models = Path("models"),
    records: Records = None,
) -> None:
    """Add what a backup has and the records and models lack. Erasures and revocations stand."""
    from reticent.backup.restore import check_backup, restore_backup

    manifest = check_backup(source)
    if check:
        print(f"{source} is sound.")
        return
    with open_store(records, create=True) as store:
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
