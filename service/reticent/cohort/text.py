"""Files as bytes and text, and the spelling under which names are compared."""

import gzip
import re
import unicodedata
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from charset_normalizer import from_bytes

from reticent.errors import DataError

_WHOLE_NUMBER = re.compile(r"\+?(-?\d+)(?:[.,]0{1,2})?")
_INVISIBLE = re.compile("[\x00\u200b\ufeff]")


def check_size(size: int, path: Path, limit: int) -> None:
    if size > limit:
        raise DataError(f"{path.name} holds more than the limit of {limit // 2**20} MiB.")


@contextmanager
def reading(path: Path) -> Iterator[None]:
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
    with reading(path), path.open("rb") as file:
        content = file.read(limit + 1)
    check_size(len(content), path, limit)
    return content


def encoding_of(content: bytes, path: Path) -> str:
    """Name the codec for a UTF-8, UTF-16 or Windows-1252 file."""
    matches = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"])
    if not matches:
        raise not_text(path)
    # Bytes are never valid UTF-8 by accident, however much like prose another reading looks.
    encoding = max(matches, key=lambda match: match.encoding == "utf_8").encoding
    return "utf_8_sig" if encoding == "utf_8" else encoding


def decode(content: bytes, path: Path) -> str:
    return content.decode(encoding_of(content, path))


def not_text(path: Path) -> DataError:
    return DataError(f"{path.name} is not text in UTF-8, UTF-16 or Windows-1252.")


def tidy(text: str) -> str:
    """Remove what a reader cannot see: outer spaces, padding, and accents stored apart."""
    if text.isascii() and "\x00" not in text:
        return text.strip()
    return unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).strip()


def fold(text: str) -> str:
    """Return the spelling under which two names count as one: case and spacing are ignored."""
    return " ".join(unicodedata.normalize("NFKC", tidy(text)).casefold().split())


def fold_value(text: str) -> str:
    """As ``fold``, for labels and categories, where 1, +1 and 1.0 are also one value."""
    folded = fold(text)
    whole = _WHOLE_NUMBER.fullmatch(folded)
    return whole[1] if whole else folded


def as_text(value: str | float | bool) -> str:
    """Write a typed value as it would stand in a CSV file: 7.0 as 7, a boolean as True."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
        return str(int(value))
    return str(value)
