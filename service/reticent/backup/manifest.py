"""What a backup says of itself in ``manifest.json``, beside the records, models and secrets."""

import hashlib
from datetime import datetime
from pathlib import Path

from pydantic import BaseModel, ValidationError

from reticent.errors import ReticentError

FORMAT = 1
MANIFEST_FILE, RECORDS_FILE, MODELS_FOLDER = "manifest.json", "records.db", "models"
SECRETS_FOLDER = "secrets"
UNFINISHED = ".unfinished-"
"""Starts the name of a folder in which a backup is being made or removed."""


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
    unread: list[str] = []
    """The folders among the models that could not be read."""
    missing_secrets: list[str] = []
    """Those that its models need and it does not hold. They may be another site's."""
    emptied: bool = False
    """Whether it has no prediction, although a backup beside it had some."""
    sound: bool | None = None
    """As it was found when it was made. None is from a release that promised to remove nothing."""

    @property
    def dated_name(self) -> str:
        return f"{self.created:%Y%m%dT%H%M%S.%f}"[:-3] + "Z"


def checksums(folder: Path) -> dict[str, str]:
    found = {}
    inside = [*(folder / MODELS_FOLDER).rglob("*"), *(folder / SECRETS_FOLDER).rglob("*")]
    for path in sorted([folder / RECORDS_FILE, *inside]):
        if path.is_file():
            with path.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
            found[path.relative_to(folder).as_posix()] = digest
    return found


def read_manifest(folder: Path) -> Manifest:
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
