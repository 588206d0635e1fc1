"""How large a table may be. docs/reference/tables.md lists these."""

import sys
from dataclasses import dataclass

from reticent.errors import DataError

LONGEST_ROW, LONGEST_CELL = 4 * 2**20, 2**17  # in characters

# Real tables pack up to about 30 to 1. Deflate can reach 1,000, and Parquet has no bound at all.
_MOST_PACKING = 100
_HARMLESS_BYTES = 16 * 2**20


class TooManyRowsError(DataError):
    """A table is longer than its limits allow."""


@dataclass(frozen=True)
class Limits:
    """Blank rows and empty cells count, because they take as long to read."""

    size: int
    """In bytes, after unpacking."""
    rows: int
    cells: int
    held: bool
    """Whether all of it will be in memory, so that a tiny file must not unpack to a huge one."""
    filled_rows: int = sys.maxsize
    """A lower limit for the rows under the header that are not blank."""

    def check(
        self, source: str, *, size: int = 0, rows: int = 0, filled_rows: int = 0, cells: int = 0
    ) -> None:
        if size > self.size:
            raise DataError(f"{source} holds more than the limit of {self.size // 2**20:,} MiB.")
        for count, most in ((rows, self.rows), (filled_rows, self.filled_rows)):
            if count > most:
                raise TooManyRowsError(f"{source} has more than the limit of {most:,} rows.")
        if cells > self.cells:
            raise DataError(f"{source} has more than the limit of {self.cells:,} cells.")

    def check_unpacked(self, source: str, size: int, packed: int) -> None:
        self.check(source, size=size)
        if self.held and size > max(_HARMLESS_BYTES, _MOST_PACKING * packed):
            raise DataError(
                f"{source} unpacks to more than {_MOST_PACKING} times its size. If it is sound, "
                "save it as plain CSV."
            )


WHOLE = Limits(size=256 * 2**20, rows=2_000_000, cells=50_000_000, held=True)
IN_BLOCKS = Limits(size=2_560 * 2**20, rows=20_000_000, cells=500_000_000, held=False)
