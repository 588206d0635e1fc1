"""A run of cells, held by Arrow. What is done to each of them is done here, in compiled code.

Arrow is imported on first use, which keeps a server small. Its own conversions from Python and
numpy would import pandas, so arrays cross over as buffers.
"""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from reticent.arrays import Bools, Floats, Ints
from reticent.text import as_text, tidy

Cell = str | float
"""Text as it was typed, or a number from a format that stores numbers."""

_DIGITS_ALIKE = bytes.maketrans(b"123456789", b"000000000")
_SPACES = "".join(filter(str.isspace, map(chr, range(128))))


@dataclass(frozen=True, eq=False)
class Cells:
    texts: Any
    """An Arrow array of large strings, without nulls. It is empty where a number is stored."""
    stored: Floats | None = None
    """The numbers that the format stores as such, if any, and NaN for the other cells."""
    _matches: dict[re.Pattern[str], Bools] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, cells: Sequence[Cell]) -> "Cells":
        texts = [c.encode(errors="backslashreplace") if isinstance(c, str) else b"" for c in cells]
        stored = np.array([math.nan if isinstance(c, str) else c for c in cells], np.float64)
        offsets = np.cumsum([0, *map(len, texts)], dtype=np.int64)
        return cls(_strings(offsets, b"".join(texts)), _if_any(stored))

    @classmethod
    def of_numbers(cls, stored: Floats) -> "Cells":
        return cls(_strings(np.zeros(len(stored) + 1, np.int64), b""), _if_any(stored))

    @classmethod
    def join(cls, parts: Sequence["Cells"]) -> "Cells":
        import pyarrow as pa

        texts = pa.concat_arrays([part.texts for part in parts])
        if all(part.stored is None for part in parts):
            return cls(texts)
        return cls(texts, np.concatenate([part._numbers() for part in parts]))

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, position: int) -> Cell:
        if self.stored is None or math.isnan(self.stored[position]):
            return str(self.texts[position].as_py())
        return float(self.stored[position])

    def __iter__(self) -> Iterator[Cell]:
        texts: list[str] = self.texts.to_pylist()
        if self.stored is None:
            return iter(texts)
        pairs = zip(texts, self.stored.tolist(), strict=True)
        return (text if math.isnan(number) else number for text, number in pairs)

    def between(self, start: int, end: int) -> "Cells":
        """A view, which keeps all the other cells in memory too."""
        return Cells(self.texts[start:end], None if self.stored is None else self.stored[start:end])

    def take(self, positions: ArrayLike) -> "Cells":
        import pyarrow as pa

        chosen = np.ascontiguousarray(positions, np.int64)
        indices = pa.Array.from_buffers(pa.int64(), len(chosen), [None, pa.py_buffer(chosen)])
        stored = None if self.stored is None else _if_any(self.stored[chosen])
        return Cells(self.texts.take(indices), stored)

    def where(self, chosen: Bools) -> "Cells":
        return self if chosen.all() else self.take(np.flatnonzero(chosen))

    @property
    def size(self) -> int:
        """Of all the texts, in bytes."""
        return int(self._offsets[-1] - self._offsets[0])

    @property
    def sizes(self) -> Ints:
        """Of the texts, in bytes."""
        return self._offsets[1:] - self._offsets[:-1]

    @property
    def is_filled(self) -> Bools:
        typed = self.sizes > 0
        return typed if self.stored is None else typed | ~np.isnan(self.stored)

    def longer_than(self, characters: int) -> Bools:
        if self.sizes.max(initial=0) <= characters:
            return np.zeros(len(self), np.bool_)
        return as_numpy(_compute().utf8_length(self.texts), np.int64) > characters

    def holds(self, text: str) -> bool:
        """Whether the texts, run together, contain this one."""
        return text.encode() in self._bytes()

    def shaped_like(self, pattern: re.Pattern[str]) -> Bools:
        """Which texts are of a form that takes any digit where it takes one.

        With all its digits alike, a column of numbers has few different texts to try.
        """
        if pattern not in self._matches:
            offsets = self._offsets
            alike = _strings(offsets - offsets[0], self._bytes().translate(_DIGITS_ALIKE))
            shapes, places = _distinct(alike)
            found = np.array([bool(pattern.fullmatch(shape)) for shape in shapes], np.bool_)
            self._matches[pattern] = found[places]
        return self._matches[pattern]

    def starting_with(self, text: str) -> Bools:
        return as_bools(_compute().starts_with(self.texts, text))

    def numbers(self, chosen: Bools, mark: str | None) -> Floats:
        """Return the stored numbers and the ``chosen`` texts as numbers, and NaN for the rest.

        Arrow rounds to the nearest double, as Python and every reader of JSON do.
        """
        numbers = self._numbers()
        if chosen.any():
            offsets, content = self._offsets, self._bytes()
            content = content.replace(b",", b".") if mark == "," else content
            texts = _strings(offsets - offsets[0], content, valid=chosen)
            np.copyto(numbers, as_numpy(texts.cast("float64"), np.float64), where=chosen)
        return numbers

    def unique(self) -> "Cells":
        """Each different text once."""
        return Cells(self.texts.unique())

    def distinct(self) -> tuple[list[Cell], Ints]:
        """Return each different cell, in order of first use, and every cell's place among those."""
        texts, places = _distinct(self.texts)
        if self.stored is None:
            return list(texts), places
        is_number = ~np.isnan(self.stored)
        places[is_number] = -1 - np.unique(self.stored[is_number], return_inverse=True)[1]
        _, firsts, places = np.unique(places, return_index=True, return_inverse=True)
        return list(self.take(np.sort(firsts))), firsts.argsort().argsort()[places]

    def distinct_texts(self) -> tuple[list[str], Ints]:
        """As ``distinct``, with the stored numbers written out. One may then equal a text."""
        if self.stored is None:
            return _distinct(self.texts)
        cells, places = self.distinct()
        return list(map(as_text, cells)), places

    def replaced(self, changes: Mapping[Any, Cell]) -> "Cells":
        if not changes:
            return self
        cells, places = self.distinct()
        return Cells.of([changes.get(cell, cell) for cell in cells]).take(places)

    def edited(self, chosen: Bools, edit: Callable[[str], str]) -> "Cells":
        """Edit the ``chosen`` texts, each different one once."""
        if not chosen.any():
            return self
        texts, places = self.where(chosen).distinct()
        positions = np.arange(len(self))
        positions[chosen] = len(self) + places
        return Cells.join([self, Cells.of([edit(str(text)) for text in texts])]).take(positions)

    def tidied(self) -> "Cells":
        """As ``tidy`` leaves each text."""
        content = self._bytes()
        if content.isascii() and np.frombuffer(content, np.uint8).min(initial=255) > ord(" "):
            return self
        trimmed = Cells(_compute().ascii_trim(self.texts, _SPACES), self.stored)
        if content.isascii() and b"\x00" not in content:
            return trimmed
        is_ascii = as_bools(_compute().string_is_ascii(self.texts))
        return trimmed.edited(~is_ascii | (self.counts_of("\x00") > 0), tidy)

    def counts_of(self, text: str) -> Ints:
        return as_numpy(_compute().count_substring(self.texts, text), np.int64)

    def _numbers(self) -> Floats:
        return np.full(len(self), np.nan) if self.stored is None else self.stored.copy()

    @cached_property
    def _offsets(self) -> Ints:
        start = 8 * self.texts.offset
        return np.frombuffer(self.texts.buffers()[1], np.int64, len(self) + 1, start)

    def _bytes(self) -> bytes:
        offsets = self._offsets
        return bytes(memoryview(self.texts.buffers()[2] or b"")[offsets[0] : offsets[-1]])


def as_numpy(array: Any, kind: type[np.generic]) -> NDArray[Any]:
    """A view of an Arrow array of numbers. What stands in place of a null is arbitrary."""
    start = array.offset * np.dtype(kind).itemsize
    return np.frombuffer(array.buffers()[1] or b"", kind, len(array), start)


def as_bools(array: Any) -> Bools:
    return as_numpy(array.cast("uint8"), np.bool_)


def release_memory() -> None:
    """Give back what reading has freed, which other threads could not use again."""
    import pyarrow as pa

    pa.default_memory_pool().release_unused()


def _distinct(texts: Any) -> tuple[list[str], Ints]:
    encoded = texts.dictionary_encode()
    return encoded.dictionary.to_pylist(), as_numpy(encoded.indices, np.int32).astype(np.intp)


def _strings(offsets: NDArray[np.int64], content: bytes, valid: Bools | None = None) -> Any:
    import pyarrow as pa

    bitmap = None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))
    buffers = [bitmap, pa.py_buffer(offsets), pa.py_buffer(content)]
    return pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)


def _if_any(stored: Floats) -> Floats | None:
    return None if np.isnan(stored).all() else stored


def _compute() -> Any:
    import pyarrow.compute

    return pyarrow.compute
