"""Removing old backups, once a new one has been found sound."""

import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from reticent.backup.manifest import MANIFEST_FILE, UNFINISHED, Manifest, checksums, read_manifest
from reticent.errors import ReticentError
from reticent.schemas.notices import Notice
from reticent.wording.notices import operations


def dated_backups(folder: Path) -> dict[Path, Manifest]:
    """Return those that still have the name which they were given, newest first."""
    found = {}
    for place in sorted(folder.iterdir(), reverse=True):
        with suppress(ReticentError, OSError):  # it is no backup, or not one to judge
            manifest = read_manifest(place)
            if place.name == manifest.dated_name and not place.is_symlink():
                found[place] = manifest
    return found


def rotate(
    earlier: Mapping[Path, Manifest], new: Manifest, keep: int
) -> tuple[list[str], list[Notice]]:
    """Remove all that are older than the last ``keep`` sound ones, of which ``new`` is the first.

    Return the names of those that went, and warnings.
    """
    if not new.sound:
        return [], []
    ours = {place: old for place, old in earlier.items() if _is_ours(place, old, new)}
    others = [place.name for place in earlier if place not in ours]
    warnings = [operations.backups_not_rotated(others)] if others else []
    kept, removed = 1, []
    for place, manifest in ours.items():
        if manifest.id > new.id:  # of a run that began later, and may be about to remove this one
            continue
        if kept < keep:
            if not _is_intact(place, manifest):
                warnings.append(operations.backup_damaged(place.name))
            elif manifest.sound:
                kept += 1
            continue
        try:
            # Out of sight first, so that half a backup never stands under a backup's name.
            with tempfile.TemporaryDirectory(prefix=UNFINISHED, dir=place.parent) as scratch:
                place.rename(Path(scratch, place.name))
            removed.append(place.name)
        except OSError as error:
            warnings.append(operations.backup_not_removed(place.name, str(error.strerror)))
    return removed, warnings


def _is_ours(place: Path, manifest: Manifest, new: Manifest) -> bool:
    if manifest.source != new.source or manifest.sound is None:
        return False
    files = {path.relative_to(place).as_posix() for path in place.rglob("*") if not path.is_dir()}
    return files <= {MANIFEST_FILE, *manifest.sha256}


def _is_intact(place: Path, manifest: Manifest) -> bool:
    """Read it again, or one that has rotted would keep the place of an older, good one."""
    try:
        return checksums(place) == manifest.sha256
    except OSError:
        return False
