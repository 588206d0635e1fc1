"""Whatever the bytes, a reader gives a result or a ReticentError, and bombs cost little memory."""

import gzip
import hashlib
import io
import json
import shutil
import subprocess
import sys
import zipfile
from contextlib import suppress
from subprocess import PIPE

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

import reticent
from reticent import ReticentError
from reticent.cohort.assembly import read_cohort
from reticent.cohort.columns.cells import read_cell
from reticent.cohort.inputs.tables import TableReader
from reticent.schemas.features import Column
from reticent.study.files import open_study
from reticent.study.schema import Study, make_study
from reticent.tables import Cells, Table
from reticent.tables.numbers import marks_in, readings
from tests.support import ROOT, as_csv, make_records

seeded = settings(
    max_examples=80,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)

RECORDS = make_records(30)
CSV = as_csv(RECORDS).encode()
SHEET = "xl/worksheets/sheet1.xml"
# One model of each layout. Those of each rule in each framework would only repeat them.
MODELS = sorted(
    path
    for path in (ROOT / "tests/fixtures/models").glob("*/0001-*")
    if path.parent.name.count("-") < 3
)
STUDY = (ROOT / "tests/fixtures/studies/format-1.toml").read_bytes()


def workbook_parts():
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in (RECORDS[0], *(record.values() for record in RECORDS)):
        book.active.append(list(row))
    book.save(file)
    with zipfile.ZipFile(file) as archive:
        # The properties hold the time of day, and examples must repeat.
        return {n: archive.read(n) for n in archive.namelist() if n != "docProps/core.xml"}


def zipped(parts):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in parts.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return file.getvalue()


def parquet(columns, **options):
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file, **options)
    return file.getvalue()


WORKBOOK = workbook_parts()
TABLES = {
    "a.csv": CSV,
    "a.tsv": as_csv(RECORDS, "\t").encode("utf-16"),
    "a.csv.gz": gzip.compress(CSV, mtime=0),
    "a.xlsx": zipped(WORKBOOK),
    "a.parquet": parquet(pd.DataFrame(RECORDS), compression=None),
    "a.arff": b"@attribute id string\n@attribute age real\n@attribute mmse real\n"
    b"@attribute 'tau' real\n@attribute sex {female,male}\n@attribute outcome {stable,converter}\n"
    b"@data\n{1 70, 5 converter}\n" + CSV.partition(b"\n")[2],
    "a.libsvm": "".join(f"{n % 2} 1:{n}.5 3:{n % 7}\n" for n in range(30)).encode(),
}
SPLINTERS = [*(bytes([byte]) for byte in b"\0\xff\r\n\"',;:.-=[]{}<>%\\~9"), b"1e999", b"9" * 5000]


@st.composite
def damaged(draw, content):
    """A sound file with a few pieces replaced, perhaps cut short; or any bytes at all."""
    if draw(st.integers(0, 9)) == 9:
        return draw(st.binary(max_size=200))
    random, content = draw(st.randoms(use_true_random=True)), bytearray(content)
    for piece in draw(st.lists(st.sampled_from(SPLINTERS) | st.binary(max_size=4), max_size=4)):
        start = random.randrange(len(content) + 1)
        content[start : start + random.choice([0, len(piece), len(piece)])] = piece
    return bytes(content[: random.choice([*[None] * 5, random.randrange(len(content) + 1)])])


def load_table(path, content):
    path.write_bytes(content)
    target = None if path.suffix == ".libsvm" else "outcome"
    dropped = ["id"] if path.suffix == ".arff" else []  # which its sparse row repeats
    return read_cohort(make_study({"data": path, "target": target, "drop": dropped}))


def try_table(path, content):
    with suppress(ReticentError):
        cohort = load_table(path, content)
        assert cohort.values.shape == (len(cohort.labels), len(cohort.columns))
        assert not np.isinf(cohort.values).any()


@pytest.mark.parametrize("name", TABLES)
def test_the_tables_are_sound_before_they_are_damaged(tmp_path, name):
    assert len(load_table(tmp_path / name, TABLES[name]).labels) >= 30


@pytest.mark.slow
@pytest.mark.parametrize("name", TABLES)
@seeded
@given(data=st.data())
def test_a_damaged_table(tmp_path, name, data):
    try_table(tmp_path / name, data.draw(damaged(TABLES[name])))


@pytest.mark.slow
@seeded
@given(damaged(WORKBOOK[SHEET]))
def test_a_damaged_sheet_in_a_sound_archive(tmp_path, sheet):
    try_table(tmp_path / "a.xlsx", zipped(WORKBOOK | {SHEET: sheet}))


@seeded
@given(
    st.one_of(
        st.lists(st.none() | kind, min_size=30, max_size=30)
        for kind in (
            st.floats(),
            st.integers(-(2**63), 2**63 - 1),
            st.booleans(),
            st.text(max_size=4),
            st.binary(max_size=4),
            st.dates(),
            st.timedeltas().map(lambda span: span / 1000),
            st.decimals(-9, 9, places=2),
            st.lists(st.text(max_size=2), max_size=2),
            st.fixed_dictionaries({"a": st.text(max_size=2)}),
        )
    )
)
def test_a_parquet_column_of_any_type(tmp_path, cells):
    try_table(tmp_path / "a.parquet", parquet({"x": cells, "outcome": [0, 1] * 15}))


NUMBER_LIKE = st.from_regex(
    r"[-+]?[0-9]{0,4}([., \n][0-9]{0,4}){0,2}(e-?[0-9]{1,3})?", fullmatch=True
)


@settings(seeded, max_examples=300)
@given(NUMBER_LIKE | st.floats(allow_nan=False), st.sampled_from([None, ".", ","]), st.booleans())
@example("-9.0", None, False)
@example("1.234", None, True)
def test_the_shortcut_for_plain_numbers_changes_no_reading(cell, decimal, semicolons):
    column = Column(name="x", type="numeric", max=5000, missing=["-9"])
    table = Table("a", {"x": Cells.of([cell, "1"])}, [1, 2], semicolons=semicolons)
    marks = list(readings(cell)) if len(readings(cell)) == 1 else []
    assert list(marks_in(table.cells("x"))) == marks
    try:
        expected = read_cell(column, cell, decimal or next(iter(marks), None), semicolons)
    except ValueError:
        with pytest.raises(ReticentError):
            TableReader([column]).read_whole(table, decimal)
    else:
        np.testing.assert_equal(
            TableReader([column]).read_whole(table, decimal).values, [[expected], [1]]
        )


def try_study(path, content):
    path.write_bytes(content)
    with suppress(ReticentError):
        read_cohort(open_study(path, {}))


@seeded
@given(damaged(STUDY))
@example(b"seed = " + b"9" * 5000)
@example(b'target = "a"\ndata = "~no such user/a.csv"')
@example(b'target = "a"\ndata = "a\\u0000.csv"')
def test_a_damaged_study(tmp_path, content):
    try_study(tmp_path / "a.toml", content)


WORDS = st.sampled_from([*RECORDS[0], "", "min", "missing", "window", "time", "svm_rbf", "C", "2y"])
VALUES = st.recursive(
    WORDS | st.text(max_size=3) | st.booleans() | st.integers() | st.floats(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=4,
)


@settings(seeded, max_examples=300)
@given(st.sampled_from(list(Study.model_fields)), VALUES)
def test_any_value_for_any_key_of_a_study(tmp_path, key, value):
    (tmp_path / "a.csv").write_bytes(CSV)
    with suppress(ReticentError):
        read_cohort(make_study({"data": tmp_path / "a.csv", "target": "outcome", key: value}))


def forge(version, folder, name, content):
    """Copy a model with one file replaced, under a checksum that agrees."""
    copy = shutil.copytree(version, folder / version.name, dirs_exist_ok=True)
    manifest = json.loads((copy / "manifest.json").read_text())
    manifest["sha256"][name] = hashlib.sha256(content).hexdigest()
    (copy / "manifest.json").write_text(json.dumps(manifest))
    (copy / name).write_bytes(content)
    return folder


def try_model(folder):
    with suppress(ReticentError):
        model = reticent.load(folder)
        assert model.predict([{}])[0].predicted_class in (*model.classes, "unpredictable")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["manifest.json", "model.json", "arrays.npz"])
@settings(seeded, max_examples=40)
@given(data=st.data())
def test_a_damaged_model(tmp_path, name, data):
    content = data.draw(damaged((MODELS[0] / name).read_bytes()))
    try_model(forge(MODELS[0], tmp_path, name, content))


@pytest.mark.slow
@pytest.mark.parametrize("version", MODELS, ids=lambda path: path.parent.name)
@settings(seeded, max_examples=40)
@given(data=st.data())
def test_a_model_with_any_one_array_replaced(tmp_path, version, data):
    with np.load(version / "arrays.npz") as stored:
        arrays = dict(stored)
    name = data.draw(st.sampled_from(sorted(arrays)))
    own, file = arrays[name], io.BytesIO()
    others = [own.ravel()[:0], own.ravel()[:-1], own[None], own.astype(str), own * np.nan, 10**12]
    np.savez(file, **arrays | {name: data.draw(st.sampled_from(others))})
    try_model(forge(version, tmp_path, "arrays.npz", file.getvalue()))


@seeded
@given(VALUES.map(json.dumps) | st.text())
@example("[" * 100_000)
def test_any_note_of_a_rollback(tmp_path, text):
    shutil.copytree(MODELS[0], tmp_path / MODELS[0].name, dirs_exist_ok=True)
    (tmp_path / "rollback.json").write_text(text)
    try_model(tmp_path)


MIB = 2**20
MOST_MEGABYTES = 300
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads peak memory from /proc")


@pytest.fixture(scope="module")
def assert_cheap_refusal():
    command = [sys.executable, "-m", "tests.memory_probe"]
    with subprocess.Popen(command, cwd=ROOT, stdin=PIPE, stdout=PIPE, text=True) as probe:

        def check(reader, path, message):
            print(reader, path, file=probe.stdin, flush=True)
            said, kilobytes = json.loads(probe.stdout.readline())
            assert message in said
            assert kilobytes < 1000 * MOST_MEGABYTES

        yield check


def packed(piece, mebibytes=1024):
    return gzip.compress(b"outcome,x\n") + gzip.compress(piece * (MIB // len(piece))) * mebibytes


def sheet_with(rows):
    return zipped(
        WORKBOOK | {SHEET: WORKBOOK[SHEET].replace(b"</sheetData>", rows + b"</sheetData>")}
    )


def one_text_in_every_row():
    column = pa.DictionaryArray.from_arrays(np.zeros(5000, np.int32), ["x" * 100_000])
    return parquet({"outcome": column}, store_schema=False)


def one_long_list():
    return parquet(
        {"outcome": pa.ListArray.from_arrays([0, 9 * MIB], pa.nulls(9 * MIB, pa.int8()))}
    )


def growing_prefixes():
    delta = {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}
    return parquet({"outcome": pa.chunked_array([pa.array(["x" * MIB])] * 300)}, **delta)


BOMBS = {
    "gzip": ("whole", "a.csv.gz", lambda: packed(b"1" * 200 + b",1\n", 64), "100 times its size"),
    "gzip size": ("whole", "a.csv.gz", lambda: packed(b"1" * 200 + b",1\n"), "limit of 256 MiB"),
    "rows": ("blocks", "a.csv.gz", lambda: packed(b"\n"), "limit of 20,000,000 rows"),
    "one line": ("blocks", "a.csv.gz", lambda: packed(b"0"), "row 2: longer than the limit"),
    "one row": ("whole", "a.csv", lambda: b"outcome\n" + b'"abcdefgh\n",' * MIB, "row 2: longer"),
    "cells": (
        "whole",
        "a.csv",
        lambda: b"outcome,x\n" + (b"," * 4999 + b"\n") * 10_100,
        "000 cells",
    ),
    "libsvm index": ("whole", "a.libsvm", lambda: b"1 1000000000:1", "expected a label"),
    "libsvm width": ("whole", "a.libsvm", lambda: b"1 999999999:1", "limit of 5,000 columns"),
    "libsvm zeros": ("whole", "a.libsvm", lambda: b"1 4999:1\n" * 20_000, "50,000,000 cells"),
    "arff zeros": (
        "whole",
        "a.arff",
        lambda: b"@attribute a real\n" * 5000 + b"@data\n" + b"{}\n" * 20_000,
        "50,000,000 cells",
    ),
    "arff quotes": (
        "whole",
        "a.arff",
        lambda: b"@attribute a real\n@data\n1,'" + b"\\'" * MIB,
        "row 3: found 2 cells",
    ),
    "xlsx": ("whole", "a.xlsx", lambda: sheet_with(b"<row/>" * 4 * MIB), "100 times its size"),
    "xlsx row": ("whole", "a.xlsx", lambda: sheet_with(b'<row r="999999999"/>'), "2,000,000 rows"),
    "xlsx nesting": ("whole", "a.xlsx", lambda: sheet_with(b"<a>" * 100_000), "not a readable"),
    "parquet rows": ("whole", "a.parquet", lambda: parquet({"a": pa.nulls(3 * MIB)}), "000 rows"),
    "parquet runs": (
        "whole",
        "a.parquet",
        lambda: parquet({f"x{n}": pa.nulls(MIB) for n in range(20)}),
        "100 times its size",
    ),
    "parquet text": ("whole", "a.parquet", one_text_in_every_row, "limit of 256 MiB"),
    "parquet list": ("blocks", "a.parquet", one_long_list, "100 times its size"),
    "parquet prefixes": ("blocks", "a.parquet", growing_prefixes, "row 1: a cell has more than"),
    "toml size": ("study", "a.toml", lambda: b"#" * 2 * MIB, "limit of 1 MiB"),
    "toml arrays": ("study", "a.toml", lambda: b"a = " + b"[" * 500_000, "not valid TOML"),
    "toml keys": ("study", "a.toml", lambda: b"a." * 500_000 + b"a = 1", "too deeply"),
    "toml dots": ("study", "a.toml", lambda: b'a = "' + b'.\\"' * 300_000 + b'"', "a: no such"),
    "toml quoted keys": ("study", "a.toml", lambda: b'"=" . ' * 100_000 + b"a = 1", "too deeply"),
}


@pytest.mark.slow
@on_linux
@pytest.mark.parametrize("bomb", BOMBS)
def test_a_bomb_is_refused_in_little_memory(assert_cheap_refusal, tmp_path, bomb):
    reader, name, make, message = BOMBS[bomb]
    (tmp_path / name).write_bytes(make())
    assert_cheap_refusal(reader, tmp_path / name, message)


@pytest.mark.slow
@on_linux
@pytest.mark.parametrize("name", ["a.csv", "a.xlsx", "a.parquet", "a.toml"])
def test_a_huge_file_is_refused_unread(assert_cheap_refusal, tmp_path, name):
    with (tmp_path / name).open("wb") as file:
        file.truncate(2**32)
    assert_cheap_refusal("study" if name == "a.toml" else "blocks", tmp_path / name, "the limit of")


@pytest.mark.slow
@on_linux
@pytest.mark.parametrize("name", ["manifest.json", "model.json", "arrays.npz"])
def test_a_huge_file_of_a_model_is_refused_unread(assert_cheap_refusal, tmp_path, name):
    with (shutil.copytree(MODELS[0], tmp_path / MODELS[0].name) / name).open("wb") as file:
        file.truncate(2**32)
    assert_cheap_refusal("model", tmp_path, "is damaged")


@pytest.mark.slow
@on_linux
def test_a_models_arrays_may_not_unpack_without_bound(assert_cheap_refusal, tmp_path):
    file = io.BytesIO()
    with np.load(MODELS[0] / "arrays.npz") as stored:
        np.savez_compressed(file, **dict(stored) | {"encoder.fills": np.zeros(40 * MIB)})
    forge(MODELS[0], tmp_path, "arrays.npz", file.getvalue())
    assert_cheap_refusal("model", tmp_path, "is damaged")
