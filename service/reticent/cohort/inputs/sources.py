"""New patients from whatever Python is given: a table's path, a DataFrame or mappings."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from reticent.cohort.inputs.inputs import Inputs
from reticent.cohort.inputs.key_columns import Reading
from reticent.cohort.inputs.mappings import read_mappings
from reticent.cohort.inputs.tables import Block
from reticent.errors import DataError
from reticent.schemas.frames import Patients, as_records
from reticent.schemas.notices import Notice
from reticent.tables import Table, read_blocks
from reticent.tables.grid import joined


def read_source(
    inputs: Inputs,
    source: "str | os.PathLike[str] | Patients",
    ids: list[str] | None,
    reading: Reading,
    sheet: str | None,
    encoding: str | None,
) -> tuple[Block, list[Notice]]:
    """Any ``ids`` name the patients, in place of the id column."""
    if not isinstance(source, str | os.PathLike):
        records = as_records(source)
        _check_count(ids, len(records))
        block = read_mappings(inputs, records, ids, reading)
        return block._replace(ids=ids or block.ids), []
    reader = inputs.tables
    blocks = read_blocks(Path(source), reader.names, sheet, encoding)

    def with_ids() -> Iterator[Table]:
        table, name = reader.one_row_each(joined(blocks())), reader.id_name
        _check_count(ids, len(table))
        yield table.with_columns({name: ids} if name and ids else {})

    found = reader.read(with_ids if reading.history and ids else blocks, reading)
    block = found.whole()
    _check_count(ids, len(block.ids))
    return block._replace(ids=ids or block.ids), found.notices


def _check_count(ids: Sequence[str] | None, patients: int) -> None:
    if ids is not None and len(ids) != patients:
        raise DataError(f"There are {len(ids)} ids for {patients} patients.")
