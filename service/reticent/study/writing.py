"""Writing a study file for a person to edit, from what an inspection found."""

import os
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import tomli_w

from reticent.schemas.features import Column
from reticent.schemas.tables import ColumnSummary, Inspection
from reticent.study.files import PATH_KEYS
from reticent.study.schema import Study
from reticent.text import as_text, fold, visible

_SETTLED_BY_LISTING = ("looks_like_leak", "looks_like_follow_up", "looks_like_id")
_NOT_WRITTEN = {"name", "decimal", "missing", "declared"}
_INTRODUCTION = (
    "Train with: reticent train THIS-FILE --out models/NAME. Only the columns under [features] are "
    "used, so delete one to leave it out. A feature may also have min, max, unit, description, "
    "missing = [999] for its own codes, required = true, and recode for other spellings."
)


def study_text(study: Study, found: Inspection, columns: Sequence[Column], folder: Path) -> str:
    """Return the TOML of a study, with each finding as a comment, for a file in ``folder``."""
    settings = study.model_dump(mode="json", exclude_defaults=True, exclude={"features"})
    for key in filter(settings.__contains__, PATH_KEYS):
        relative = os.path.relpath(Path(settings[key]).resolve(), folder.resolve())
        settings[key] = Path(relative).as_posix()
    features = [column for column in found.columns if column.role == "feature"]
    names = {fold(column.name) for column in features}
    lines = [*_comment(_INTRODUCTION), ""]
    for finding in found.findings:
        if fold(finding.column or "") not in names:
            lines += _comment(f"{finding.severity.title()}: {finding.message}")
    if not (study.target or study.visits):
        lines.append('# target = "the column of the outcome"')
    lines.append(tomli_w.dumps(settings))
    read = {fold(column.name): column for column in columns}
    doubted = {fold(f.column or "") for f in found.findings if f.code in _SETTLED_BY_LISTING}
    with_rare = {fold(f.column or "") for f in found.findings if f.code == "rare_category"}
    for summary in features:
        stated = _settings(study, summary.name, read.get(fold(summary.name)))
        if fold(summary.name) in with_rare:  # or the patients who have those would be refused
            stated.pop("categories", None)
        lines += _remarks(summary, found)
        table = tomli_w.dumps({"features": {summary.name: stated}})
        if fold(summary.name) in doubted:  # listing it would settle the doubt unread
            table = "".join(f"# {line}\n" for line in table.split("\n") if line)
        lines.append(table)
    return "\n".join(lines)


def _settings(study: Study, name: str, column: Column | None) -> dict[str, Any]:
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
            yield from _comment(f"{finding.severity.title()}: {finding.message}")


def _comment(text: str) -> list[str]:
    """A line break in a user's text would otherwise start a setting."""
    return [f"# {line}" for line in textwrap.wrap(visible(text), 98, break_on_hyphens=False)]
