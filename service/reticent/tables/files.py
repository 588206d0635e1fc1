"""Files as bytes and as text."""

import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from charset_normalizer import from_bytes

from reticent.errors import DataError, Fault, TableError

WESTERN = "cp1252"
# Another script, read as Western letters, has whole words of accents, or symbols inside its words.
_OTHER_SCRIPT = re.compile(
    r"(?<![a-zA-Z])[\xc0-\xff]{2,}(?![a-zA-Z])|[^\x00-\x7f]{4}|[a-z][\xb3\xb9\xbc\xbe\xbf][a-z]"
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
    """Name the codec for a UTF-8, UTF-16 or Windows-1252 file."""
    matches = from_bytes(content, cp_isolation=["utf_8", "utf_16", WESTERN])
    # Bytes are never valid UTF-8 by accident, however much like prose another reading looks.
    best = max(matches, key=lambda match: match.encoding == "utf_8", default=None)
    if best is None or (best.encoding == WESTERN and _OTHER_SCRIPT.search(str(best))):
        raise not_text(path)
    return best.encoding


def decode(content: bytes, path: Path) -> str:
    return content.decode(encoding_of(content, path)).removeprefix("\ufeff")


def not_text(path: Path, encoding: str | None = None) -> TableError:
    start = f"is not text in {encoding or 'UTF-8, UTF-16 or Windows-1252'}. Give its encoding with"
    message, public = f"{start} --encoding, such as cp1251", f"{start} the encoding option"
    return TableError(Fault(path.name, message, public=public, code="unknown_encoding"))
