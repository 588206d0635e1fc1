"""What keeps a backup from being sound, although it is a true copy: a site could not run on it.

It is judged by what it holds, so that making one and checking it later give the same answer.
"""

from datetime import timedelta
from pathlib import Path

from reticent.backup.manifest import MODELS_FOLDER, RECORDS_FILE, Manifest
from reticent.backup.models import has_current, loads, sound_mappings, versions_of
from reticent.persistence.mappings import mapping_names
from reticent.persistence.versions import model_folders, rolled_back_from
from reticent.records.db.ids import first_id_at
from reticent.records.maintenance.snapshot import last_predictions
from reticent.schemas.notices import Notice
from reticent.wording.notices import operations

# A server goes on with a version whose folder is lost. One that was meant to go falls silent.
_IN_SERVICE = timedelta(days=1)


def find_faults(backup: Path, manifest: Manifest) -> tuple[int, list[Notice]]:
    """Return how many versions load, and the faults."""
    root = backup / MODELS_FOLDER
    models = model_folders(root) if root.is_dir() else []  # a copy may drop an empty folder
    held = [version for model in models for version in versions_of(model)]
    damaged = [version.relative_to(root).as_posix() for version in held if not loads(version)]
    faults = list(map(operations.damaged_version, damaged))
    for model in models:
        faults += _faults_beside_versions(model)
    faults += _lacking(backup, manifest, held) if held else [operations.no_models()]
    faults += map(operations.folder_unread, manifest.unread)
    if manifest.emptied:
        faults.append(operations.records_emptied())
    return len(held) - len(damaged), faults


def _faults_beside_versions(model: Path) -> list[Notice]:
    unreadable = sorted(set(mapping_names(model)) - sound_mappings(model))
    faults = [operations.damaged_mapping(model.name, name) for name in unreadable]
    if not has_current(model):
        faults.append(operations.no_current_version(model.name))
    return faults


def _lacking(backup: Path, manifest: Manifest, held: list[Path]) -> list[Notice]:
    """Find what the records were made with, and the backup neither has nor has a successor of."""
    made, root = last_predictions(backup / RECORDS_FILE), backup / MODELS_FOLDER
    digests = {_digest(version.name) for version in held}  # which outlast a model's renaming
    in_order = sorted(made.items(), key=lambda item: item[1])
    last = {model: (version, when) for (model, version), when in in_order}
    lacking = {
        model: (version, when)
        for model, (version, when) in last.items()
        if _digest(version) not in digests
        and version not in rolled_back_from(root / model)
        and not any(v.parent == root / model and _number(v.name) > _number(version) for v in held)
    }
    recent = first_id_at(manifest.created - _IN_SERVICE)
    faults = [
        operations.version_missing(f"{model}/{version}")
        for model, (version, when) in sorted(lacking.items())
        if when >= recent
    ]
    all_gone = lacking == last and not any((root / model).is_dir() for model in last)
    if last and all_gone and not faults:
        return [operations.other_models(sorted(last))]
    return faults


def _digest(version: str) -> str:
    return version.rpartition("-")[2]


def _number(version: str) -> str:
    return version.partition("-")[0].zfill(12)
