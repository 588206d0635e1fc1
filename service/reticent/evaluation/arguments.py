"""What Python callers give in place of a command's table and flags."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from reticent.errors import StudyError, listed
from reticent.schemas.frames import as_records, categorical_columns
from reticent.tables import Table, table_from_records

_OF_A_TABLE = (
    *("target", "positive", "follow_up", "start", "time_unit", "date_format", "competing", "id"),
    *("missing", "decimal", "sheet", "encoding", "bounds", "baseline_event", "outcome_event"),
    *("repeats", "keep"),
)


def as_table(data: Any) -> Table:
    return table_from_records(as_records(data), categorical_columns(data))


def as_source(data: Any) -> Path | Table:
    return Path(data) if isinstance(data, str | os.PathLike) else as_table(data)


def as_names(names: str | Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def table_settings(function: str, settings: Mapping[str, Any], *more: str) -> dict[str, Any]:
    """Return the settings that say how another site's table is read, and refuse any others."""
    known = (*_OF_A_TABLE, *more)
    if unknown := [name for name in settings if name not in known]:
        raise StudyError(
            f"{function} has no setting {listed(unknown)}. It has {listed(known, 30)}."
        )
    flags = {name: value for name, value in settings.items() if value is not None}
    for name in ("missing", "keep"):
        if isinstance(flags.get(name), str | int | float):
            flags[name] = [flags[name]]
    return flags
