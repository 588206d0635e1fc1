"""Whose each row of a table of new patients is, and when; and all of a table's faults at once."""

from datetime import date
from unittest import mock

import pandas as pd
import pytest

from reticent.cohort.inputs.key_columns import Reading
from reticent.errors import DataError, PatientError, TableError
from reticent.schemas.times import read_time, written_time
from reticent.tables import layout, read_blocks
from tests.cohort.test_visit_tables import inputs_of
from tests.support import codes, parse_csv, run


@pytest.fixture
def read(tmp_path):
    """Read some columns, beside the features, as an upload does."""

    def read(header, *rows, unit="dates", **options):
        lines = [f"{header},mmse,smokes", *(f"{row},25,no" for row in rows)]
        (path := tmp_path / "new.csv").write_text("\n".join(lines))
        reader = inputs_of(unit).tables
        return reader.read(read_blocks(path, reader.names), Reading(**{"recorded": True} | options))

    return read


def dates_of(patients):
    return [written_time(moment) for moment in patients.whole().as_of or ()]


def faults_of(read, *table, **options):
    with pytest.raises(TableError) as refused:
        read(*table, **options)
    return refused.value.faults


@pytest.mark.parametrize(
    "name", ["as_of", "As Of", "AS-OF", "asOf", "seen", "Visit date", "Date of visit", "Date"]
)
def test_a_column_of_assessment_dates_is_recognised(read, name):
    found = read(f"pid,DOB,{name}", "a,1950-06-07,2021-03-04")
    assert dates_of(found) == ["2021-03-04"]
    assert codes(n for n in found.notices if repr(name) in n.message) in ([], ["dates_recognised"])


@pytest.mark.parametrize(
    ("cells", "order"),
    [
        (("04/03/2021", "25/12/2020"), None),
        (("3/4/2021", "12/25/2020"), None),
        (("4 MAR 2021", '"December 25, 2020"'), None),
        (("2021-03-04 00:00:00", "20201225"), None),
        (("04.03.21", "25.12.20"), "dmy"),
    ],
)
def test_dates_are_read_as_people_write_them(read, cells, order):
    assert dates_of(read("as_of", *cells, date_order=order)) == ["2021-03-04", "2020-12-25"]


def test_an_unclear_order_is_asked_for_beside_the_other_faults(read):
    faults = faults_of(read, "as_of", "01/02/2021", "soon", "2400-01-01", "", "03/04/2021", "")
    assert {f.message.split(".")[0].split(", but")[0]: list(f.rows) for f in faults} == {
        "expected a date written like the others": [3],
        "cannot tell the order of day, month and year": [2],
        "this date is in the future": [4],
        "the date is missing": [5, 7],
    }
    assert [fault.choice for fault in faults if fault.choice] == [("date_order", ("dmy", "mdy"))]
    assert dates_of(read("as_of", "01/02/2021", date_order="mdy")) == ["2021-01-02"]


def test_today_is_accepted_from_any_zone_but_tomorrow_is_not(read):
    with mock.patch(
        "reticent.cohort.inputs.row_dates.now", return_value=read_time("2021-03-04T10")
    ):
        assert dates_of(read("as_of", "2021-03-05")) == ["2021-03-05"]
    with mock.patch(
        "reticent.cohort.inputs.row_dates.now", return_value=read_time("2021-03-04T09")
    ):
        assert "in the future" in faults_of(read, "as_of", "2021-03-05")[0].message


def test_an_empty_column_of_ids_or_dates_hides_no_other(read):
    assert read("pid,MRN", ",7").whole().ids == ["7"]
    assert dates_of(read("pid,as_of", "a,")) == []
    assert dates_of(read("as_of,Visit date", ",2021-03-04")) == ["2021-03-04"]


@pytest.mark.parametrize(
    ("header", "row", "choice"),
    [
        ("pid,Untersucht", "a,25.12.2020", ("date", ("Untersucht",))),
        ("pid,Date,Scan date", "a,2020-12-25,2020-12-01", ("date", ("Date", "Scan date"))),
        ("Sample ID", "s", ("id", ("Sample ID",))),
        ("Processo", "2204117", ("id", ("Processo",))),
        ("MRN,NHS number", "1,2", ("id", ("MRN", "NHS number"))),
    ],
)
def test_a_doubtful_column_is_asked_about_only_if_rows_are_recorded(read, header, row, choice):
    assert [fault.choice for fault in faults_of(read, header, row)] == [choice]
    option, (name, *_) = choice
    found = read(header, row, **{f"{option}_column": name})
    assert found.id_column == name if option == "id" else dates_of(found) == ["2020-12-25"]
    for unused in (read(header, row, **{f"no_{option}": True}), read(header, row, recorded=False)):
        assert not (unused.id_column if option == "id" else unused.dated)


@pytest.mark.parametrize("name", ["Patient ID", "patient_id", "PatientID", "MRN", "Subject no."])
def test_a_column_of_patients_ids_is_recognised(read, name):
    found = read(f"No,{name}", "1,007")
    assert found.whole().ids == ["007"]
    assert "id_recognised" in codes(found.notices)


def test_times_that_cannot_date_a_row_are_told_of(read):
    assert codes(read("pid,seen", "a,12", unit="months").notices) == ["times_are_not_dates"]
    assert codes(read("pid,seen", "a,01/02/2021", recorded=False).notices) == ["dates_unread"]


def test_every_block_keeps_its_dates_and_its_faults(read, monkeypatch):
    monkeypatch.setattr(layout, "BLOCK_BYTES", 1500)
    days = [f"{year}-01-20" for year in range(1920, 2020)]
    found = read("as_of", *days)
    assert len(list(found.blocks())) > 1
    assert dates_of(found) == days
    faults = faults_of(read, "as_of", "a,b", *days, "a,b", "soon")
    assert [list(fault.rows) for fault in faults] == [[2, 103], [104]]


def test_the_command_and_python_name_every_fault_at_once(clinic, tmp_path):
    rows = ["a,2021-03-04,70,99,3,f", "b,2021-03-04,70,25,3,5,f", "c,2400-01-01,70,25,3,f"]
    (path := tmp_path / "new.csv").write_text("\n".join(["id,as_of,age,mmse,tua,sex", *rows]))
    clinic.save(tmp_path / "model")
    with pytest.raises(DataError) as refused:
        clinic.predict(path)
    for said in (str(refused.value), run("predict", tmp_path / "model", path, status=1).stderr):
        for fault in ("no column 'tau'", "row 2, column 'mmse'", "row 3: found 7 cells"):
            assert fault in said
        assert "row 4, column 'as_of': this date is in the future" in said


def test_the_command_and_python_read_and_return_the_dates_alike(clinic, tmp_path):
    values = {"age": 70, "mmse": 25, "tau": 3, "sex": None}
    frame = pd.DataFrame([{"id": "a", "As of": "01/02/2021"} | values])
    frame.to_csv(path := tmp_path / "new.csv", index=False)
    clinic.save(model := tmp_path / "model")
    assert "with --date-order" in run("predict", model, path, status=1).stderr
    (row,) = parse_csv(run("predict", model, path, "--date-order", "dmy").stdout)
    assert row["as_of"] == "2021-02-01"
    for source in (path, frame):
        assert clinic.decide(source, date_order="dmy")["as_of"].tolist() == ["2021-02-01"]
        with pytest.raises(DataError, match="cannot tell the order"):
            clinic.predict(source)
    with pytest.raises(PatientError, match="Patient 1, field 'as_of': this date is in the future"):
        clinic.predict([values, values | {"as_of": date(2400, 1, 1)}])
