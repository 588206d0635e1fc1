"""The files of an export, and their lines. An error names a line and never quotes it."""

import gzip
import re
import zlib
from codecs import BOM_UTF8
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import orjson

from reticent.errors import DataError, quoted
from reticent.schemas.fhir import Json

LONGEST_LINE = 32 * 2**20
BATCH_BYTES = 2**20

_NDJSON = re.compile(r"[^.].*\.(ndjson|jsonl)(\.gz)?", re.IGNORECASE)
_LOG = re.compile(r"log\.", re.IGNORECASE)
_MANIFEST = re.compile(r"(?!\.).*manifest.*\.json", re.IGNORECASE)
_BESIDE_THE_DATA = ("error", "errors", "deleted")
_GZIP = b"\x1f\x8b"


class Files(NamedTuple):
    resources: list[Path]
    logs: list[Path]
    manifests: list[Path]


class Lines(NamedTuple):
    """Some lines of one file, which follow one another."""

    path: Path
    first: int
    lines: list[bytes]

    def objects(self) -> Iterator[tuple[int, bytes, Json]]:
        """Give the number, the text and the content of each that is not blank."""
        for number, line in enumerate(self.lines, self.first):
            if not (line := line.removeprefix(BOM_UTF8).strip()):
                continue
            try:
                content = orjson.loads(line)
            except orjson.JSONDecodeError:
                content = None
            if not isinstance(content, dict):
                raise damaged(self.path, number, "expected one whole JSON object, in UTF-8")
            yield number, line, content


def damaged(path: Path, number: int, problem: str) -> DataError:
    return DataError(f"{path}, line {number}: {problem}.")


def find_files(folder: Path) -> Files:
    """Other folders inside it are left alone, since they may hold the exports of other days."""
    try:
        inside = sorted(folder.iterdir())
        beside = [p for p in inside if p.name.lower() in _BESIDE_THE_DATA and p.is_dir()]
        reports = [path for each in beside for path in sorted(each.iterdir()) if _is_ndjson(path)]
    except (FileNotFoundError, NotADirectoryError):
        raise DataError(f"{folder} is not a folder. Give the one that holds the export.") from None
    except OSError as error:
        raise DataError(f"{error.filename} cannot be read: {error.strerror}.") from None
    found = list(filter(_is_ndjson, inside))
    if not (resources := [path for path in found if not _LOG.match(path.name)]):
        below = [p.name for p in inside if p not in beside and any(map(_is_ndjson, p.glob("*")))]
        hint = f" Its folder {quoted(below[0])} does." if below else ""
        raise DataError(f"{folder} holds no *.ndjson or *.ndjson.gz files of resources.{hint}")
    logs = [path for path in found if _LOG.match(path.name)]
    return Files(resources + reports, logs, [p for p in inside if _MANIFEST.fullmatch(p.name)])


def _is_ndjson(path: Path) -> bool:
    return bool(_NDJSON.fullmatch(path.name)) and not path.is_dir()


def read_lines(path: Path) -> Iterator[Lines]:
    batch, size = Lines(path, 1, []), 0
    try:
        with path.open("rb") as file:
            # By its content, since a client may unpack a file and keep its name.
            source = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP) else file
            while line := source.readline(LONGEST_LINE + 1):
                if len(line) > LONGEST_LINE:
                    problem = f"it is longer than the limit of {LONGEST_LINE >> 20} MB"
                    raise damaged(path, batch.first + len(batch.lines), problem)
                batch.lines.append(line)
                if (size := size + len(line)) >= BATCH_BYTES:
                    yield batch
                    batch, size = Lines(path, batch.first + len(batch.lines), []), 0
    except (EOFError, zlib.error, gzip.BadGzipFile):
        problem = "the gzip file is cut off or damaged. Download it again"
        raise damaged(path, batch.first + len(batch.lines), problem) from None
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}.") from None
    yield batch
