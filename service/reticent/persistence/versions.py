"""Which versions a model's folder holds, and which of them is served."""

import json
import os
import re
import tempfile
from pathlib import Path

from reticent.errors import ModelError, listed, quoted

ROLLBACK_FILE = "rollback.json"
TABLE_FILE = "table.json"
RETIRED_FILE = "retired.json"
MAPPINGS_FOLDER = "mappings"
SHADOW_FOLDER = "shadow"

_VERSION = re.compile(r"(\d{4,})-[0-9a-f]{8}")


def versions(folder: Path) -> list[str]:
    """List a model's versions, oldest first."""
    matches = (_VERSION.fullmatch(entry.name) for entry in folder.iterdir())
    return [name for _, name in sorted((int(match[1]), match[0]) for match in matches if match)]


def current_version(folder: Path) -> str:
    """The newest version, or the one rolled back to if none has been published since."""
    if not (found := versions(folder)):
        raise ModelError("its folder holds no version")
    try:
        rollback = json.loads((folder / ROLLBACK_FILE).read_bytes())
        if found[-1] not in rollback["among"]:
            return found[-1]
        return found[found.index(rollback["version"])]
    except FileNotFoundError:
        return found[-1]
    except (ValueError, KeyError, TypeError, RecursionError):
        raise ModelError(
            f"{ROLLBACK_FILE} names none of its versions. Mend it with rollback --to"
        ) from None


def find_version(folder: Path, wanted: str) -> str:
    """Return the version with this name or running number."""
    found = versions(folder) if folder.is_dir() else []
    matches = [name for name in found if wanted.zfill(4) in (name, name.partition("-")[0])]
    if len(matches) != 1:
        raise ModelError(
            f"Model {quoted(folder.name)} has no such version. Newest first, it has "
            f"{listed(reversed(found))}."
        )
    return matches[0]


def make_current(folder: Path, version: str) -> None:
    """Serve this version until another is published."""
    write_note(folder / ROLLBACK_FILE, {"version": version, "among": versions(folder)})


def rolled_back_from(folder: Path) -> set[str]:
    """Return the versions that the last rollback passed over, also those since deleted."""
    try:
        rollback = json.loads((folder / ROLLBACK_FILE).read_bytes())
        return set(rollback["among"]) - {rollback["version"]}
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return set()


def served_before(folder: Path, earlier: list[str]) -> str:
    """Return which of these versions was current when the one after them was published."""
    try:
        rollback = json.loads((folder / ROLLBACK_FILE).read_bytes())
        if rollback["among"][-1] == earlier[-1]:
            return earlier[earlier.index(rollback["version"])]
    except (OSError, ValueError, LookupError, TypeError):
        pass
    return earlier[-1]


def set_retired(folder: Path, retired: bool) -> None:
    """Servers keep a model whose folder vanishes, so to stop serving one must be said."""
    if retired:
        write_note(folder / RETIRED_FILE, {"retired": True})
    else:
        (folder / RETIRED_FILE).unlink(missing_ok=True)


def remember_table(folder: Path, table: Path | None) -> None:
    """Note where the cohort is, for a refresh. The two may be moved together."""
    if table is not None:
        write_note(
            folder / TABLE_FILE, {"path": os.path.relpath(table.resolve(), folder.resolve())}
        )


def remembered_table(folder: Path) -> Path | None:
    try:
        relative: str = json.loads((folder / TABLE_FILE).read_bytes())["path"]
        return (folder.resolve() / relative).resolve()
    except (OSError, ValueError, KeyError, TypeError):
        return None


def write_note(path: Path, content: object) -> None:
    """Replace one of the small JSON files that stand beside the versions, in one step."""
    replace_private(path, json.dumps(content, indent=1).encode())


def replace_private(path: Path, content: bytes) -> None:
    try:
        with tempfile.TemporaryDirectory(prefix=".unpublished-", dir=path.parent) as scratch:
            staged = Path(scratch) / path.name
            write_private(staged, content)
            staged.replace(path)
        flush(path.parent)
    except OSError as error:
        raise ModelError(f"Cannot write {path}: {error.strerror}.") from None


def write_private(path: Path, content: bytes) -> None:
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def flush(folder: Path) -> None:
    """Make a folder's entries survive a power cut, where the system allows it."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def model_folders(folder: Path) -> list[Path]:
    try:
        entries = sorted(entry for entry in folder.iterdir() if entry.is_dir())
    except OSError as error:
        raise ModelError(f"Cannot read the models folder {folder}: {error.strerror}.") from None
    return [e for e in entries if not e.name.startswith(".") and e.name != "lost+found"]


def all_versions(models: Path) -> list[Path]:
    """Every version in a folder of models, shadows too."""
    places = (place for model in model_folders(models) for place in (model, model / SHADOW_FOLDER))
    return [place / name for place in places if place.is_dir() for name in versions(place)]
