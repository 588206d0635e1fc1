"""Files as bytes and as text."""

import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from reticent.errors import DataError, Fault, TableError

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


def check_size(size: int, path: Path, limit: int) -> None:
    if size > limit:
        raise DataError(f"{path.name} holds more than the limit of {limit // 2**20} MiB.")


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
    """Read a small file, but never more than ``limit`` bytes."""
    with file_errors(path), path.open("rb") as file:
        content = file.read(limit + 1)
    check_size(len(content), path, limit)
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
    start = f"is not text in {encoding or 'UTF-8, UTF-16 or Windows-1252'}. Give its encoding with"
    message, public = f"{start} --encoding, such as cp1251", f"{start} the encoding option"
    return TableError(Fault(path.name, message, public=public, code="unknown_encoding"))
