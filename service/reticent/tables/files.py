"""Files as bytes and as text."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from charset_normalizer import from_bytes

from reticent.errors import DataError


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
