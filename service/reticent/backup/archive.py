"""Making, verifying and restoring a backup."""

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from reticent.backup.faults import find_faults
from reticent.backup.manifest import (
    FORMAT,
    MANIFEST_FILE,
    MODELS_FOLDER,
    RECORDS_FILE,
    SECRETS_FOLDER,
    UNFINISHED,
    Manifest,
    checksums,
    read_manifest,
)
from reticent.backup.models import Copied, back_up_models, check_models_folder, restore_models
from reticent.backup.rotation import dated_backups, rotate
from reticent.backup.secrets import back_up_secrets, restore_secrets
from reticent.errors import ReticentError, quoted
from reticent.persistence.versions import flush, write_private
from reticent.records import Caller
from reticent.records.access.credentials import read_keys
from reticent.records.access.log import has_entry, log_access
from reticent.records.db.ids import digest_of, time_of
from reticent.records.db.store import Store
from reticent.records.maintenance.erasures import tainted_versions
from reticent.records.maintenance.merge import Merged, merge_records
from reticent.records.maintenance.snapshot import (
    check_snapshot,
    newest_id,
    open_snapshot,
    write_snapshot,
)
from reticent.schemas.notices import Notice
from reticent.wording.notices import operations


@dataclass(frozen=True)
class Verified:
    """A backup whose files are as they were written."""

    manifest: Manifest
    versions: int
    """Those that load."""
    faults: list[Notice]
    """What was wrong already when it was made. With any, it is not sound."""


@dataclass(frozen=True)
class Made:
    place: Path
    verified: Verified
    removed: list[str]
    """The names of the older backups that it takes the place of."""
    warnings: list[Notice]


def verify(folder: Path) -> Verified:
    """Raise unless every file is as it was written and the records are whole."""
    manifest, found = read_manifest(folder), checksums(folder)
    damaged = f"The backup {folder} is damaged"
    for name, checksum in manifest.sha256.items():
        if found.get(name) != checksum:
            fault = "does not match its checksum" if name in found else "is missing"
            raise ReticentError(f"{damaged}: {quoted(name)} {fault}.")
    if check_snapshot(folder / RECORDS_FILE) != manifest.predictions:
        raise ReticentError(f"{damaged}: it does not hold the records that its manifest counts.")
    return Verified(manifest, *find_faults(folder, manifest))


def create_backup(store: Store, models: Path, destination: Path, caller: Caller, keep: int) -> Made:
    """Make a verified backup, which appears whole or not at all, for its owner alone.

    The records are saved whatever is wrong with the models. If ``destination`` is a folder already,
    the backup is a new folder inside it, and a sound one leaves the last ``keep`` there.
    """
    check_models_folder(models)
    if destination.resolve().is_relative_to(models.resolve()):
        raise ReticentError("A backup cannot be kept inside the folder of models.")
    if destination.is_file() or (destination / MANIFEST_FILE).exists():
        raise ReticentError(f"{destination} exists already. A backup never replaces anything.")
    entry = log_access(store, caller, "backup", stage="begun")
    manifest = Manifest(
        format=FORMAT,
        id=entry,
        created=time_of(entry),
        source=digest_of(store.salt),
        predictions=0,
        sha256={},
    )
    try:
        earlier = dated_backups(destination) if destination.is_dir() else {}
        if destination.is_dir():
            destination /= manifest.dated_name
        destination.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=UNFINISHED, dir=destination.parent) as scratch:
            staged = Path(scratch, "backup")
            verified, lacking = _write_backup(store, models, staged, manifest, earlier)
            newest = newest_id(staged / RECORDS_FILE)
            staged.rename(destination)
        flush(destination.parent)
    except OSError as error:
        raise ReticentError(f"Cannot make the backup {destination}: {error.strerror}.") from None
    manifest = verified.manifest
    detail = {"stage": "verified" if manifest.sound else "unsound", "backup": destination.name}
    log_access(store, caller, "backup", manifest.predictions, **detail, newest=newest)
    removed, warnings = rotate(earlier, manifest, keep)
    for name in removed:
        log_access(store, caller, "backup", stage="removed", backup=name)
    return Made(destination, verified, removed, lacking + warnings)


def _write_backup(
    store: Store, models: Path, folder: Path, manifest: Manifest, earlier: Mapping[Path, Manifest]
) -> tuple[Verified, list[Notice]]:
    """Fill in the ``manifest``, and judge what was written by reading it back. Also warn."""
    folder.mkdir(mode=0o700)
    # The records first, so that the backup has every version that one of them names.
    manifest.predictions = write_snapshot(store, folder / RECORDS_FILE)
    manifest.unread = back_up_models(models, folder / MODELS_FOLDER)
    lacking = back_up_secrets(folder, earlier)
    manifest.missing_secrets = [n for n in lacking if not (folder / SECRETS_FOLDER / n).exists()]
    manifest.sha256 = checksums(folder)
    manifest.emptied = not manifest.predictions and any(m.predictions for m in earlier.values())
    check_snapshot(folder / RECORDS_FILE)
    versions, faults = find_faults(folder, manifest)
    manifest.sound = not faults
    write_private(folder / MANIFEST_FILE, manifest.model_dump_json(indent=1).encode())
    flush(folder)
    warnings = [operations.models_lack_secrets(lacking)] if lacking else []
    return Verified(manifest, versions, faults), warnings


@dataclass(frozen=True)
class Restored:
    records: Merged
    versions: list[str]
    warnings: list[Notice]


def check_backup(backup: Path) -> Verified | None:
    """Verify a backup, or a bare copy of SQLite records, which has no manifest."""
    if backup.is_file():
        check_snapshot(backup)
        return None
    return verify(backup)


def restore_backup(
    backup: Path, manifest: Manifest | None, store: Store, models: Path, caller: Caller
) -> Restored:
    """Add what is missing, and never undo an erasure or a revocation.

    ``manifest`` is from ``check_backup``. If it is cut short, it can be run again.
    """
    check_models_folder(models)
    if manifest:  # before the models, so that no server loads one without its secret
        restore_secrets(backup)
    file = backup / RECORDS_FILE if manifest else backup
    # Only the very records that were backed up, as they went on, saw everything that came after.
    saw_later_changes = (
        manifest and manifest.source == digest_of(store.salt) and has_entry(store, manifest.id)
    )
    had_keys = read_keys(store).keys()
    with open_snapshot(file) as snapshot:
        merged = merge_records(snapshot, store, caller, backup.name)
    copied = Copied()
    if manifest:
        try:
            copied = restore_models(backup / MODELS_FOLDER, models, tainted_versions(store))
        except OSError as error:
            raise ReticentError(
                f"The records are restored, but the models cannot be written to {models}: "
                f"{error.strerror}."
            ) from None
    keys, warnings = read_keys(store), copied.warnings
    if not saw_later_changes:
        made = manifest.created if manifest else datetime.fromtimestamp(file.stat().st_mtime, UTC)
        returned = [
            key.name for digest, key in keys.items() if key.in_use and digest not in had_keys
        ]
        warnings.append(operations.later_changes_unknown(made, returned))
    if not keys:
        warnings.append(operations.no_keys())
    if not merged.scrubbed:
        warnings.append(operations.erasure_pending())
    return Restored(merged, copied.versions, warnings)
