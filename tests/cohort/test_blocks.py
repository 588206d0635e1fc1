"""A table read in blocks gives what it gives when read whole."""

import gzip
import io
import subprocess

import numpy as np
import pandas as pd
import pytest

from reticent import DataError
from reticent.cohort.inputs.tables import TableReader
from reticent.schemas.features import Column
from reticent.tables import layout, read_blocks, read_table
from tests.support import as_csv, command, make_records, parse_csv, run, write_csv

COLUMNS = (
    Column(name="x", type="numeric", min=0, missing=["-9.5"]),
    Column(name="y", type="numeric"),
    Column(name="site", type="categorical", categories=["Porto", "Évora"]),
)
NAMES = [column.name for column in COLUMNS]
ROWS = "".join(f"{n};{n}.250;Porto\n" for n in range(1, 100))
PLAIN = "x,y,site\n" + ROWS.replace(";", ",")
AMBIGUOUS = "Clinic\n\nx;y;site\n" + ROWS


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(layout, "BLOCK_BYTES", 1500)


def whole(path, columns=COLUMNS):
    found = TableReader(columns).read(lambda: [read_table(path, NAMES)])
    ((ids, values, *_),) = found.blocks()
    return ids, values.tolist(), found.notices


def in_blocks(path, columns=COLUMNS):
    found = TableReader(columns).read(read_blocks(path, NAMES))
    ids, values, *_ = zip(*found.blocks(), strict=True)
    assert len(ids) > 1
    return [name for block in ids for name in block], np.vstack(values).tolist(), found.notices


def as_parquet(text):
    return pd.read_csv(io.StringIO(text)).to_parquet(row_group_size=30)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(
    ("name", "content", "first"),
    [
        ("a.csv", PLAIN.encode(), [1, 1.25, 0]),
        ("a.csv.gz", gzip.compress(PLAIN.encode("utf-16")), [1, 1.25, 0]),
        ("a.parquet", as_parquet(PLAIN), [1, 1.25, 0]),
        ("a.parquet.gz", gzip.compress(as_parquet(PLAIN)), [1, 1.25, 0]),
        ("a.csv", (AMBIGUOUS + "1;2,5;Porto").encode(), [1, 1250, 0]),
        ("a.csv", (AMBIGUOUS + "1.5;2;Porto").encode(), [1, 1.25, 0]),
        ("a.csv", (AMBIGUOUS + "-9.5;2,5;Porto").encode(), [1, 1250, 0]),
        (
            "a.csv",
            PLAIN.replace("\n", ",\n").replace("\n9,9.250,Porto,", "\n9,9,Porto,?").encode(),
            [1, 1.25, 0],
        ),
    ],
    ids=["csv", "gzip", "parquet", "packed", "comma", "other column", "code", "unnamed"],
)
def test_any_block_speaks_for_the_whole_file(tmp_path, name, content, first):
    (tmp_path / name).write_bytes(content)
    # Only a model that was trained with a decimal comma reads a point as thousands.
    trained = {"decimal": "," if 1250 in first else None}
    columns = [COLUMNS[0], COLUMNS[1].model_copy(update=trained), COLUMNS[2]]
    ids, values, notices = in_blocks(tmp_path / name, columns)
    assert values[0] == first
    assert ids == [str(n + 1) for n in range(len(values))]
    np.testing.assert_equal((ids, values, notices), whole(tmp_path / name, columns))


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (PLAIN + "1,x,Porto", "row 101, column 'y': expected a number."),
        (
            PLAIN.replace("\n5,", "\n-5,") + "\n-1,2,Porto",
            "row 6, column 'x': expected a number of at least 0. Likewise in row 102.",
        ),
        (
            PLAIN + '1,2.5,Porto\n1,2.6,Porto\n1,"2,5",Porto',
            "row 103, column 'y': expected a decimal point, like the other numbers.",
        ),
        (PLAIN + '1,2,"Porto\n1,2,Porto', "row 101: a quote is opened and not closed."),
        (
            AMBIGUOUS,
            "row 4, column 'y': cannot tell a decimal mark from a thousands separator here; state "
            "the mark with --decimal . or --decimal ,. Likewise in "
            + ", ".join(f"row {row}" for row in range(5, 103))
            + ".",
        ),
    ],
    ids=["last row", "counted", "mixed marks", "quote", "ambiguous"],
)
def test_errors_come_before_any_patient_and_count_rows_from_the_top(tmp_path, content, message):
    (tmp_path / "a.csv").write_text(content)
    with pytest.raises(DataError) as caught:
        TableReader(COLUMNS).read(read_blocks(tmp_path / "a.csv", NAMES))
    assert str(caught.value) == f"a.csv, {message}"


@pytest.mark.slow
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize("note", ["no accent here " * 700, "seen at the café " * 700], ids=len)
def test_the_encoding_is_that_of_a_long_files_last_row_too(tmp_path, encoding, note):
    text = "site;note\n" + f"Porto;{note}\n" * 600 + "Évora;5 µg\n"
    (tmp_path / "a.csv").write_text(text, encoding=encoding)
    table = read_table(tmp_path / "a.csv", ["site"])
    assert table.texts("note")[-2:] == [note.strip(), "5 µg"]


@pytest.mark.slow
def test_a_bad_last_row_of_a_long_file_leaves_no_result_anywhere(models, tmp_path):
    records = make_records(100) * 400
    data = write_csv(tmp_path / "a.csv", [*records, records[0] | {"mmse": 77}])
    assert len(list(read_blocks(data, ["mmse"])())) > 1
    for flags in ([], ["--out", tmp_path / "p.csv"]):
        result = run("predict", models / "clinic", data, *flags, status=1)
        assert "a.csv, row 40002, column 'mmse'" in result.stderr
        assert (result.stdout, list(tmp_path.iterdir())) == ("", [data])


@pytest.mark.slow
def test_predict_reads_a_pipe(models):
    piped = command("predict", models / "clinic", "/dev/stdin")
    output = subprocess.check_output(piped, input=as_csv(make_records(3)), text=True, timeout=240)
    assert [row["id"] for row in parse_csv(output)] == ["000", "001", "002"]
