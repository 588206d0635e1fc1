"""A model's versions as a list to choose from, and going back to one."""

from dataclasses import replace
from pathlib import Path

from reticent.cohort.keys import are_among, keys_of_ids
from reticent.errors import ModelError
from reticent.persistence.sealing import missing_secrets
from reticent.persistence.storage import MANIFEST_FILE, load_model, read_metadata
from reticent.persistence.versions import (
    all_versions,
    current_version,
    find_version,
    make_current,
    served_before,
    versions,
)
from reticent.schemas.models import Version
from reticent.schemas.notices import Notice
from reticent.wording.notices import operations


def versions_in(folder: Path) -> list[str]:
    """As ``versions``, for a folder that a user named."""
    try:
        if (folder / MANIFEST_FILE).exists():
            raise ModelError(f"{folder} is a version of a model. Name the folder above it.")
        if found := versions(folder):
            return found
    except OSError as error:
        raise ModelError(f"Cannot read the model {folder}: {error.strerror}.") from None
    raise ModelError(f"{folder} holds no version of a model. Name a folder such as models/NAME.")


def list_versions(folder: Path, current: str | None) -> list[Version]:
    """Oldest first."""
    listing = []
    for name in versions_in(folder):
        try:
            created, metadata = read_metadata(folder / name)
        except ModelError as error:
            listing.append(Version(name, name == current, problem=str(error)))
            continue
        version = Version(name, name == current, created, metadata.rule.name, metadata.patients)
        if lineage := metadata.lineage:
            local = metadata.is_recalibrated
            version = replace(
                version, parent=lineage.parent, check=lineage.check, recalibrated=local
            )
        listing.append(version)
    return listing


def _replaced(folder: Path, earlier: list[str], version: str) -> str:
    """Not simply the one before, which may be the very version that was rolled back from."""
    try:
        lineage = read_metadata(folder / version)[1].lineage
    except ModelError:
        lineage = None
    if lineage and lineage.parent in earlier:
        return lineage.parent
    return served_before(folder, earlier)


def roll_back(folder: Path, wanted: str | None) -> str:
    """Make a version current, by default the one that the current one replaced, if it loads."""
    found = versions_in(folder)
    if wanted is not None:
        version = find_version(folder, wanted)
    elif (current := current_version(folder)) != found[0]:
        version = _replaced(folder, found[: found.index(current)], current)
    else:
        raise ModelError(f"Version {found[0]} is current, and there is none before it.")
    load_model(folder / version)
    make_current(folder, version)
    return version


def versions_fitted_on(models: Path, patient: str) -> tuple[list[str], list[Notice]]:
    """Return, as MODEL/VERSION, the versions that were fitted on a patient, and warnings."""
    key, fitted, unchecked = keys_of_ids([patient]), [], []
    unopened = {}
    try:
        found = all_versions(models)
    except (ModelError, OSError):
        return [], [operations.models_unchecked(models)]
    for version in found:
        name = version.relative_to(models).as_posix()
        try:
            metadata = read_metadata(version)[1]
        except ModelError:
            unchecked.append(name)
            continue
        if are_among(key, metadata.fitted_on).any():
            fitted.append(name)
        elif metadata.unopened:
            unopened[name] = metadata
        elif not ((metadata.fitted_on and metadata.study.id) or metadata.study.simulated):
            unchecked.append(name)
    warnings = [operations.fitted_on_patient(fitted)] if fitted else []
    if unchecked:
        warnings.append(operations.versions_unchecked(unchecked))
    if unopened:
        files = missing_secrets(*unopened.values())
        warnings.append(operations.erasure_unchecked(list(unopened), files))
    return fitted, warnings
