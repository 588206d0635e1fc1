"""Making, verifying and restoring a backup: ``manifest.json``, ``records.db``, ``models/``."""

import hashlib
import tempfile
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from pydantic import BaseModel, ValidationError

from reticent.backup.models import Copied, back_up_models, check_models_folder, restore_models
from reticent.errors import ModelError, ReticentError, quoted
from reticent.persistence.storage import load_model
from reticent.persistence.versions import all_versions, flush, model_folders, write_private
from reticent.records import Caller
from reticent.records.access.credentials import read_keys
from reticent.records.access.log import has_entry, log_access
from reticent.records.db.ids import digest_of, time_of
from reticent.records.db.store import Store
from reticent.records.maintenance.merge import Merged, merge_records, tainted_versions
from reticent.records.maintenance.snapshot import check_snapshot, open_snapshot, write_snapshot
from reticent.schemas.notices import Notice
from reticent.wording.notices import operations

FORMAT = 1
MANIFEST_FILE, RECORDS_FILE, MODELS_FOLDER = "manifest.json", "records.db", "models"


class _Format(BaseModel):
    format: int


class Manifest(_Format):
    id: str
    """That of the backup's entry in the access log."""
    created: datetime
    source: str
    """A digest that tells the records which were backed up from any others."""
    predictions: int
    sha256: dict[str, str]


def checksums(folder: Path) -> dict[str, str]:
    found = {}
    for path in sorted([folder / RECORDS_FILE, *(folder / MODELS_FOLDER).rglob("*")]):
        if path.is_file():
            with path.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
            found[path.relative_to(folder).as_posix()] = digest
    return found


def verify(folder: Path) -> Manifest:
    """Check that every file is as it was written, the records are sound and every version loads."""
    manifest, found = _read_manifest(folder), checksums(folder)
    damaged = f"The backup {folder} is damaged"
    for name, checksum in manifest.sha256.items():
        if found.get(name) != checksum:
            fault = "does not match its checksum" if name in found else "is missing"
            raise ReticentError(f"{damaged}: {quoted(name)} {fault}.")
    if check_snapshot(folder / RECORDS_FILE) != manifest.predictions:
        raise ReticentError(f"{damaged}: it does not hold the records that its manifest counts.")
    try:
        for version in all_versions(folder / MODELS_FOLDER):
            load_model(version)
    except ModelError as error:
        raise ReticentError(f"{damaged}. {error}") from None
    return manifest


def _read_manifest(folder: Path) -> Manifest:
    try:
        content = (folder / MANIFEST_FILE).read_bytes()
        if (found := _Format.model_validate_json(content).format) > FORMAT:
            raise ReticentError(
                f"The backup has format {found}, and this release reads up to {FORMAT}. "
                "Upgrade Reticent."
            )
        return Manifest.model_validate_json(content)
    except FileNotFoundError:
        inside = sorted(path.parent for path in folder.glob(f"[!.]*/{MANIFEST_FILE}"))
        hint = f" The last one inside it is {inside[-1]}." if inside else ""
        raise ReticentError(f"{folder} is not a backup: it has no {MANIFEST_FILE}.{hint}") from None
    except ValidationError:
        raise ReticentError(
            f"{folder} is not a backup, or its {MANIFEST_FILE} is damaged."
        ) from None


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
    """Add what is missing, and never undo an erasure or a revocation.

    ``manifest`` is what ``check_backup`` returned. If it is cut short, it can be run again.
    """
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
