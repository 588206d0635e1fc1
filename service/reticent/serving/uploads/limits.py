"""Holding an upload to the limits of any request, before it is unpacked into cells."""

import gzip
import io
import re
import zipfile
import zlib
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from reticent.errors import DataError
from reticent.serving.errors import ApiError
from reticent.tables import NATIVE, PARQUET, WORKBOOK
from reticent.tables.grid import HEADER_SEARCH_ROWS, MAX_COLUMNS

_FILLED_LINE = re.compile(rb'[^\s,;|"\x00][^\r\n]*')
_LINES_PER_PATIENT = 20  # a quoted cell may hold several


@dataclass(frozen=True)
class Limits:
    size: int
    """In bytes."""
    patients: int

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
        if extension in WORKBOOK:
            self._screen_workbook(content)
        elif extension in PARQUET:
            self._screen_parquet(content)
        elif extension not in NATIVE:  # whose reader has limits of its own
            self._screen_text(content)

    def check_patients(self, count: int) -> None:
        if count > self.patients:
            raise self._too_many()

    def _screen_text(self, content: bytes) -> None:
        # ARFF has a line for each column.
        most = HEADER_SEARCH_ROWS + MAX_COLUMNS + _LINES_PER_PATIENT * self.patients
        if next(islice(_FILLED_LINE.finditer(content), most, None), None):
            raise self._too_many()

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
            self.check_patients(file.metadata.num_rows)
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

    def _too_many(self) -> ApiError:
        message = f"A table for this model may hold {self.patients:,} patients at most."
        return ApiError(413, "too_many_patients", message)
