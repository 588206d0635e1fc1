"""A site's own FHIR mappings for a model: ``models/NAME/mappings/0001-DIGEST.json``.

The newest one takes the place of the study's, for every version of the model. None ever changes.
"""

import hashlib
import json
import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

from reticent.errors import ModelError, StudyError, quoted
from reticent.model.metadata import Metadata
from reticent.persistence.versions import MAPPINGS_FOLDER, write_note
from reticent.study.fhir import FhirMapping, check_mapping

FROM_THE_STUDY = "study"

_FORMAT = 1
_NAME = re.compile(r"(\d{4,})-[0-9a-f]{8}")


class StoredMapping(BaseModel):
    format: int
    created: datetime
    mapping: FhirMapping | None
    """None goes back to the study's."""


class NamedMapping(NamedTuple):
    name: str
    mapping: FhirMapping


def mapping_names(folder: Path) -> list[str]:
    """Oldest first."""
    found = (_NAME.fullmatch(path.stem) for path in (folder / MAPPINGS_FOLDER).glob("*.json"))
    return [name for _, name in sorted((int(match[1]), match[0]) for match in found if match)]


def read_mapping(folder: Path, name: str) -> StoredMapping:
    try:
        content = (folder / MAPPINGS_FOLDER / f"{name}.json").read_bytes()
        stored = StoredMapping.model_validate_json(content)
        if stored.format == _FORMAT and name.endswith(_digest(json.loads(content))):
            return stored
    except (OSError, ValueError):
        pass
    raise ModelError(
        f"Mapping {name} of {quoted(folder.name)} was changed, or is of a newer release."
    )


def current_mapping(folder: Path, metadata: Metadata) -> NamedMapping | None:
    """A site's mapping that does not fit is refused: the study's would read other codes."""
    names = mapping_names(folder)
    if not names or (mapping := read_mapping(folder, names[-1]).mapping) is None:
        return NamedMapping(FROM_THE_STUDY, fhir) if (fhir := metadata.study.fhir) else None
    try:
        check_fit(mapping, metadata)
    except StudyError as error:
        raise ModelError(
            f"Mapping {names[-1]} of {quoted(folder.name)} is refused, so no chart is read. {error}"
        ) from None
    return NamedMapping(names[-1], mapping)


def check_fit(mapping: FhirMapping, metadata: Metadata) -> None:
    check_mapping(mapping, metadata.columns, metadata.classes)
    if mapping.diagnosis == bool(metadata.study.years_ahead):
        raise StudyError("[fhir] has diagnosis = true if, and only if, the model has no horizon.")


def publish_mapping(folder: Path, mapping: FhirMapping | None) -> str:
    stored = StoredMapping(format=_FORMAT, created=datetime.now(UTC), mapping=mapping)
    content = stored.model_dump(mode="json", exclude_defaults=True)
    number = 1 + max((int(name.partition("-")[0]) for name in mapping_names(folder)), default=0)
    try:
        (folder / MAPPINGS_FOLDER).mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        raise ModelError(f"Cannot write in {folder}: {error.strerror}.") from None
    name = f"{number:04d}-{_digest(content)}"
    write_note(folder / MAPPINGS_FOLDER / f"{name}.json", content)
    return name


def _digest(content: dict[str, Any]) -> str:
    """Records name a mapping, so one that was edited in place must not pass under that name."""
    return hashlib.sha256(repr(content["mapping"]).encode()).hexdigest()[:8]
