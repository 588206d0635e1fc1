"""Copying models into a backup and out of one. Versions never change, so no lock is needed."""

import os
import tempfile
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path

from reticent.errors import ModelError
from reticent.persistence.mappings import mapping_names, read_mapping
from reticent.persistence.storage import load_model
from reticent.persistence.versions import (
    MAPPINGS_FOLDER,
    RETIRED_FILE,
    ROLLBACK_FILE,
    SHADOW_FOLDER,
    TABLE_FILE,
    current_version,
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
    if _can_read(models) and versions(models):
        raise ModelError(f"{models} is one model. Give --models the folder above it.")


def back_up_models(models: Path, into: Path) -> list[str]:
    """Return the folders that could not be read.

    What is damaged is copied as it is. Without it, an older version would pass for the newest.
    """
    into.mkdir(mode=0o700)
    unread = []
    for model in model_folders(models) if _can_read(models) else ():
        _copy_model(model, into / model.name)
        inner = [model / SHADOW_FOLDER, model / MAPPINGS_FOLDER] if _can_read(model) else []
        unread += [place for place in (model, *inner) if place.is_dir() and not _can_read(place)]
    flush(into)
    return [place.relative_to(models).as_posix() for place in unread]


def restore_models(saved: Path, models: Path, tainted: Collection[str]) -> Copied:
    """Bring back what is missing or damaged. ``tainted`` versions hold a patient since erased."""
    copied = Copied()
    models.mkdir(mode=0o700, parents=True, exist_ok=True)
    for model in model_folders(saved):
        live, before = models / model.name, len(copied.versions)
        if live.is_dir() and versions(live):
            _mend_model(model, live, tainted, copied)
        elif found := versions_of(model):
            # Whole, so that no server sees it without the version that it was rolled back to.
            with tempfile.TemporaryDirectory(prefix=".unpublished-", dir=models) as scratch:
                _copy_model(model, Path(scratch, "model"))
                _replace(Path(scratch, "model"), live)
            copied.versions += [v.relative_to(saved).as_posix() for v in found if loads(v)]
        held = [name for name in copied.versions[before:] if _among(name, tainted)]
        copied.warnings += map(operations.version_holds_erased, held)
    return copied


def versions_of(model: Path) -> list[Path]:
    """Its shadow's too."""
    places = [place for place in (model, model / SHADOW_FOLDER) if place.is_dir()]
    return [place / name for place in places for name in versions(place)]


def _copy_model(source: Path, into: Path) -> None:
    into.mkdir(mode=0o700)
    if not _can_read(source):
        return
    _copy_files(source, into, _NOTES)  # first, so that they name no version that is not copied
    _copy_mappings(source, into, mapping_names(source))
    for version in versions(source):
        _copy_version(source / version, into / version)
    if (source / SHADOW_FOLDER).is_dir():
        _copy_model(source / SHADOW_FOLDER, into / SHADOW_FOLDER)
    flush(into)


def _mend_model(source: Path, live: Path, tainted: Collection[str], copied: Copied) -> None:
    """Its own notes and shadow stand: they are later decisions than the backup's."""
    if has_current(source) and not (live / ROLLBACK_FILE).exists():
        _copy_files(source, live, [ROLLBACK_FILE])
    _copy_mappings(source, live, sound_mappings(source) - sound_mappings(live))
    for version in versions(source):
        name, there = f"{live.name}/{version}", (live / version).exists()
        if _among(name, tainted) and not there:
            copied.warnings.append(operations.version_withheld(name))
        elif not (there and loads(live / version)) and loads(source / version):
            _copy_version(source / version, live / version)
            copied.versions.append(name)


def _among(version: str, others: Collection[str]) -> bool:
    """By its digest, which it keeps when it is promoted or its model is renamed."""
    return version.rpartition("-")[2] in {other.rpartition("-")[2] for other in others}


def _copy_mappings(source: Path, into: Path, names: Collection[str]) -> None:
    for name in names:
        (into / MAPPINGS_FOLDER).mkdir(mode=0o700, exist_ok=True)
        file = Path(MAPPINGS_FOLDER, f"{name}.json")
        with tempfile.TemporaryDirectory(prefix=".unpublished-", dir=into) as scratch:
            write_private(Path(scratch, file.name), _content(source / file))
            _replace(Path(scratch, file.name), into / file)


def _copy_files(source: Path, into: Path, names: Collection[str]) -> None:
    for name in names:
        if (source / name).is_file():
            write_private(into / name, _content(source / name))


def _content(file: Path) -> bytes:
    """A file that cannot be read is copied empty, so that the copy is damaged and says so."""
    try:
        return file.read_bytes()
    except OSError:
        return b""


def _can_read(folder: Path) -> bool:
    return folder.is_dir() and os.access(folder, os.R_OK | os.X_OK)


def _copy_version(source: Path, into: Path) -> None:
    with tempfile.TemporaryDirectory(prefix=".unpublished-", dir=into.parent) as scratch:
        staged = Path(scratch, "version")
        staged.mkdir(mode=0o700)
        if _can_read(source):
            _copy_files(source, staged, [file.name for file in source.iterdir()])
        flush(staged)
        _replace(staged, into)


def _replace(staged: Path, target: Path) -> None:
    """What was there is kept beside it under a hidden name, which servers pass over."""
    if target.exists():
        target.rename(Path(tempfile.mkdtemp(prefix=".replaced-", dir=target.parent), target.name))
    staged.rename(target)
    flush(target.parent)


def loads(version: Path) -> bool:
    return _succeeds(load_model, version)


def has_current(model: Path) -> bool:
    """Whether it can be told which of its versions is served."""
    return _succeeds(current_version, model)


def sound_mappings(model: Path) -> set[str]:
    return {name for name in mapping_names(model) if _succeeds(read_mapping, model, name)}


def _succeeds(read: Callable[..., object], *place: object) -> bool:
    try:
        read(*place)
    except ModelError:
        return False
    return True
