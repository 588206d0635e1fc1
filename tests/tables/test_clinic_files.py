"""Other programs' files, and what people type around a table."""

import io
import struct
import zipfile

import openpyxl
import pandas as pd
import pyreadstat
import pytest
import xlwt

from reticent import DataError
from reticent.tables import read_table
from tests.support import as_csv, codes, make_records

RECORDS = make_records(30)
FRAME = pd.DataFrame(RECORDS)


def write_xls(frame, path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("patients")
    for row, cells in enumerate([["Memory clinic"], list(frame), *frame.to_numpy().tolist()]):
        for column, cell in enumerate(cells):
            sheet.write(row, column, None if pd.isna(cell) else cell)
    book.save(path)


WRITERS = {
    "sav": pyreadstat.write_sav,
    "zsav": lambda frame, path: pyreadstat.write_sav(frame, path, compress=True),
    "dta": pyreadstat.write_dta,
    "xpt": pyreadstat.write_xport,
    "xls": write_xls,
    "ods": lambda frame, path: frame.to_excel(path, index=False),
}


def texts(path, **options):
    table = read_table(path, ["outcome"], **options)
    return {name: table.texts(name) for name in table.columns}


@pytest.fixture
def clean(tmp_path):
    (tmp_path / "clean.csv").write_text(as_csv(RECORDS).replace(".0,", ","))
    return texts(tmp_path / "clean.csv")


@pytest.mark.parametrize("ending", WRITERS)
def test_each_format_gives_the_same_cells_and_is_refused_if_cut_short(ending, clean, tmp_path):
    path = tmp_path / f"cohort.{ending}"
    WRITERS[ending](FRAME, str(path))
    assert texts(path) == clean
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10 + 1])
    with pytest.raises(DataError, match=rf"cohort\.{ending} is not a readable"):
        texts(path)


def test_labels_missing_codes_and_dates_carry_over(tmp_path):
    days = pd.to_datetime(["2020-03-04"] * 3).date
    frame = pd.DataFrame({"outcome": [1, 2, 9], "pain": [0, 5, 10], "seen": days})
    pyreadstat.write_sav(
        frame,
        str(tmp_path / "cohort.sav"),
        column_labels={"pain": "Pain today"},
        variable_value_labels={"outcome": {1: "ill", 2: "well", 9: "lost"}, "pain": {0: "none"}},
        missing_ranges={"outcome": [9]},
    )
    assert texts(tmp_path / "cohort.sav") == {
        "outcome": ["ill", "well", ""],
        "pain": ["0", "5", "10"],
        "seen": ["2020-03-04"] * 3,
    }
    assert read_table(tmp_path / "cohort.sav", []).declared["pain"].description == "Pain today"


def test_a_file_that_claims_too_many_rows_is_refused_by_its_header(tmp_path):
    path = tmp_path / "huge.dta"
    pyreadstat.write_dta(FRAME, str(path))
    content = path.read_bytes()
    stated, claimed = (b"<N>" + struct.pack("<i", rows) for rows in (len(FRAME), 2**30))
    path.write_bytes(content.replace(stated, claimed))
    with pytest.raises(DataError, match="limit of 2,000,000 rows"):
        texts(path)


def test_a_small_ods_that_repeats_a_cell_a_billion_times_is_refused(tmp_path):
    FRAME.to_excel(plain := io.BytesIO(), index=False, engine="odf")
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(tmp_path / "huge.ods", "w") as huge:
        for name in source.namelist():
            content = source.read(name)
            for tag, key in (
                (b"row", b'rows-repeated="999999"'),
                (b"cell", b'columns-repeated="999"'),
            ):
                start = b"<table:table-" + tag
                content = content.replace(start, start + b" table:number-" + key, 1)
            huge.writestr(name, content)
    with pytest.raises(DataError, match=r"limit|far larger"):
        texts(tmp_path / "huge.ods")


@pytest.mark.parametrize(
    ("edit", "code"),
    [
        (lambda lines: [lines[0], ",years,points,pg/ml,,", *lines[1:]], "second_header"),
        (lambda lines: [*lines[:9], lines[0], *lines[9:]], "header_repeated"),
        (lambda lines: [*lines, "Mean,70.1,24.5,3.4,,"], "footer"),
        (lambda lines: [*lines, "Mean (SD),70.1,24.5,3.4,,"], "footer"),
        (lambda lines: [*lines, "Total (n=30),,,,14 male,12 converter"], "footer"),
        (lambda lines: [*lines, "N=30,,,,,"], "footer"),
        (lambda lines: [*lines, "Legend,,,,,", "Notes"], "footer"),
        (lambda lines: [*lines, f",{FRAME.age.sum():.1f},{FRAME.mmse.sum()},,,"], "footer"),
        (lambda lines: [*lines, f",{FRAME.age.mean():.2f},,{FRAME.tau.mean()},,"], "footer"),
        (lambda lines: [lines[0], ",-,0-30,10^9/L,1=F 2=M,", *lines[1:]], "second_header"),
        (lambda lines: [*lines, "", "Exported by the clinic,,,,,", "n = 30"], "footer"),
        (lambda lines: [lines[0], *(f'"{n}",{x}' for n, x in enumerate(lines[1:]))], "row_names"),
    ],
)
def test_what_stands_around_the_patients_is_no_patient(edit, code, clean, tmp_path):
    path = tmp_path / "typed.csv"
    path.write_text("\n".join(edit((tmp_path / "clean.csv").read_text().splitlines())))
    assert texts(path) == clean
    assert codes(read_table(path, ["outcome"]).notices) == [code]


def test_an_unnamed_row_of_totals_is_found_under_100_000_cells(tmp_path):
    header = ",".join(["id", *(f"test{n}" for n in range(29))])
    rows = [f"p{n}" + ",1" * 29 for n in range(3400)]
    (tmp_path / "long.csv").write_text("\n".join([header, *rows, ",3400" * 29]))
    table = read_table(tmp_path / "long.csv", ["id"])
    assert (len(table), codes(table.notices)) == (3400, ["footer"])


def test_labels_and_units_may_each_have_a_row(clean, tmp_path):
    header, *rows = (tmp_path / "clean.csv").read_text().splitlines()
    labels, units = (
        "Patient,Age at visit 1,Score,CSF tau,Gender,State at 4 years",
        ",years,-,ng/l,,",
    )
    (tmp_path / "typed.csv").write_text("\n".join([header, labels, units, *rows]))
    assert texts(tmp_path / "typed.csv") == clean
    declared = read_table(tmp_path / "typed.csv", ["outcome"]).declared
    assert {name: own.unit for name, own in declared.items()} == {"age": "years", "tau": "ng/l"}


@pytest.mark.parametrize(
    "rows",
    [
        ["Partial,70,1"] * 40 + ["Total,65,0"] * 40,
        ["Partial,70,1", "Total,65,0"],
        ["Ann,70,1", "Bob,71,0"] * 9 + ["Max,,0"],
        [f"p{n},{60 + n},{n % 2}" for n in range(20)] + [",71,1"],
        [f"p{n},{60 + n},{n % 2}" for n in range(20)] + ["p20,,"],
        ["0,0,0"] * 20 + ["1,1,1"] * 2,
    ],
)
def test_a_last_patient_is_no_footer(rows, tmp_path):
    (tmp_path / "cohort.csv").write_text("\n".join(["first,age,outcome", *rows]))
    assert len(read_table(tmp_path / "cohort.csv", ["outcome"])) == len(rows)


def test_a_sheet_is_read_as_it_shows(tmp_path):
    book = openpyxl.Workbook()
    for row in [["site", "ef", "outcome"], ["north", 0.55, 1], [None, 60, 0], [None, 0.07, 1]]:
        book.active.append(row)
    book.active["B2"].number_format = book.active["B4"].number_format = "0%"
    book.active.merge_cells("A2:A3")
    book.save(tmp_path / "cohort.xlsx")
    found = texts(tmp_path / "cohort.xlsx")
    assert (found["site"], found["ef"]) == (["north", "north", ""], ["55", "60", "7"])


@pytest.mark.parametrize(
    ("word", "encoding"),
    [
        ("\u043a\u0443\u0440\u0438\u0442", "cp1251"),
        ("\u55ab\u7159\u8005", "shift_jis"),
        ("\u03bd\u03b1\u03b9", "cp1253"),
        ("pal\u0105cy", "cp1250"),
        ("ni\u00f1o", "cp850"),
        ("caf\u00e9", "gbk"),
        ("caf\u00e9", "utf-16-le"),
        ("caf\u00e9", "utf-32"),
    ],
)
def test_text_in_another_encoding_is_never_garbled(word, encoding, tmp_path):
    path = tmp_path / "cohort.csv"
    path.write_bytes(as_csv([record | {"sex": word} for record in RECORDS]).encode(encoding))
    with pytest.raises(DataError, match="--encoding"):
        texts(path)
    assert set(texts(path, encoding=encoding)["sex"]) == {word}


@pytest.mark.parametrize(
    "word", ["informa\u00e7\u00e3o", "N\u00c3O", "l\u2019h\u00f4pital", "mean\u00b1sd", "n\u00b01"]
)
def test_western_text_needs_no_flag_unless_it_mixes_encodings(word, tmp_path):
    path, text = tmp_path / "cohort.csv", as_csv([record | {"sex": word} for record in RECORDS])
    path.write_bytes(text.encode("cp1252"))
    assert set(texts(path)["sex"]) == {word}
    path.write_bytes(text.encode().replace(word.encode(), word.encode("cp1252"), 1))
    with pytest.raises(DataError, match="--encoding"):
        texts(path)
