"""From the rows that a format's reader finds to a table, whole or in blocks."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import length_hint

from reticent.errors import DataError, Fault, TableError, quoted, row_error
from reticent.tables.grid import Cell, Row, Table, check_width, words_in
from reticent.tables.limits import Limits
from reticent.text import as_text, fold

BLOCK_BYTES = 8 * 2**20

_BYTES_PER_CELL = 60  # besides its text
_TOTALS = frozenset({"total", "totals", "grand total", "sum"})


@dataclass(frozen=True)
class Layout:
    """A header, and a way to read the rows under it. The last four fields are ``Table``'s."""

    source: str
    limits: Limits
    header: Row
    body: Callable[[], Iterable[Row]]
    ragged: bool = False
    """Only a spreadsheet's rows may differ in length."""
    semicolons: bool = False
    outcome: str | None = None
    categories: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    sparse: bool = False

    def table(self) -> Table:
        columns: dict[str, list[Cell]] = {}
        numbers: list[int] = []
        unnamed: set[int] = set()
        for block in self.blocks():
            for name, cells in block.columns.items():
                # Equal cells share one object, which saves most of the memory and much time.
                shared: dict[Cell, Cell] = {}
                columns.setdefault(name, []).extend(map(shared.setdefault, cells, cells))
            numbers += block.row_numbers
            unnamed.update(block.unnamed)
        return replace(block, columns=columns, row_numbers=numbers, unnamed=tuple(sorted(unnamed)))

    def blocks(self) -> Iterator[Table]:
        """Give the table a few megabytes at a time. There is at least one block, or an error."""
        names = self._names()
        rows: list[Row] = []
        held = 0
        for number, cells, size in self._rows(names):
            if held >= BLOCK_BYTES:
                yield self._block(names, rows)
                rows, held = [], 0
            rows.append((number, cells))
            held += size + _BYTES_PER_CELL * len(names)
        if not rows:
            raise DataError(f"{self.source} has no rows under its header in row {self.header[0]}.")
        self._refuse_totals(names, rows[-1])
        yield self._block(names, rows)

    def _names(self) -> list[str]:
        number, cells = self.header
        check_width(self.source, len(cells))
        names = [" ".join(as_text(cell).split()) for cell in cells]
        if not any(names):
            raise DataError(f"{self.source} is empty.")
        for name, uses in Counter(fold(name) for name in names if name).items():
            if uses > 1:
                message, public = (
                    f"{uses} columns {w}"
                    for w in (f"are named {quoted(name)}", "have the same name")
                )
                raise TableError(Fault(self.source, message, [number], public=public))
        return names

    def _rows(self, names: Sequence[str]) -> Iterator[tuple[int, Sequence[Cell], int]]:
        """Give each row that is not blank one cell for each name, and count its characters."""
        width = len(names)
        last_named = max(position for position, name in enumerate(names) if name) + 1
        all_cells = all_text = 0
        for count, (number, cells) in enumerate(self.body(), start=1):
            size = sum(map(length_hint, cells))
            blank = not size and cells.count("") == len(cells)
            all_text += size
            all_cells += len(cells) if blank else max(len(cells), width)
            self.limits.check(self.source, size=all_text, rows=count, cells=all_cells)
            if blank:
                continue
            if len(cells) != width:
                beyond = any(cell != "" for cell in cells[width:])
                if not self.ragged and (beyond or len(cells) < last_named):
                    raise row_error(
                        self.source,
                        number,
                        f"found {len(cells)} cells, but the header in "
                        f"row {self.header[0]} has {width}. Look for a stray separator or quote, a "
                        "decimal comma without quotes, or a note under the table",
                    )
                cells = [*cells[:width], *[""] * (width - len(cells))]
            yield number, cells, size

    def _block(self, names: Sequence[str], rows: Sequence[Row]) -> Table:
        numbers, body = zip(*rows, strict=True)
        columns = list(zip(names, zip(*body, strict=True), strict=True))
        unnamed = tuple(
            position
            for position, (name, cells) in enumerate(columns, start=1)
            if not name and cells.count("") < len(cells)
        )
        named = {name: cells for name, cells in columns if name}
        traits = self.semicolons, self.outcome, self.categories, self.sparse
        return Table(self.source, named, numbers, unnamed, *traits)

    def _refuse_totals(self, names: Sequence[str], last: Row) -> None:
        """Stop a spreadsheet's last line of sums from being taken for a patient."""
        words = words_in(last[1])
        if len(words) != 1 or fold(words[0]).rstrip(":") not in _TOTALS:
            return
        if sum(cells.count(words[0]) for _, cells, _ in self._rows(names)) == 1:
            raise row_error(
                self.source, last[0], "this is a row of totals, not a patient. Remove it"
            )
