"""Arrow's columns give what Python would give, one cell at a time."""

import csv
import io
import json
import random
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from reticent import DataError
from reticent.tables import Cells, delimited, layout, read_blocks, read_table
from reticent.tables.numbers import marks_in, plain_numbers
from reticent.text import tidy

AWKWARD = ["", "7", " 7 ", "e\u0301\u00a0", "\x00", 'a"b', '""', '"a""b"', '"a"b', ' "a,;| \t"']
AWKWARD += ['"a,"', '"a, ""b"""', '"a\nb"', '"a\n\nb"']


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize(("ending", "chunk"), [("\n", 1), ("\r\n", 60), ("\r", 2**17)])
def test_cells_and_row_numbers_are_those_of_pythons_reader(
    tmp_path, monkeypatch, separator, ending, chunk
):
    monkeypatch.setattr(delimited, "_CHUNK_CHARACTERS", chunk)
    monkeypatch.setattr(layout, "BLOCK_BYTES", 5000)
    draw = random.Random(0)
    rows = [["id", "a", "b"], *([str(n), *draw.choices(AWKWARD, k=2)] for n in range(70))]
    text = "".join(separator.join(row) + draw.choice(["\n", "\n\n"]) for row in rows)
    (tmp_path / "a.csv").write_bytes(text.replace("\n", ending).encode())
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    expected, start = [], 1
    for cells in reader:
        if cells:
            expected.append((start, *map(tidy, cells)))
        start = reader.line_num + 1
    table = read_table(tmp_path / "a.csv", ["id", "a"])
    assert list(zip(table.row_numbers, *table.columns.values(), strict=True)) == expected[1:]


def test_a_run_of_spaces_is_one_separator(tmp_path):
    (tmp_path / "a.txt").write_text('id  site\n  1   "New  York"\n 22 Porto\n')
    assert read_table(tmp_path / "a.txt", ["id", "site"]).texts("site") == ["New  York", "Porto"]


def test_an_open_quote_is_found_however_many_lines_follow(tmp_path):
    (tmp_path / "a.csv").write_text('id,note\n1,"a\nb"\n2,"open\n' + "no separator\n" * 30_000)
    with pytest.raises(DataError, match=r"^a.csv, row 4: a quote is opened and not closed.$"):
        read_table(tmp_path / "a.csv", ["id", "note"])


@pytest.mark.parametrize("mark", ".,")
def test_numbers_have_the_bits_that_json_gives(mark):
    doubles = np.random.default_rng(0).integers(2**64, size=5000, dtype=np.uint64).view(np.float64)
    texts = [form % x for x in doubles[np.isfinite(doubles)] for form in ("%.17g", "%.30e", "%.3g")]
    texts += ["9007199254740993.0", "2.4703282292062328e-324", "1e-999", "-1e999", "-0.0"]
    texts += ["1.00000000000000011102230246251565404236316680908203125" + end for end in ("", "1")]
    found = plain_numbers(Cells.of([text.replace(".", mark) for text in texts]), mark)
    assert found.tobytes() == np.array([json.loads(text) for text in texts], np.float64).tobytes()


def test_a_leading_zero_settles_the_mark():
    assert marks_in(Cells.of(["1.234", "007", "0.234", "0.234", "-0,234", 2.5])) == {".": 1, ",": 1}


def test_stored_numbers_stay_apart_from_texts_and_in_order():
    distinct, places = Cells.of([2.5, "2.5", "", 1.0, 2.5, ""]).distinct()
    assert (distinct, places.tolist()) == ([2.5, "2.5", "", 1.0], [0, 1, 2, 3, 0, 2])


def test_parquets_nulls_are_empty_cells(tmp_path):
    columns = {
        "float": [0.1, None, float("nan")],
        "whole": [None, 2**62 + 1, -3],
        "text": [" e\u0301", None, "b"],
        "flag": [True, False, None],
        "none": [None] * 3,
    }
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    assert [list(cells) for cells in read_table(tmp_path / "a.parquet", []).columns.values()] == [
        [0.1, "", ""],
        ["", str(2**62 + 1), "-3"],
        ["\u00e9", "", "b"],
        ["True", "False", ""],
        ["", "", ""],
    ]


def test_long_cells_make_short_blocks(tmp_path):
    rows = {"id": range(600), "note": pa.array(["x" * 100_000] * 600).dictionary_encode()}
    pq.write_table(pa.table(rows), tmp_path / "a.parquet")
    sizes = list(map(len, read_blocks(tmp_path / "a.parquet", [])()))
    assert (sum(sizes), max(sizes) < 250) == (600, True)


def test_reading_imports_no_pandas(tmp_path):
    (tmp_path / "a.csv").write_text('x;y\n1,5;"\u00e9\nb"\nNA;c\n', encoding="utf-8")
    pq.write_table(pa.table({"x": [1.5, None], "y": ["a", None]}), tmp_path / "a.parquet")
    script = (
        "import sys, reticent.cli.predict; assert 'pyarrow' not in sys.modules\n"
        "for path in sys.argv[1:]: assert reticent.inspect(path).rows\n"
        "assert 'pandas' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, *tmp_path.iterdir()], check=True, timeout=240)
