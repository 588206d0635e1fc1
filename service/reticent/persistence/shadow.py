"""A model's shadow: a new version that waits in ``models/NAME/shadow/``, out of callers' reach."""

import shutil
from dataclasses import replace
from pathlib import Path

from reticent.errors import ModelError, quoted
from reticent.model.trained import TrainedModel
from reticent.persistence.storage import SavedModel, load_model, publish, save_model
from reticent.persistence.versions import (
    SHADOW_FOLDER,
    TABLE_FILE,
    flush,
    remember_table,
    remembered_table,
    versions,
)


def check_served(folder: Path) -> None:
    if not (folder.is_dir() and versions(folder)):
        raise ModelError(f"{folder} has no version for a shadow to follow. Publish one first.")


def save_shadow(model: TrainedModel, folder: Path, table: Path | None = None) -> SavedModel:
    """Make this the model's shadow, in place of any other."""
    check_served(folder)
    place = folder / SHADOW_FOLDER
    saved = save_model(model, place, table)
    for earlier in set(versions(place)) - {saved.version}:
        shutil.rmtree(place / earlier, ignore_errors=True)
    return replace(saved, name=folder.absolute().name)


def find_shadow(folder: Path) -> Path | None:
    try:
        return folder / SHADOW_FOLDER / versions(folder / SHADOW_FOLDER)[-1]
    except (OSError, IndexError):
        return None


def load_shadow(folder: Path) -> SavedModel | None:
    found = find_shadow(folder)
    return replace(load_model(found), name=folder.absolute().name) if found else None


def require_shadow(folder: Path) -> Path:
    if (found := find_shadow(folder)) is None:
        raise ModelError(
            f"Model {quoted(folder.name)} has no shadow. Make one with train --shadow or "
            "refresh --shadow."
        )
    return found


def promote_shadow(folder: Path) -> str:
    """Publish the shadow as the model's newest version, if it loads, and return that version."""
    found = require_shadow(folder)
    shadow = load_model(found)
    table = remembered_table(found.parent)
    try:
        version = publish(found, folder, found.name.partition("-")[2])
        flush(folder)
    except OSError as error:
        raise ModelError(f"Cannot publish in {folder}: {error.strerror}.") from None
    if table is None and not shadow.model.metadata.lineage:  # it is not of the table that is noted
        (folder / TABLE_FILE).unlink(missing_ok=True)
    remember_table(folder, table)
    shutil.rmtree(found.parent, ignore_errors=True)
    return version


def discard_shadow(folder: Path) -> None:
    shutil.rmtree(require_shadow(folder).parent)
