"""Making a backup."""

import tempfile
from pathlib import Path

from reticent.backup.archive import (
    FORMAT,
    MANIFEST_FILE,
    MODELS_FOLDER,
    RECORDS_FILE,
    Manifest,
    checksums,
    verify,
)
from reticent.backup.models import Copied, back_up_models, check_models_folder
from reticent.errors import ReticentError
from reticent.persistence.versions import flush, model_folders, write_private
from reticent.records import Caller
from reticent.records.access.log import log_access
from reticent.records.db.ids import digest_of, time_of
from reticent.records.db.store import Store
from reticent.records.maintenance.snapshot import write_snapshot


def create_backup(
    store: Store, models: Path, destination: Path, caller: Caller
) -> tuple[Path, Manifest, Copied]:
    """Return a verified backup, which appears whole or not at all, for its owner alone.

    If ``destination`` is a folder already, the backup is a new folder inside it.
    """
    model_folders(models)
    check_models_folder(models)
    if destination.resolve().is_relative_to(models.resolve()):
        raise ReticentError("A backup cannot be kept inside the folder of models.")
    if destination.is_file() or (destination / MANIFEST_FILE).exists():
        raise ReticentError(f"{destination} exists already. A backup never replaces anything.")
    entry = log_access(store, caller, "backup", stage="begun")
    if destination.is_dir():
        destination /= f"{time_of(entry):%Y%m%dT%H%M%S.%f}"[:-3] + "Z"
    try:
        destination.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=destination.parent) as scratch:
            staged = Path(scratch, "backup")
            staged.mkdir(mode=0o700)
            # The records first, so that the backup has every version that one of them names.
            count = write_snapshot(store, staged / RECORDS_FILE)
            copied = back_up_models(models, staged / MODELS_FOLDER)
            manifest = Manifest(
                format=FORMAT,
                id=entry,
                created=time_of(entry),
                source=digest_of(store.salt),
                predictions=count,
                sha256=checksums(staged),
            )
            write_private(staged / MANIFEST_FILE, manifest.model_dump_json(indent=1).encode())
            flush(staged)
            verify(staged)
            staged.rename(destination)
        flush(destination.parent)
    except OSError as error:
        raise ReticentError(f"Cannot make the backup {destination}: {error.strerror}.") from None
    log_access(store, caller, "backup", count, stage="verified", backup=destination.name)
    return destination, manifest, copied
