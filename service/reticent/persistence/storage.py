"""Immutable versions of a model on disk: ``models/NAME/VERSION/``. See docs/reference/models.md."""

import errno
import hashlib
import io
import json
import os
import tempfile
import zipfile
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

import numpy as np

from reticent.errors import ModelError, quoted
from reticent.model.metadata import Metadata
from reticent.model.parts import as_arrays
from reticent.model.predictor import Predictor
from reticent.model.references import replays
from reticent.model.trained import TrainedModel
from reticent.persistence import formats
from reticent.persistence.formats import FORMAT
from reticent.persistence.site_secrets import current_secret
from reticent.persistence.versions import (
    current_version,
    flush,
    remember_table,
    replace_private,
    versions,
    write_note,
    write_private,
)

MANIFEST_FILE, METADATA_FILE, ARRAYS_FILE = "manifest.json", "model.json", "arrays.npz"
MAX_FILE_BYTES = 2**30
_LAST_UNSEALED_FORMAT = 2

# Only arrays that are one value throughout pack this well.
_MOST_PACKING, _HARMLESS_BYTES = 500, 16 * 2**20


@dataclass(frozen=True, eq=False)
class SavedModel:
    name: str
    version: str
    created: str
    model: TrainedModel

    def at(self, horizon: float | None) -> "SavedModel":
        """The same version, answering for one of its horizons. It is the same object each time."""
        return self._by_horizon[self.model.at(horizon).metadata.study.years_ahead]

    @cached_property
    def _by_horizon(self) -> dict[float | None, "SavedModel"]:
        others = (replace(self, model=model) for model in self.model.by_horizon[1:])
        return {saved.model.metadata.study.years_ahead: saved for saved in (self, *others)}


def check_destination(folder: Path) -> None:
    """Refuse, before any training is spent on it, if a model could not be saved in this folder."""
    _check_folder(folder)
    current_secret()


def _check_folder(folder: Path) -> None:
    folder = _absolute(folder)
    try:
        existing = next(path for path in (folder, *folder.parents) if path.exists())
        if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
            raise ModelError(f"Cannot save a model in {folder}: {existing} is no writable folder.")
        if existing == folder and (folder / MANIFEST_FILE).exists():
            raise ModelError(f"{folder} is a version of a model. Save in the folder above it.")
    except OSError as error:
        raise ModelError(f"Cannot save a model in {folder}: {error.strerror}.") from None


def save_model(model: TrainedModel, folder: Path, table: Path | None = None) -> SavedModel:
    """Publish a new version, whole or not at all, and note the ``table`` for a refresh."""
    _check_folder(folder)
    model = formats.converted(model)
    files = {
        METADATA_FILE: formats.write_metadata(model.metadata),
        ARRAYS_FILE: _pack(model.predictor),
    }
    checksums = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    digest = hashlib.sha256("".join(checksums.values()).encode()).hexdigest()[:8]
    created = datetime.now(UTC).isoformat(timespec="seconds")
    manifest = {"format": FORMAT, "created": created, "sha256": checksums}
    files[MANIFEST_FILE] = json.dumps(manifest, indent=1).encode()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".unpublished-", dir=folder) as scratch:
            staged = Path(scratch) / "version"
            staged.mkdir(mode=0o700)
            for name, content in files.items():
                write_private(staged / name, content)
            flush(staged)
            version = publish(staged, folder, digest)
        flush(folder)
    except OSError as error:
        raise ModelError(f"Cannot save a model in {folder}: {error.strerror}.") from None
    remember_table(folder, table)
    return SavedModel(_absolute(folder).name, version, created, model)


def load_model(path: Path) -> SavedModel:
    """Load a model's current version, or the version that ``path`` names, or refuse by name.

    A damaged version is never replaced by an older one: nobody chose to serve that.
    """
    folder = _absolute(path)
    name = folder.name
    try:
        if not folder.exists():
            raise ModelError(f"there is no folder {path}")
        if (folder / MANIFEST_FILE).exists():
            name = folder.parent.name
        else:
            folder = folder / current_version(folder)
        created, model = _read_version(folder)
    except OSError as error:
        file = Path(error.filename or path).name
        raise ModelError(
            f"Model {quoted(name)} is refused: cannot read {quoted(file)} ({error.strerror})."
        ) from None
    except ModelError as error:
        raise ModelError(f"Model {quoted(name)} is refused: {error}.") from None
    return SavedModel(name, folder.name, created, model)


def read_metadata(version: Path) -> tuple[str, Metadata]:
    """Return when a version was made and what it knows, without building or replaying it."""
    try:
        created, number, files = _read_files(version)
        return created, formats.read_metadata(number, files[METADATA_FILE])
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise ModelError(f"version {version.name} cannot be read") from None


def seal_version(version: Path) -> bool:
    """Seal the digests of a version of format 1 or 2, and return whether that was still to do.

    It keeps its name, by which the records know it. It loads after each step, should one fail.
    """
    created, number, files = _read_files(version)
    manifest = json.loads((version / MANIFEST_FILE).read_bytes())
    if manifest["format"] > _LAST_UNSEALED_FORMAT and "sealing" not in manifest:
        return False
    files[METADATA_FILE] = formats.with_sealed_digests(files[METADATA_FILE])
    checksums = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    # An earlier release would take sealed digests for those of other patients, so it must refuse.
    marks = {"format": FORMAT, "sealed_from": number, "created": created}
    write_note(version / MANIFEST_FILE, manifest | marks | {"sealing": checksums[METADATA_FILE]})
    replace_private(version / METADATA_FILE, files[METADATA_FILE])
    write_note(version / MANIFEST_FILE, marks | {"sha256": checksums})
    return True


def _pack(predictor: Predictor) -> bytes:
    buffer = io.BytesIO()
    np.savez_compressed(buffer, allow_pickle=False, **as_arrays(predictor.parts()))
    if _oversized(buffer.getvalue()):
        raise ModelError(
            "The model is too large to be loaded again. Use fewer features, or lower max_rows, "
            "n_estimators or max_leaf_nodes."
        )
    return buffer.getvalue()


def _oversized(arrays: bytes) -> bool:
    with zipfile.ZipFile(io.BytesIO(arrays)) as archive:
        size = sum(member.file_size for member in archive.infolist())
    return size > min(MAX_FILE_BYTES, max(_HARMLESS_BYTES, _MOST_PACKING * len(arrays)))


def _read_files(folder: Path) -> tuple[str, int, dict[str, bytes]]:
    damaged = f"version {folder.name} is damaged"

    def read(name: str) -> bytes:
        if (folder / name).stat().st_size > MAX_FILE_BYTES:
            raise ModelError(f"{damaged} ({name} is larger than any model's)")
        return (folder / name).read_bytes()

    try:
        manifest = json.loads(read(MANIFEST_FILE))
        if manifest["format"] > FORMAT:
            raise ModelError(
                f"version {folder.name} has format {manifest['format']}, and this release reads "
                f"up to format {FORMAT}. Upgrade Reticent"
            )
        if (number := manifest.get("sealed_from", manifest["format"])) not in range(1, FORMAT + 1):
            raise ValueError("there is no such format")
        created = datetime.fromisoformat(manifest["created"]).isoformat()
        checksums = {name: manifest["sha256"][name] for name in (METADATA_FILE, ARRAYS_FILE)}
        sealing = {METADATA_FILE: manifest.get("sealing")}
    except (ValueError, KeyError, TypeError, RecursionError):
        raise ModelError(f"{damaged} ({MANIFEST_FILE} is not a manifest)") from None
    files = {name: read(name) for name in checksums}
    for name, content in files.items():
        if hashlib.sha256(content).hexdigest() not in (checksums[name], sealing.get(name)):
            raise ModelError(f"{damaged} ({name} does not match its checksum)")
    return created, number, files


def _read_version(folder: Path) -> tuple[str, TrainedModel]:
    created, number, files = _read_files(folder)
    try:
        if _oversized(files[ARRAYS_FILE]):
            raise ValueError("the arrays unpack to more than any model does")
        with np.load(io.BytesIO(files[ARRAYS_FILE]), allow_pickle=False) as arrays:
            model = formats.read_model(number, files[METADATA_FILE], arrays)
        trusted = replays(model)
        model.predict_raw(model.inputs.read([{}]))  # reaches the arrays that only gaps use
    except ModelError:  # an extra, a classifier or a rule is not installed
        raise
    except Exception:  # files that match their checksums and still hold no model fail anywhere
        raise ModelError(
            f"version {folder.name} is damaged (its files do not form a model)"
        ) from None
    if not trusted:
        raise ModelError(
            f"version {folder.name} no longer gives its reference patients their stored answers"
        )
    return created, model


def publish(staged: Path, folder: Path, digest: str) -> str:
    """Make a folder the newest version, by one rename."""
    while True:
        number = 1 + max((int(name.partition("-")[0]) for name in versions(folder)), default=0)
        version = f"{number:04d}-{digest}"
        try:
            staged.rename(folder / version)
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):  # else another took the name
                raise
        else:
            return version


def _absolute(path: Path) -> Path:
    """Without following links, so that a link's name is the model's name."""
    return Path(os.path.normpath(path.absolute()))
