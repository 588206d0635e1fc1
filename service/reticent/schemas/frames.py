"""Patients as Python callers give them: a pandas DataFrame, or mappings."""

from collections.abc import Iterable, Mapping
from typing import Any

from reticent.errors import DataError


def as_records(patients: Any) -> list[Mapping[str, Any]]:
    """Return mappings as they are, and a pandas DataFrame's rows with None for its gaps."""
    if hasattr(patients, "notna"):
        patients = patients.astype(object).where(patients.notna(), None).to_dict("records")
    records = list(patients) if isinstance(patients, Iterable) else [patients]
    if not all(isinstance(record, Mapping) for record in records):
        raise DataError("Expected a pandas DataFrame, or one mapping of name to value per patient.")
    return records


def categorical_columns(patients: Any) -> list[str]:
    """The columns that a DataFrame holds as categories, even if they look like numbers."""
    kinds = getattr(patients, "dtypes", {})
    return [str(name) for name, kind in kinds.items() if str(kind) == "category"]
