"""A fitted part as plain arrays, each named ``PART/FIELD``.

A part is a dataclass, and its fields' names and types are its saved layout. They are in users'
files, so changing one takes a new format number.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar, get_type_hints

import numpy as np

from reticent.arrays import Bools, ByClass, Bytes, Floats, Ints, Matrix
from reticent.classifiers import REGISTRY

Part = TypeVar("Part")

_ARRAYS: dict[Any, tuple[type, int | None]] = {
    float: (np.float64, 0),
    int: (np.int64, 0),
    bool: (np.bool_, 0),
    Floats: (np.float64, 1),
    Ints: (np.int64, 1),
    Bools: (np.bool_, 1),
    Bytes: (np.uint8, 1),
    Matrix: (np.float64, 2),
    ByClass: (np.float64, None),
}


def layout(kind: type) -> dict[str, tuple[type, int | None]]:
    """Return each field's type of element and number of dimensions."""
    return {name: _ARRAYS[hint] for name, hint in get_type_hints(kind, include_extras=True).items()}


def as_arrays(parts: Mapping[str, Any]) -> dict[str, Any]:
    arrays = {}
    for name, part in parts.items():
        if isinstance(part, np.ndarray):
            arrays[name] = part
            continue
        for field, (dtype, _) in layout(type(part)).items():
            arrays[f"{name}/{field}"] = np.asarray(getattr(part, field), dtype=dtype)
    return arrays


@dataclass(frozen=True)
class SavedParts:
    arrays: Mapping[str, Any]
    prefix: str = ""

    def __contains__(self, name: str) -> bool:
        return any(key.startswith(f"{self.prefix}{name}/") for key in self.arrays)

    def array(self, name: str) -> Any:
        """Return None if there is no such array."""
        return self.arrays.get(self.prefix + name)

    def scorers(self, classifiers: Iterable[str], classes: int = 2) -> dict[str, Any]:
        kinds = {name: REGISTRY[name].scorer_of(classes) for name in classifiers}
        return {name: self.read(kind, f"classifiers/{name}") for name, kind in kinds.items()}

    def read(self, kind: type[Part], name: str) -> Part:
        """Build a part, or raise ``KeyError`` or ``ValueError``. A file never chooses the class."""
        values = []
        for field, (dtype, dimensions) in layout(kind).items():
            array = self.arrays[f"{self.prefix}{name}/{field}"]
            if dimensions not in (array.ndim, None) or not np.can_cast(array.dtype, dtype):
                raise ValueError(f"{name}/{field} has the wrong type or shape")
            array = array.astype(dtype, copy=False)
            values.append(array if array.ndim else array.item())
        return kind(*values)
