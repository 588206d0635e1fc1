"""Restoring a backup. It adds what is missing, and never undoes an erasure or a revocation."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from reticent.backup.archive import MODELS_FOLDER, RECORDS_FILE, Manifest, verify
from reticent.backup.models import Copied, check_models_folder, restore_models
from reticent.errors import ReticentError
from reticent.records import Caller
from reticent.records.access.credentials import read_keys
from reticent.records.access.log import has_entry
from reticent.records.db.ids import digest_of
from reticent.records.db.store import Store
from reticent.records.maintenance.merge import Merged, merge_records, tainted_versions
from reticent.records.maintenance.snapshot import check_snapshot, open_snapshot
from reticent.schemas.notices import Notice
from reticent.wording.notices import operations


@dataclass(frozen=True)
class Restored:
    records: Merged
    versions: list[str]
    warnings: list[Notice]


def check_backup(backup: Path) -> Manifest | None:
    """Verify a backup, or a bare copy of SQLite records, which has no manifest."""
    if backup.is_file():
        check_snapshot(backup)
        return None
    return verify(backup)


def restore_backup(
    backup: Path, manifest: Manifest | None, store: Store, models: Path, caller: Caller
) -> Restored:
    """``manifest`` is what ``check_backup`` returned. If it is cut short, it can be run again."""
    check_models_folder(models)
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
