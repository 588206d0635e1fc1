"""Reading a study from a TOML file, and writing one for a person to edit."""

import os
import re
import textwrap
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import ValidationError

from reticent.errors import StudyError
from reticent.schemas.features import Column
from reticent.schemas.inspection import ColumnSummary, Inspection
from reticent.study.fhir import FhirMapping
from reticent.study.schema import Study, explain, make_study
from reticent.study.visits import Visits
from reticent.tables.files import decode, read_bytes
from reticent.text import as_text, fold, visible

_PATH_KEYS = ("data", "dictionary")

_MAX_STUDY_BYTES = 2**20
# tomllib takes time and memory as the square of the number of parts in a dotted key.
_DEEP_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){16}""")
_IN_VISITS = {
    "horizon": "window",
    "competing": "competing",
    "time_unit": "unit",
    "date_format": "date_format",
}
_SETTLED_BY_LISTING = (
    "looks_like_leak",
    "looks_like_follow_up",
    "looks_like_id",
    "looks_like_weights",
)
_NOT_WRITTEN = {"name", "decimal", "missing", "declared"}
_INTRODUCTION = (
    "Train with: reticent train THIS-FILE --out models/NAME. Only the columns under [features] are "
    "used, so delete one to leave it out. A feature may also have min, max, unit, description, "
    "missing = [999] for its own codes, required = true, and recode for other spellings."
)


def is_study_file(path: Path) -> bool:
    return path.suffix.lower() == ".toml"


def open_study(source: str | os.PathLike[str], overrides: Mapping[str, Any]) -> Study:
    """Return the study in a TOML file, or a new one for a table, with ``overrides`` on top."""
    path = Path(source)
    if not is_study_file(path):
        return make_study({"data": path, **overrides})
    settings = read_toml(path)
    for key in _PATH_KEYS:
        if isinstance(settings.get(key), str):
            with suppress(RuntimeError, ValueError):  # a tilde before no user's name stays
                settings[key] = Path(settings[key]).expanduser()
            settings[key] = path.parent / settings[key]
    return make_study(overridden(settings, overrides), path.name)


def open_mapping(path: Path) -> FhirMapping:
    """Return the ``[fhir]`` of a TOML file, which may be a whole study."""
    if "fhir" not in (settings := read_toml(path)):
        raise StudyError(f"{path.name} has no [fhir] table.")
    try:
        return FhirMapping.model_validate(settings["fhir"])
    except ValidationError as error:
        raise StudyError(f"[fhir] in {path.name} is not valid. {explain(error)}.") from None


def read_toml(path: Path) -> dict[str, Any]:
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


def study_text(study: Study, found: Inspection, columns: Sequence[Column], folder: Path) -> str:
    """Return the TOML of a study, with each finding as a comment, for a file in ``folder``."""
    settings = study.model_dump(mode="json", exclude_defaults=True, exclude={"features"})
    for key in filter(settings.__contains__, _PATH_KEYS):
        relative = os.path.relpath(Path(settings[key]).resolve(), folder.resolve())
        settings[key] = Path(relative).as_posix()
    features = [column for column in found.columns if column.role == "feature"]
    names = {fold(column.name) for column in features}
    lines = [*comment(_INTRODUCTION), ""]
    for finding in found.findings:
        if fold(finding.column or "") not in names:
            lines += comment(f"{finding.severity.title()}: {finding.message}")
    if not (study.target or study.visits):
        lines.append('# target = "the column of the outcome"')
    lines.append(tomli_w.dumps(settings))
    read = {fold(column.name): column for column in columns}
    doubted = {fold(f.column or "") for f in found.findings if f.code in _SETTLED_BY_LISTING}
    with_rare = {fold(f.column or "") for f in found.findings if f.code == "rare_category"}
    for summary in features:
        stated = _feature_keys(study, summary.name, read.get(fold(summary.name)))
        if fold(summary.name) in with_rare:  # or the patients who have those would be refused
            stated.pop("categories", None)
        lines += _remarks(summary, found)
        table = tomli_w.dumps({"features": {summary.name: stated}})
        if fold(summary.name) in doubted:  # listing it would settle the doubt unread
            table = "".join(f"# {line}\n" for line in table.split("\n") if line)
        lines.append(table)
    return "\n".join(lines)


def _feature_keys(study: Study, name: str, column: Column | None) -> dict[str, Any]:
    stated = next((f for key, f in study.features.items() if fold(key) == fold(name)), None)
    if column is None:
        return stated.model_dump(exclude_defaults=True) if stated else {}
    settings = column.model_dump(exclude_defaults=True, exclude=_NOT_WRITTEN)
    missing = [code for code in column.missing if code not in study.missing_in(name)]
    return settings | ({"missing": missing} if missing else {})


def _remarks(summary: ColumnSummary, found: Inspection) -> Iterator[str]:
    ends = [as_text(end) for end in (summary.min, summary.max) if end is not None]
    seen = f"From {' to '.join(ends)} in the table. " if ends else ""
    yield f"# {seen}Missing in {summary.missing:,} of {found.rows:,} rows."
    for finding in found.findings:
        if fold(finding.column or "") == fold(summary.name):
            yield from comment(f"{finding.severity.title()}: {finding.message}")


def comment(text: str) -> list[str]:
    """A line break in a user's text would otherwise start a setting."""
    return [f"# {line}" for line in textwrap.wrap(visible(text), 98, break_on_hyphens=False)]
