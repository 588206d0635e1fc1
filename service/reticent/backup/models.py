"""Copying models into a backup and out of one. Versions never change, so no lock is needed."""

import tempfile
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from reticent.errors import ModelError
from reticent.persistence.mappings import mapping_names
from reticent.persistence.storage import load_model
from reticent.persistence.versions import (
    MAPPINGS_FOLDER,
    RETIRED_FILE,
    ROLLBACK_FILE,
    SHADOW_FOLDER,
    TABLE_FILE,
    flush,
    model_folders,
    versions,
    write_private,
)
from reticent.schemas.notices import Notice
from reticent.wording.notices import operations

_NOTES = (ROLLBACK_FILE, TABLE_FILE, RETIRED_FILE)


@dataclass
class Copied:
    versions: list[str] = field(default_factory=list)
    """As MODEL/VERSION."""
    warnings: list[Notice] = field(default_factory=list)


def check_models_folder(models: Path) -> None:
    if models.is_dir() and versions(models):
        raise ModelError(f"{models} is one model. Give --models the folder above it.")


def back_up_models(models: Path, into: Path) -> Copied:
    copied = Copied()
    into.mkdir(mode=0o700)
    for model in model_folders(models):
        _copy_model(model, into / model.name, model.name, copied)
    flush(into)
    return copied


def restore_models(saved: Path, models: Path, tainted: Collection[str]) -> Copied:
    """Bring back what is missing or damaged. ``tainted`` versions hold a patient since erased."""
    copied = Copied()
    models.mkdir(mode=0o700, parents=True, exist_ok=True)
    for model in model_folders(saved):
        live, before = models / model.name, len(copied.versions)
        if live.is_dir() and versions(live):
            _mend_model(model, live, tainted, copied)
        else:  # whole, so that no server sees it without the version that it was rolled back to
            with tempfile.TemporaryDirectory(prefix=".unpublished-", dir=models) as scratch:
                _copy_model(model, Path(scratch, "model"), model.name, copied)
                _replace(Path(scratch, "model"), live)
        held = [name for name in copied.versions[before:] if _among(name, tainted)]
        copied.warnings += map(operations.version_holds_erased, held)
    return copied


def _copy_model(source: Path, into: Path, name: str, copied: Copied) -> None:
    into.mkdir(mode=0o700)
    _copy_files(source, into, _NOTES)  # first, so that they name no version that is not copied
    _copy_mappings(source, into)
    for version in versions(source):
        if _loads(source / version):
            _copy_version(source / version, into / version)
            copied.versions.append(f"{name}/{version}")
        else:
            copied.warnings.append(operations.damaged_version(f"{name}/{version}"))
    if (source / SHADOW_FOLDER).is_dir():
        _copy_model(source / SHADOW_FOLDER, into / SHADOW_FOLDER, f"{name}/{SHADOW_FOLDER}", copied)
    flush(into)


def _mend_model(source: Path, live: Path, tainted: Collection[str], copied: Copied) -> None:
    """Its own notes and shadow stand: they are later decisions than the backup's."""
    _copy_files(source, live, [name for name in (ROLLBACK_FILE,) if not (live / name).exists()])
    _copy_mappings(source, live)
    for version in versions(source):
        name, there = f"{live.name}/{version}", (live / version).exists()
        if _among(name, tainted) and not there:
            copied.warnings.append(operations.version_withheld(name))
        elif not (there and _loads(live / version)):
            _copy_version(source / version, live / version)
            copied.versions.append(name)


def _among(version: str, others: Collection[str]) -> bool:
    """By its digest, which it keeps when it is promoted or its model is renamed."""
    return version.rpartition("-")[2] in {other.rpartition("-")[2] for other in others}


def _copy_mappings(source: Path, into: Path) -> None:
    if lacking := set(mapping_names(source)) - set(mapping_names(into)):
        (into / MAPPINGS_FOLDER).mkdir(mode=0o700, exist_ok=True)
        names = [f"{name}.json" for name in sorted(lacking)]
        _copy_files(source / MAPPINGS_FOLDER, into / MAPPINGS_FOLDER, names)


def _copy_files(source: Path, into: Path, names: Collection[str]) -> None:
    for name in names:
        if (source / name).is_file():
            write_private(into / name, (source / name).read_bytes())


def _copy_version(source: Path, into: Path) -> None:
    with tempfile.TemporaryDirectory(prefix=".unpublished-", dir=into.parent) as scratch:
        staged = Path(scratch, "version")
        staged.mkdir(mode=0o700)
        _copy_files(source, staged, [file.name for file in source.iterdir()])
        flush(staged)
        _replace(staged, into)


def _replace(staged: Path, target: Path) -> None:
    """What was there is kept beside it under a hidden name, which servers pass over."""
    if target.exists():
        target.rename(Path(tempfile.mkdtemp(prefix=".replaced-", dir=target.parent), target.name))
    staged.rename(target)
    flush(target.parent)


def _loads(version: Path) -> bool:
    try:
        load_model(version)
    except ModelError:
        return False
    return True
