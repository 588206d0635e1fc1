"""Copying the site's secrets into a backup and out of one."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from reticent.backup.manifest import MODELS_FOLDER, SECRETS_FOLDER
from reticent.errors import ModelError
from reticent.persistence.sealing import missing_secrets
from reticent.persistence.site_secrets import keep_secret, read_secrets, secrets_folder
from reticent.persistence.storage import read_metadata
from reticent.persistence.versions import all_versions


def back_up_secrets(backup: Path, earlier: Iterable[Path]) -> list[str]:
    """Copy them all, and name any that the backup's models need and the site lacks.

    Those are taken from ``earlier`` backups, or a rotation would remove their last copy.
    """
    missing = _missing(backup / MODELS_FOLDER)
    found = read_secrets(secrets_folder())
    for place in earlier:
        found += [s for s in read_secrets(place / SECRETS_FOLDER) if s.file_name in missing]
    for secret in dict.fromkeys(found):
        keep_secret(secret, backup / SECRETS_FOLDER)
    return missing


def restore_secrets(backup: Path) -> None:
    """Add those that are lost or damaged. Any other stays, and goes on sealing new models."""
    present = read_secrets(secrets_folder())
    for secret in read_secrets(backup / SECRETS_FOLDER):
        if secret not in present:
            keep_secret(secret, secrets_folder())


def _missing(models: Path) -> list[str]:
    known = []
    for version in all_versions(models):
        with suppress(ModelError):  # a damaged version is a fault of its own
            known.append(read_metadata(version)[1])
    return missing_secrets(*known)
