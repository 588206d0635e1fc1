"""The same cohort, saved in every way that people save it."""

import gzip
import re
import unicodedata
from dataclasses import replace

import numpy as np
import openpyxl
import pandas as pd
import pytest
from sklearn.datasets import load_svmlight_file

from reticent import DataError, StudyError, tables
from reticent.cohort.assembly import read_cohort
from reticent.study.schema import make_study
from reticent.tables import read_table
from reticent.text import fold
from tests.simulations.cohorts import DATA, PIMA_GAPS
from tests.support import as_csv, codes, make_records, needs_data

RECORDS = [
    {
        "id": record["id"],
        "age": record["age"],
        "tau µg/L": record["tau"],
        "volume": 1000 + 12.25 * number,
        "site": ["José", "Évora", "Porto"][number % 3],
        "outcome": record["outcome"],
    }
    for number, record in enumerate(make_records(40))
]
CLEAN = as_csv(RECORDS)
HEADER, BODY = CLEAN.split("\n", 1)
GERMAN = as_csv(RECORDS, ";").replace(".", ",")


def load(path, content=None, **settings):
    if content is not None:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_cohort(make_study({"data": path, "target": "outcome", "id": "id"} | settings))


def assert_clean(cohort, tmp_path):
    clean = load(tmp_path / "clean.csv", CLEAN)
    assert [fold(c.name) for c in cohort.columns] == [fold(c.name) for c in clean.columns]
    assert [list(map(fold, c.categories)) for c in cohort.columns] == [
        list(map(fold, c.categories)) for c in clean.columns
    ]
    assert list(map(fold, cohort.classes)) == ["stable", "converter"]
    for name in ("values", "labels", "patients"):
        np.testing.assert_array_equal(getattr(cohort, name), getattr(clean, name))


def test_the_clean_file(tmp_path):
    cohort = load(tmp_path / "a.csv", CLEAN)
    assert [(c.name, c.type) for c in cohort.columns] == [
        ("age", "numeric"),
        ("tau µg/L", "numeric"),
        ("volume", "numeric"),
        ("site", "categorical"),
    ]
    assert cohort.columns[3].categories == ("José", "Porto", "Évora")
    np.testing.assert_array_equal(cohort.values[3], [RECORDS[3]["age"], np.nan, 1036.75, 0])
    assert read_table(tmp_path / "a.csv", ["id"]).texts("id")[7] == "007"


SPELLINGS = {
    "tabs": as_csv(RECORDS, "\t"),
    "bars": as_csv(RECORDS, "|"),
    "semicolons and decimal commas": GERMAN,
    "thousands points": re.sub(r";1(\d{3},)", r";1.\1", GERMAN),
    "thousands spaces": re.sub(r";1(\d{3},)", ";1\u00a0\\1", GERMAN),
    "thousands commas": re.sub(r",1(\d{3}\.\d+)", r',"1,\1"', CLEAN),
    "quoted decimal commas": re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', CLEAN),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": as_csv(RECORDS, "\t").encode("utf-16"),
    "cp1252": GERMAN.encode("cp1252"),
    "accents apart": unicodedata.normalize("NFD", CLEAN),
    "windows lines": CLEAN.replace("\n", "\r\n"),
    "old mac lines": CLEAN.replace("\n", "\r"),
    "blank rows": "\n" + CLEAN.replace("\n005", "\n\n  \n,,,,,\n005") + ",,,,,\n\n",
    "title": "Memory clinic; 2024, all sites\n\n" + CLEAN,
    "padded title": "Cohort;;;;;\noutcome;four years;;;;\n;;;;;\n" + GERMAN,
    "excel's hint": "sep=;\n" + GERMAN,
    "spaces": CLEAN.replace(",", " , "),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "index column": "".join(f"{n or ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
    "header case": HEADER.upper() + "\n" + BODY,
    "value case": CLEAN.replace("stable", "STABLE", 3).replace("Porto", "porto", 2),
    **{
        f"missing as {code}": CLEAN.replace(",,", f",{code},") for code in ("NA", "?", "n/a", "NaN")
    },
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_text_files(tmp_path, spelling):
    assert_clean(load(tmp_path / "a.CSV", SPELLINGS[spelling]), tmp_path)


def test_gzip(tmp_path):
    assert_clean(load(tmp_path / "a.tsv.gz", gzip.compress(SPELLINGS["tabs"].encode())), tmp_path)


def test_parquet(tmp_path):
    frame = pd.DataFrame(RECORDS, index=range(99, 19, -2)).astype(
        {"age": "float32", "site": "category"}
    )
    frame.to_parquet(tmp_path / "a.parquet", index=True)
    assert_clean(load(tmp_path / "a.parquet"), tmp_path)


def workbook(path, *titles):
    book = openpyxl.Workbook()
    book.active.append(["Notes", "outcome"])
    for title in titles:
        sheet = book.create_sheet(title)
        for row in (["Memory clinic"], [], list(RECORDS[0])):
            sheet.append(row)
        for record in RECORDS:
            sheet.append(list((record | {"id": int(record["id"])}).values()))
            sheet.cell(sheet.max_row, 1).number_format = "000"
    book.save(path)
    return book


def test_xlsx(tmp_path):
    path = tmp_path / "a.xlsx"
    workbook(path, "Data")
    assert_clean(load(path), tmp_path)
    assert read_table(path, ["id"]).texts("id")[7] == "007"


def test_xlsx_with_rival_sheets_needs_one_named(tmp_path):
    workbook(tmp_path / "a.xlsx", "Old", "New")
    with pytest.raises(DataError, match=r"on the sheets 'Old', 'New'\. Name one with --sheet"):
        load(tmp_path / "a.xlsx")
    assert_clean(load(tmp_path / "a.xlsx", sheet="new"), tmp_path)


def test_an_error_cell_in_a_workbook_is_a_counted_gap(tmp_path):
    book = workbook(tmp_path / "a.xlsx", "Data")
    book["Data"]["B9"] = "#DIV/0!"
    book.save(tmp_path / "a.xlsx")
    (notice,) = load(tmp_path / "a.xlsx").notices
    assert "'age' has 1 cell with '#DIV/0!'" in notice.message


ARFF_HEADER = """% made up
@RELATION clinic
@attribute id string
@ATTRIBUTE age numeric
@attribute 'tau µg/L' real
@attribute volume integer [0,9999]
@attribute site{José, 'Évora', "Porto"}
@attribute outcome {stable,converter}
@data
"""


@pytest.mark.parametrize("sparse", [False, True])
def test_arff(tmp_path, sparse):
    body = (
        BODY.replace(",,", ",?,").replace("Porto", "'Porto'").replace("\n", " % seen, twice\n", 1)
    )
    if sparse:
        rows = (
            [(i, v) for i, v in enumerate(r.values()) if v not in ("stable", "José")]
            for r in RECORDS
        )
        body = "\n".join("{" + ", ".join(f"{i} {v or '?'}" for i, v in row) + "}" for row in rows)
    assert_clean(load(tmp_path / "a.arff", ARFF_HEADER + body, target=None), tmp_path)


@needs_data
def test_the_papers_own_formats_equal_their_twins():
    arff = load(DATA / "diabetes.arff", target=None, id=None, missing=PIMA_GAPS)
    twin = load(DATA / "diabetes_pima.csv", target="class", id=None, missing=PIMA_GAPS)
    np.testing.assert_array_equal(arff.values, twin.values)
    np.testing.assert_array_equal(arff.labels, twin.labels)
    libsvm = load(DATA / "heart_scale.libsvm", target=None, id=None)
    values, labels = load_svmlight_file(DATA / "heart_scale.libsvm")
    np.testing.assert_array_equal(libsvm.values, values.toarray())
    np.testing.assert_array_equal(libsvm.labels, labels > 0)
    assert np.isnan(load(DATA / "breast_w.arff", target=None, id=None).values).sum() == 16


def test_libsvm_is_recognised_without_an_extension(tmp_path):
    text = "+1 1:0.5 3:2 # note\n-1 2:1\n" * 10
    cohort = load(tmp_path / "heart", text, target=None, id=None, keep=["f1", "f2", "f3"])
    assert (cohort.classes, cohort.values[:2].tolist()) == (("-1", "+1"), [[0.5, 0, 2], [0, 1, 0]])


def with_row(row):
    """The clean file with another seventh line."""
    lines = CLEAN.splitlines()
    return "\n".join([*lines[:6], row, *lines[7:]])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", with_row("5,7l.5,3,9,Porto,stable"), "row 7, column 'age': expected a number."),
        ("a.csv", with_row("5,inf,3,9,Porto,stable"), "row 7, column 'age': expected a number."),
        ("a.csv", with_row("5,1_0,3,9,Porto,stable"), "row 7, column 'age': expected a number."),
        ("a.csv", with_row("5,1e999,3,9,Porto,stable"), "'age': expected a finite number."),
        ("a.csv", with_row('5,"71,5",3,9,Porto,stable'), "'age': expected a decimal point"),
        ("a.csv", with_row("5,71,5,3,9,Porto,stable"), "row 7: found 7 cells, but the header"),
        ("a.csv", with_row("5,71,3"), "row 7: found 3 cells, but the header in row 1 has 6."),
        ("a.csv", with_row('5,71,3,9,Porto,"stable'), "row 7: a quote is opened and not closed."),
        ("a.csv", with_row(",71,3,9,Porto,stable"), "row 7, column 'id': the id is empty"),
        ("a.csv", CLEAN.replace("volume", "AGE"), "row 1: 2 columns are named 'age'."),
        ("a.csv", CLEAN.replace("outcome", "status"), "no column 'outcome'. Its columns are 'id',"),
        ("a.csv", BODY, "None of its first 50 rows looks like a header."),
        ("a.csv", HEADER, "a.csv has no rows under its header in row 1."),
        ("a.csv", "", "a.csv is empty."),
        ("a.csv", bytes(range(128, 256)) * 9, "is not text in UTF-8, UTF-16 or Windows-1252."),
        ("a.csv", "id,outcome" + ",x" * 5000, "more than the limit of 5,000 columns."),
        ("a.csv.gz", gzip.compress(CLEAN.encode())[:-20], "is not a complete gzip file."),
        ("a.xlsx", CLEAN, "a.xlsx is not a readable xlsx workbook."),
        ("a.parquet", CLEAN, "a.parquet is not a readable Parquet file."),
        ("a.arff", CLEAN, "a.arff is not an ARFF file"),
        ("a.arff", ARFF_HEADER + "{9 1}", "row 10: expected entries of a column's index"),
        ("a.libsvm", "1 1:2\n1 x", "row 2: expected a label, then index:value entries"),
        ("a.libsvm", "1 999999999:1", "more than the limit of 5,000 columns."),
        ("a.rds", "", ".rds files are not supported."),
        ("absent.csv", None, "absent.csv: No such file or directory."),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_bad_files_are_refused_with_the_cause(tmp_path, name, content, message):
    with pytest.raises(DataError, match=re.escape(message)):
        load(tmp_path / name, content)


@pytest.mark.parametrize(("separator", "cell"), [(";", "1.{:03d}"), ("\t", "1,{:03d}")])
def test_a_mark_that_could_be_either_is_refused_until_stated(tmp_path, separator, cell):
    records = [{"id": n, "x": cell.format(n), "outcome": n % 2} for n in range(30)]
    with pytest.raises(DataError, match="row 2, column 'x': cannot tell a decimal mark from"):
        load(tmp_path / "a.csv", as_csv(records, separator))
    readings = {load(tmp_path / "a.csv", decimal=mark, keep="x").values[5, 0] for mark in ".,"}
    assert readings == {1.005, 1005}


def test_rows_without_an_outcome_are_left_out_and_counted(tmp_path):
    cohort = load(
        tmp_path / "a.csv", CLEAN + "098,70,3,9,Porto,\n099,70,3,9,Porto,-9", missing=[-9]
    )
    assert_clean(cohort, tmp_path)
    assert codes(cohort.notices) == ["no_outcome"]
    assert cohort.notices[0].message.endswith("2 of 42 rows, the first being row 42.")


def test_a_table_needs_a_target(tmp_path):
    with pytest.raises(StudyError, match="Name the outcome's column"):
        load(tmp_path / "a.csv", CLEAN, target=None, id=None)


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.parquet", "a.arff"])
@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ({"size": 1000}, "holds more than the limit of"),
        ({"rows": 39}, "has more than the limit of 39 rows"),
        ({"cells": 239}, "has more than the limit of 239 cells"),
    ],
)
def test_limits_stop_the_reading(tmp_path, monkeypatch, name, limit, message):
    path = tmp_path / name
    if name == "a.parquet":
        pd.DataFrame(RECORDS).to_parquet(path)
    else:
        content = (ARFF_HEADER + BODY if name == "a.arff" else CLEAN).encode()
        path.write_bytes(gzip.compress(content) if name == "a.csv.gz" else content)
    assert len(load(path).labels) == 40
    monkeypatch.setattr(tables, "WHOLE", replace(tables.WHOLE, **limit))
    with pytest.raises(DataError, match=f"^{name} {message}"):
        load(path)


def test_utf8_with_one_kind_of_symbol_is_not_taken_for_windows_text(tmp_path):
    rows = "".join(
        f"{n},Late MCI,\N{MINUS SIGN}{n}.5\n" if n % 9 == 0 else f"{n},Dementia,2\n"
        for n in range(900)
    )
    (tmp_path / "a.csv").write_text("id,diagnosis,change\n" + rows, encoding="utf-8")
    assert read_table(tmp_path / "a.csv", ["id"]).texts("change")[9] == "\N{MINUS SIGN}9.5"
