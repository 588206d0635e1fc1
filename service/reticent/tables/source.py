"""A table's file, which can be read more than once without being held in memory."""

import gzip
import io
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Self, cast

from reticent.errors import DataError, row_error
from reticent.schemas.notices import Notice
from reticent.tables.files import WESTERN, check_size, encoding_of, file_errors, not_text
from reticent.tables.limits import LONGEST_ROW, WHOLE, Limits
from reticent.wording.notices import table_notices

SEPARATORS = ",;\t| "

_CHUNK_BYTES = 2**16
_OPENING_BYTES, _EXCERPT_BYTES = 2**20, 4 * 2**20


@dataclass(frozen=True)
class Source:
    path: Path
    limits: Limits
    size: int
    """As stored."""
    gzipped: bool = False
    content: bytes | None = None
    """Where given, the path is only a name."""
    encoding: str | None = None
    """As the user stated it."""

    @classmethod
    def at(cls, path: Path, limits: Limits, encoding: str | None = None) -> Self:
        gzipped = path.suffix.lower() == ".gz"
        with file_errors(path):
            if path.is_file():
                return cls(path, limits, path.stat().st_size, gzipped, None, encoding)
            with path.open("rb") as pipe:  # which gives its bytes only once
                content = pipe.read(WHOLE.size + 1)
        check_size(len(content), path, WHOLE.size)
        return cls(path, limits, len(content), gzipped, content, encoding)

    @property
    def name(self) -> str:
        return self.path.name

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        self.limits.check(self.name, size=self.size)
        with (
            file_errors(self.path),
            self.path.open("rb") if self.content is None else io.BytesIO(self.content) as file,
        ):
            yield cast(IO[bytes], gzip.GzipFile(fileobj=file)) if self.gzipped else file

    def held(self) -> Self:
        """With the limits of a table that is held in memory."""
        return self if self.limits.held else replace(self, limits=WHOLE)

    def whole(self) -> bytes:
        """For the formats that are read out of order."""
        return b"".join(replace(self, limits=WHOLE).chunks())

    def chunks(self) -> Iterator[bytes]:
        """Unpack the file for as long as it stays within the limits."""
        size = 0
        with self.open() as file:
            while chunk := file.read(_CHUNK_BYTES):
                size += len(chunk)
                self.limits.check_unpacked(self.name, size, self.size)
                yield chunk


@dataclass(frozen=True)
class Text:
    """A text file that has been measured, which refuses most oversized ones before any parsing."""

    source: Source
    encoding: str
    line_ends: int
    separators: Counter[str]

    @classmethod
    def of(cls, source: Source) -> Self:
        excerpt = bytearray()
        counts: Counter[str] = Counter()
        line_ends = unended = 0
        for chunk in source.chunks():
            if _tells_encoding(chunk, excerpt):
                excerpt += chunk
            counts.update({s: chunk.count(ord(s)) for s in SEPARATORS + "\r\n" if ord(s) in chunk})
            before, line_ends = line_ends, max(counts["\r"], counts["\n"])
            source.limits.check(source.name, rows=line_ends - 1)
            unended = 0 if b"\n" in chunk or b"\r" in chunk else unended + len(chunk)
            if unended > LONGEST_ROW:
                raise too_long(source.name, before + 1)
        encoding = source.encoding or encoding_of(bytes(excerpt), source.path)
        return cls(source, encoding, line_ends, counts)

    @property
    def notices(self) -> tuple[Notice, ...]:
        assumed = self.encoding == WESTERN and not self.source.encoding
        return (table_notices.encoding_assumed(),) if assumed else ()

    @contextmanager
    def open(self) -> Iterator[IO[str]]:
        try:
            with (
                self.source.open() as file,
                io.TextIOWrapper(file, self.encoding, newline="") as text,
            ):
                if text.read(1) != "\ufeff":
                    text.seek(0)
                yield text
        except (UnicodeError, LookupError):
            raise not_text(self.source.path, self.source.encoding) from None

    def head(self, characters: int) -> str:
        with self.open() as file:
            return file.read(characters)

    def lines(self) -> Iterator[str]:
        """With their endings."""
        with self.open() as file:
            yield from file


def too_long(source: str, row: int) -> DataError:
    return row_error(source, row, f"longer than the limit of {LONGEST_ROW // 2**20} MiB")


def _tells_encoding(chunk: bytes, excerpt: bytearray) -> bool:
    """ASCII is the same in every encoding, and a file's only accent may be in its last row."""
    if len(excerpt) < _OPENING_BYTES:
        return True
    within_character = not excerpt[-2:].isascii()
    room = _EXCERPT_BYTES * (4 if within_character else 1)
    return len(excerpt) < room and (within_character or not chunk.isascii())
