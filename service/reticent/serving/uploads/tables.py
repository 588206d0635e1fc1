"""An uploaded table: read within a request's limits, and refused without quoting a cell."""

import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from reticent.advice import UPLOAD_OPTIONS, without_flags
from reticent.cohort.inputs.key_columns import Reading
from reticent.cohort.inputs.tables import Block, TableReader
from reticent.errors import DataError, Fault, TableError
from reticent.schemas.notices import Notice
from reticent.schemas.records import OutcomeTableOptions
from reticent.schemas.requests import FieldProblem, OpenChoice
from reticent.schemas.tables import TableOptions
from reticent.serving.errors import ApiError
from reticent.tables import PARQUET, ZIPPED, Blocks, Table, blocks_from_bytes, extension_of
from reticent.tables.grid import joined
from reticent.tables.limits import TooManyRowsError
from reticent.tables.native import SPREADSHEETS, STATISTICAL

_ENDING = re.compile(r"(\.[a-z0-9]+)?(\.gz)?\Z")
_ROWS_PER_RECORD = 20  # in a REDCap export, with its events and repeats
_SPARE_ROWS = 100


@dataclass(frozen=True)
class Limits:
    size: int
    """In bytes."""
    patients: int
    joined: bool = False
    """Whether the model was trained on a table with several rows for each patient."""

    @property
    def rows(self) -> int:
        """Where reading stops. There is room for units, notes and a header on every page."""
        most = self.patients * (_ROWS_PER_RECORD if self.joined else 1)
        return most + most // 10 + _SPARE_ROWS

    def gunzip(self, body: bytes) -> bytes:
        try:
            with gzip.open(io.BytesIO(body)) as file:
                content = file.read(self.size + 1)
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise DataError("The table is not a complete gzip file.") from None
        self._check_size(len(content))
        return content

    def screen(self, content: bytes, extension: str) -> None:
        """Refuse what is plainly too large. A damaged file is left for its reader to explain."""
        if extension in ZIPPED:
            self._screen_workbook(content)
        elif extension in PARQUET:
            self._screen_parquet(content)

    def check_patients(self, count: int) -> None:
        if count > self.patients:
            raise self._too_many()

    def too_many_rows(self) -> ApiError:
        return self._too_many(f"The table has over {self.rows:,} rows. ")

    def _screen_workbook(self, content: bytes) -> None:
        with (
            suppress(zipfile.BadZipFile, NotImplementedError, ValueError),
            zipfile.ZipFile(io.BytesIO(content)) as archive,
        ):
            self._check_size(sum(member.file_size for member in archive.infolist()))

    def _screen_parquet(self, content: bytes) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        with suppress(pa.ArrowException, OSError, ValueError):
            file = pq.ParquetFile(io.BytesIO(content))
            if file.metadata.num_rows > self.rows:
                raise self.too_many_rows()
            groups = map(file.metadata.row_group, range(file.metadata.num_row_groups))
            chunks = [group.column(n) for group in groups for n in range(group.num_columns)]
            stored = sum(max(chunk.total_uncompressed_size, chunk.num_values) for chunk in chunks)
            self._check_size(stored)
            # A value that is stored once can fill every row, so count in batches that must fit.
            size = 0
            for batch in file.iter_batches(self.size // max(stored, 1), use_threads=False):
                size += batch.nbytes
                self._check_size(size)

    def _check_size(self, size: int) -> None:
        if size > self.size:
            message = f"Unpacked, the table is over the limit of {self.size:,} bytes."
            raise ApiError(413, "body_too_large", message)

    def _too_many(self, start: str = "") -> ApiError:
        message = f"{start}A table for this model may hold {self.patients:,} patients at most."
        return ApiError(413, "too_many_patients", message)


@dataclass(frozen=True)
class UploadedFile:
    """Only a helper process may open it: see ``Readers``."""

    body: bytes
    options: TableOptions | OutcomeTableOptions
    names: list[str]
    """The columns by which its header is found."""
    limits: Limits

    @property
    def path(self) -> Path:
        """Only the ending is kept, and nothing opens this path."""
        ending = _ENDING.search(self.options.filename.lower())
        return Path(f"table{ending[0] if ending else ''}")

    @property
    def may_corrupt_memory(self) -> bool:
        """A forged file can do that in a compiled reader, and so change the next file's values."""
        return extension_of(self.path) in STATISTICAL | SPREADSHEETS

    @contextmanager
    def open(self) -> Iterator[Blocks]:
        path, limits = self.path, self.limits
        with self.refusing():
            content = limits.gunzip(self.body) if path.suffix == ".gz" else self.body
            if extension_of(path) == ".csv" and content.startswith(b"PK\x03\x04"):
                raise DataError(
                    "The table seems to be a workbook, so end its filename in .xlsx or .ods."
                )
            limits.screen(content, extension_of(path))
            how = self.options.sheet, self.options.encoding
            yield blocks_from_bytes(content, path, self.names, *how, limits.size, limits.rows)

    @contextmanager
    def refusing(self) -> Iterator[None]:
        """A ``DataError`` about this file becomes an ``ApiError``."""
        try:
            yield
        except TooManyRowsError:
            raise self.limits.too_many_rows() from None
        except DataError as error:
            raise _refusal(error, self.path.name, self.names) from None


def read_patients(
    file: UploadedFile, reader: TableReader, reading: Reading
) -> tuple[Block, str | None, list[Notice]]:
    """Return the patients, the column that names them, and what the user should know."""
    with file.open() as blocks:
        patients = reader.read(blocks, reading)
    whole = patients.whole()
    file.limits.check_patients(len(whole.ids))
    return whole, patients.id_column, patients.notices


def read_whole(file: UploadedFile, narrow: Callable[[Table], Table]) -> Table:
    """``narrow`` drops the columns that are not needed, which would only burden the worker."""
    with file.open() as blocks:
        table = joined(blocks())
        file.limits.check_patients(len(table))
        return narrow(table)


def _refusal(error: DataError, source: str, features: Sequence[str]) -> ApiError:
    """Only a ``TableError`` can quote a cell, and each of its faults has a form that does not."""
    if not isinstance(error, TableError):
        message = without_flags(str(error).replace(source, "The table", 1), UPLOAD_OPTIONS)
        return ApiError(422, "invalid_table", message)
    is_all_said = len(error.cells) == 1 and not (error.cells[0].rows or error.cells[0].choice)
    problems = [] if is_all_said else [_problem(fault, features) for fault in error.cells]
    first = error.cells[0].line("The table", public=True)
    more = " The list of problems has more." if len(problems) > 1 else ""
    return ApiError(422, "invalid_table", f"{first}{more} {error.remainder}".strip(), problems)


def _problem(fault: Fault, features: Sequence[str]) -> FieldProblem:
    problem = FieldProblem(
        location=fault.place or "table",
        patient=None,
        field=fault.column if fault.column in features else None,
        message=fault.words(public=True) if fault.rows else fault.line("The table", public=True),
    )
    if fault.choice is None:
        return problem
    return OpenChoice(
        **vars(problem), option=fault.choice.option, choices=list(fault.choice.values)
    )
