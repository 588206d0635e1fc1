"""Files as bytes and as text. That of a table can be read again without being held in memory."""

import gzip
import io
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Self, cast

from reticent.errors import DataError, Fault, TableError, row_error
from reticent.schemas.notices import Notice
from reticent.tables.limits import LONGEST_ROW, WHOLE, Limits
from reticent.wording.notices import table_notices

WESTERN = "cp1252"
_UTF_16_MARK = re.compile(rb"\xfe\xff|\xff\xfe(?!\x00\x00)")  # with the zeros, it is UTF-32's
_NOT_WESTERN = re.compile(
    rb"""
    [\x81\x8d\x8f\x90\x9d]                        # bytes that Windows-1252 does not use
    | (?<![a-zA-Z]) [\xc0-\xff]{2,} (?![a-zA-Z])  # a whole word of accents, as Cyrillic gives
    | [\x80-\xff]{4} | [\xa1\xa8] [\xa1-\xbf]     # runs of accents or symbols, as Chinese gives
    | [a-z] [\x82\x84\x86-\x89\x98\x99\xa1-\xa6\xb3\xb9\xbc\xbe\xbf] [a-z]  # a symbol in a word
    | [\xc2-\xc5] [\x80-\xbf] | \xe2\x80          # UTF-8, in a file that mixes encodings
    | (?: [^\x00] \x00 ){4}                       # UTF-16 without its byte-order mark
    """,
    re.VERBOSE,
)
SEPARATORS = ",;\t| "

_CHUNK_BYTES = 2**16
_OPENING_BYTES, _EXCERPT_BYTES = 2**20, 4 * 2**20


@contextmanager
def file_errors(path: Path) -> Iterator[None]:
    """Put the failures of reading a file into words."""
    if "\x00" in str(path):
        raise DataError("A file's name cannot hold a null character.")
    try:
        yield
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise DataError(f"{path.name} is not a complete gzip file.") from None
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from None


def read_bytes(path: Path, limit: int) -> bytes:
    """Read a file at once, but never more than ``limit`` bytes."""
    with file_errors(path), path.open("rb") as file:
        content = file.read(limit + 1)
    if len(content) > limit:
        raise DataError(f"{path.name} holds more than the limit of {limit // 2**20} MiB.")
    return content


def encoding_of(content: bytes, path: Path) -> str:
    """UTF-16 if it has the byte-order mark, UTF-8 if it is valid, and otherwise Windows-1252."""
    if _UTF_16_MARK.match(content):
        return "utf_16"
    with suppress(UnicodeDecodeError):  # other text is hardly ever valid UTF-8 by accident
        content.decode("utf_8")
        return "utf_8"
    if _NOT_WESTERN.search(content):
        raise not_text(path)
    return WESTERN


def decode(content: bytes, path: Path) -> str:
    try:
        return content.decode(encoding_of(content, path)).removeprefix("\ufeff")
    except UnicodeDecodeError:
        raise not_text(path) from None


def not_text(path: Path, encoding: str | None = None) -> TableError:
    tried = encoding or "UTF-8, UTF-16 or Windows-1252"
    message = f"is not text in {tried}. Give its encoding with --encoding, such as cp1251"
    return TableError(Fault(path.name, message, code="unknown_encoding"))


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
        content = read_bytes(path, WHOLE.size)  # a pipe gives its bytes only once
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
                io.TextIOWrapper(file, self.encoding) as text,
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
        """Each ends in a line feed, whatever the file uses."""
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
