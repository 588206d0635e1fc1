"""Reading records as columns: the database sends each column whole, and Arrow parses its JSON."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import orjson
from numpy.typing import NDArray
from sqlalchemy import Select, Text, func, select

from reticent.arrays import Bools, Floats, Ints
from reticent.model.trained import TrainedModel
from reticent.records.db.store import Store
from reticent.tables.cells import as_numpy

if TYPE_CHECKING:
    import pyarrow as pa

Ids = NDArray[np.bytes_]
Texts = NDArray[np.str_]
Times = NDArray[np.datetime64]

_IDS_PER_QUERY = 2000
_JSON = ("features", "result", "context", "history")


def as_ids(texts: Sequence[str]) -> Ids:
    return np.array(texts, dtype="S36")


def as_texts(ids: Ids) -> list[str]:
    texts: list[str] = ids.astype(str).tolist()
    return texts


def in_steps(ids: Ids) -> Iterator[Ids]:
    for start in range(0, len(ids), _IDS_PER_QUERY):
        yield ids[start : start + _IDS_PER_QUERY]


def are_in(ids: Ids, ordered: Ids) -> Bools:
    """As ``np.isin``, without sorting what is in order already."""
    if not len(ordered):
        return np.zeros(len(ids), dtype=bool)
    return np.asarray(ordered.take(ordered.searchsorted(ids), mode="clip") == ids)


def read_columns(
    store: Store, query: Select[Any], alike: Sequence[str] = ()
) -> list[dict[str, Any]]:
    """Return the columns of each group of rows that are ``alike``, in any one order of its rows.

    A column is a list, a column of JSON is one text with a line for each row, and what is alike is
    one value. Only that may be a fraction, since SQLite rounds those in a list.
    """
    rows, as_list = query.subquery(), func.json_group_array if store.file else func.json_agg
    wanted: list[Any] = []
    for column in rows.c:
        if column.name in alike:
            wanted.append(column)
        elif column.name in _JSON:
            wanted.append(func.aggregate_strings(func.coalesce(column, "null"), "\n"))
        else:
            wanted.append(as_list(column).cast(Text))
    whole = select(*wanted).group_by(*(rows.c[name] for name in alike))
    with store.reading() as connection:
        groups = connection.execute(whole.add_columns(func.count())).all()
    return [
        {
            name: cells if name in (*alike, *_JSON) else orjson.loads(cells)
            for name, cells in zip(rows.c.keys(), group, strict=True)
        }
        for *group, count in groups
        if count
    ]


def read_values(model: TrainedModel, features: str) -> Floats:
    """Return the values (n, d) that this version recorded, from a line of JSON for each."""
    import pyarrow as pa

    columns = model.metadata.columns
    cells = _parsed(
        features, {c.name: pa.string() if c.categories else pa.float64() for c in columns}
    )
    return model.inputs.from_records(
        [
            own.to_pylist() if c.categories else _numbers(own)
            for c, own in zip(columns, cells, strict=True)
        ]
    )


def read_results(results: NDArray[np.object_], classes: Sequence[str]) -> tuple[Floats, Ints]:
    """From the JSON of n results, return each class's chance (n, K), or NaN where it has none.

    Then each class's place (n, K) among the possible classes, or K if it is not listed.
    """
    if not len(results):  # and then a server need not load Arrow
        return np.empty((0, len(classes))), np.empty((0, len(classes)), dtype=np.intp)
    import pyarrow as pa

    fields = {
        "possible_classes": pa.list_(pa.string()),
        "risk": pa.struct({"probability": pa.float64()}),
        "probabilities": pa.struct(dict.fromkeys(classes, pa.float64())),
    }
    lists, *numbers = _parsed("\n".join(results), fields)
    risk, *by_class = map(_numbers, numbers)
    chances, given = np.column_stack(by_class), ~np.isnan(risk)
    chances[given, 0], chances[given, 1] = 1 - risk[given], risk[given]
    starts = as_numpy(lists.offsets, np.int32)
    names = np.array(lists.values.to_pylist(), dtype=str)
    rows = np.arange(len(lists)).repeat(np.diff(starts))
    places = np.full(chances.shape, len(classes))
    for label, name in enumerate(classes):
        found = np.flatnonzero(names == name)
        places[rows[found], label] = found - starts[rows[found]]
    return chances, places


def _parsed(lines: str, fields: Mapping[str, "pa.DataType"]) -> list["pa.Array"]:
    """Return a column for each field, or for each field of its own."""
    import pyarrow as pa
    from pyarrow import json

    text = lines.encode()
    table = json.read_json(
        pa.BufferReader(text),
        json.ReadOptions(use_threads=False, block_size=len(text) + 1),
        json.ParseOptions(pa.schema(fields), unexpected_field_behavior="ignore"),
        pa.system_memory_pool(),
    )
    return [column.chunk(0) for column in table.flatten().columns]


def _numbers(cells: "pa.Array") -> Floats:
    """With NaN for null. Arrow's own ``to_numpy`` would load pandas, which takes 50 MB."""
    known, numbers = cells.buffers()[0], as_numpy(cells, np.float64)
    if not cells.null_count:
        return numbers
    bits = np.unpackbits(np.frombuffer(known, np.uint8), count=len(cells), bitorder="little")
    return np.where(bits, numbers, np.nan)
