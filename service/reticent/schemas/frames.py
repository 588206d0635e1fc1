"""Patients as Python callers give them: a pandas DataFrame, or mappings."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

from reticent.errors import DataError, quoted

if TYPE_CHECKING:
    from pandas import DataFrame, Series

Patients: TypeAlias = "DataFrame | Series | Mapping[str, Any] | Iterable[Mapping[str, Any]]"


def as_records(patients: Any) -> list[Mapping[str, Any]]:
    """Return mappings as they are, and a pandas DataFrame's rows with None for its gaps."""
    if hasattr(patients, "to_frame"):  # a Series, which is one row
        patients = patients.to_frame().T
    if hasattr(patients, "notna"):
        if not patients.columns.is_unique:
            twice = patients.columns[patients.columns.duplicated()][0]
            raise DataError(f"The DataFrame has more than one column named {quoted(str(twice))}.")
        patients = patients.astype(object).where(patients.notna(), None).to_dict("records")
    several = isinstance(patients, Iterable) and not isinstance(patients, Mapping)
    records = list(patients) if several else [patients]
    if not all(isinstance(record, Mapping) for record in records):
        raise DataError("Expected a pandas DataFrame, or one mapping of name to value per patient.")
    return records


def as_requested(record: Mapping[str, Any]) -> dict[str, Any]:
    """Give a patient, or an earlier visit, the shape that it has in a request to /predict.

    It may have that shape already, or hold ``as_of`` and ``history`` beside its features.
    """
    patient = dict(record)
    if not isinstance(patient.get("features"), Mapping):
        features, patient = patient, {}
        if "as_of" in features:
            patient["as_of"] = features.pop("as_of")
        # A feature may be called history too, but holds no list.
        if (held := features.get("history")) is None or _is_several(held):
            patient["history"] = features.pop("history", None)
        patient["features"] = features
    if (history := patient.pop("history", None)) is not None:
        patient["history"] = list(map(as_requested, as_records(history)))
    return patient


def _is_several(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


def categorical_columns(patients: Any) -> list[str]:
    """The columns that a DataFrame holds as categories, even if they look like numbers."""
    kinds = patients.dtypes if hasattr(patients, "columns") else {}
    return [str(name) for name, kind in kinds.items() if str(kind) == "category"]


def index_of(patients: Any) -> Any:
    """The labels of a DataFrame's rows, or of the one row that a Series is. Otherwise None."""
    frame = patients.to_frame().T if hasattr(patients, "to_frame") else patients
    return frame.index if hasattr(frame, "notna") else None
