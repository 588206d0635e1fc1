"""Reading a study from a TOML file."""

import os
import re
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from reticent.errors import StudyError
from reticent.study.fhir import FhirMapping
from reticent.study.keys import explain
from reticent.study.schema import Study, make_study
from reticent.study.visits import Visits
from reticent.tables.files import decode, read_bytes

PATH_KEYS = ("data", "dictionary")

_MAX_STUDY_BYTES = 2**20
# tomllib takes time and memory as the square of the number of parts in a dotted key.
_DEEP_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){16}""")
_IN_VISITS = {
    "horizon": "window",
    "competing": "competing",
    "time_unit": "unit",
    "date_format": "date_format",
}


def is_study_file(path: Path) -> bool:
    return path.suffix.lower() == ".toml"


def open_study(source: str | os.PathLike[str], overrides: Mapping[str, Any]) -> Study:
    """Return the study in a TOML file, or a new one for a table, with ``overrides`` on top."""
    path = Path(source)
    if not is_study_file(path):
        return make_study({"data": path, **overrides})
    settings = _read_toml(path)
    for key in PATH_KEYS:
        if isinstance(settings.get(key), str):
            with suppress(RuntimeError, ValueError):  # a tilde before no user's name stays
                settings[key] = Path(settings[key]).expanduser()
            settings[key] = path.parent / settings[key]
    return make_study(overridden(settings, overrides), path.name)


def open_mapping(path: Path) -> FhirMapping:
    """Return the ``[fhir]`` of a TOML file, which may be a whole study."""
    if "fhir" not in (settings := _read_toml(path)):
        raise StudyError(f"{path.name} has no [fhir] table.")
    try:
        return FhirMapping.model_validate(settings["fhir"])
    except ValidationError as error:
        raise StudyError(f"[fhir] in {path.name} is not valid. {explain(error)}.") from None


def _read_toml(path: Path) -> dict[str, Any]:
    text = decode(read_bytes(path, _MAX_STUDY_BYTES), path)
    if _DEEP_KEY.search(text):
        raise StudyError(f"{path.name} has a key that is nested too deeply.")
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise StudyError(f"{path.name} is not valid TOML: {error}.") from None


def overridden(settings: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Put flags on top of a study. Those about follow-up go to its ``[visits]``, if it has one."""
    visits = overrides.get("visits", settings.get("visits"))
    moved = {name: key for name, key in _IN_VISITS.items() if name in overrides}
    if not (moved and isinstance(visits, Mapping | Visits)) or "follow_up" in overrides:
        return {**settings, **overrides}
    visits = dict(visits) | {key: overrides[name] for name, key in moved.items()}
    rest = {name: value for name, value in {**settings, **overrides}.items() if name not in moved}
    return rest | {"visits": visits}
