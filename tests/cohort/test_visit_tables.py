"""Reading new patients' histories from tables, mappings and records."""

from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pytest

from reticent.cohort.inputs.inputs import Inputs
from reticent.cohort.inputs.key_columns import Reading
from reticent.cohort.inputs.mappings import read_mappings
from reticent.errors import DataError, PatientError, Problem
from reticent.schemas.features import Column
from reticent.study.schema import make_study
from reticent.tables import layout, read_blocks
from tests.support import codes

COLUMNS = [
    Column(name="mmse", type="numeric", min=0, max=30),
    Column(name="smokes", type="categorical", categories=("no", "yes")),
]


def inputs_of(unit="dates", window=3, columns=COLUMNS, **more):
    outcome = {"diagnosis": "dx", "eligible": "MCI", "onset": "AD"}
    visits = {"window": window, "time": "seen", "unit": unit, **outcome, **more}
    return Inputs(columns, ["pid", "seen", "dx"], [], make_study({"id": "pid", "visits": visits}))


def earlier(histories):
    """Each row's earlier visits, as years before and the MMSE."""
    rows = map(histories.of_row, range(len(histories)))
    return [row and list(zip(row.years_before, row.values[:, 0], strict=True)) for row in rows]


@pytest.fixture
def read(tmp_path):
    def read(rows, inputs=None, header="pid,seen,mmse,smokes", **options):
        (path := tmp_path / "visits.csv").write_text("\n".join([header, *rows]))
        reader = (inputs or inputs_of()).tables
        found = reader.read(read_blocks(path, reader.names), Reading(history=True, **options))
        assert codes(found.notices) == []
        (block,) = found.blocks()
        return block

    return read


@pytest.mark.parametrize(
    ("times", "study"),
    [
        (("2022-03-14", "2020-03-14", "2021-03-14"), {}),
        (("14/03/2022", "14/03/2020", "14/03/2021"), {}),
        (("14 Mar 2022", "14 Mar 2020 16:30", "14 Mar 2021"), {}),
        (("03/04/2022", "03/04/2020", "03/04/2021"), {"date_format": "%d/%m/%Y"}),
        (("2022-03-04", "2020-03-04", "2021-03-04"), {"date_format": "%d/%m/%Y"}),
        (("24", "0", "12"), {"unit": "months"}),
        (("m24", "bl", "m12"), {"unit": "days"}),
        (("72.1", "70.1", "71.1"), {"unit": "years"}),
    ],
)
def test_each_row_has_its_patients_earlier_rows_in_any_spelling(read, times, study):
    last, first, second = times
    rows = [f"a,{last},25,no", f"A ,{first},30,no", f"007,{first},9,no", f"7,{last},8,no"]
    block = read([*rows, f"a,{second},28,no"], inputs_of(**study))
    assert earlier(block.histories) == [[(2, 30), (1, 28)], [], [], [], [(1, 30)]]
    assert block.values[:, 0].tolist() == [25, 30, 9, 8, 28]
    assert (block.as_of is None) == ("unit" in study)


def test_as_of_dates_the_rows_before_the_studys_time(read):
    rows = ["a,0,2021-05-06,28,no", "a,99,2020-05-06,30,no"]
    block = read(rows, inputs_of("months"), "who,seen,As_Of,mmse,smokes", id_column="who")
    assert earlier(block.histories) == [[(1, 30)], []]
    assert [moment.date() for moment in block.as_of] == [date(2021, 5, 6), date(2020, 5, 6)]


def test_a_patients_rows_may_stand_in_different_blocks(read, monkeypatch, tmp_path):
    monkeypatch.setattr(layout, "BLOCK_BYTES", 1500)
    block = read([f"p{n},{year}-01-20,{n % 30},no" for year in (2021, 2020) for n in range(200)])
    assert len(list(read_blocks(tmp_path / "visits.csv", ["mmse"])())) > 1
    assert block.ids == [f"p{n}" for n in range(200)] * 2
    assert earlier(block.histories) == [[(1, n % 30)] for n in range(200)] + [[]] * 200


@pytest.mark.parametrize(("unit", "hours"), [("dates", []), ("hours", [6])])
@pytest.mark.parametrize(
    "times",
    [
        ("2020-03-14T08:30", "2020-03-14T16:30+02:00"),
        ("14/03/2020 8:30 AM", "14/03/2020 2:30:00 PM"),
    ],
)
def test_only_a_model_of_hours_keeps_the_time_of_day(unit, hours, times):
    inputs = inputs_of(unit)
    visits = [{"pid": "a", "as_of": time, "mmse": 30} for time in times]
    block = inputs.tables.read_records(visits, Reading(history=True))
    assert [round(years * 8766, 3) for years, _ in earlier(block.histories)[1]] == hours
    now = datetime(2020, 3, 14, 16, 30, tzinfo=timezone(timedelta(hours=2)))
    visits = [(datetime(2020, 3, 14, 8, 30, tzinfo=UTC), {"mmse": 30})]
    sent = inputs.read_histories(block.values[1:], [now], [visits])
    assert earlier(sent) == earlier(block.histories)[1:]


@pytest.mark.parametrize(
    ("rows", "unit", "message"),
    [
        (["a,2020-01-20,1,no", ",2021-01-20,1,no"], "dates", "row 3, column 'pid': the id is miss"),
        (["a,2020-01-20,1,no", "NA,2021-01-20,1,no"], "dates", "row 3, column 'pid': the id is mi"),
        (["a,2020-01-20,1,no", "a,,1,no"], "dates", "row 3, column 'seen': the date is missing"),
        (["a,01/02/2020,1,no"], "dates", "cannot tell the order .* Write the year first"),
        (["a,44000,1,no"], "dates", "row 2, column 'seen': expected a date"),
        (["a,0,1,no", "a,2020-01-20,1,no"], "months", "row 3, column 'seen': expected a number"),
        (["a,0,1,no", "a,6,1,no", "a,999,1,no"], "months", "row 4, .* looks like a code"),
        (["a,0,1,no", "a,365,1,no"], "years", "row 3, .* lasts over 120 years"),
    ],
)
def test_a_row_that_has_no_place_in_a_history_is_refused(read, rows, unit, message):
    with pytest.raises(DataError, match=message):
        read(rows, inputs_of(unit))


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ("who,seen,mmse,smokes", "has no column 'pid' to say whose visit each row is"),
        ("pid,dob,mmse,smokes", "has no column 'as_of' or 'seen' to say when each visit was"),
        ("pid,day,mmse,smokes", "has a column 'day', which may say when .* Choose with --date.$"),
    ],
)
def test_a_history_needs_ids_and_times(read, header, message):
    with pytest.raises(DataError, match=message):
        read(["a,2020-01-20,1,no"], header=header)


ROWS = [
    {"pid": 1, "seen": date(2021, 1, 20), "mmse": 25},
    {"pid": 1.0, "seen": pd.Timestamp("2020-01-20"), "mmse": 30},
]


def test_mappings_are_visits_of_their_own_ids_or_of_those_given():
    block = read_mappings(inputs_of(), ROWS, None, Reading(history=True))
    assert earlier(block.histories) == [[(1, 30)], []]
    block = read_mappings(inputs_of(), ROWS, ["a", "b"], Reading(history=True))
    assert earlier(block.histories) == [[], []]
    with pytest.raises(PatientError, match="Patient 1, field 'pid': the id is missing"):
        read_mappings(inputs_of(), [ROWS[0], ROWS[1] | {"pid": None}], None, Reading(history=True))


def test_a_mapping_may_carry_its_history_in_either_shape():
    flat = {"as_of": date(2020, 1, 20), "mmse": 30, "smokes": np.nan}
    nested = {"as_of": "2020-01-20", "features": {"mmse": 30}}
    patients = [
        {"pid": "a", "as_of": "2021-01-20", "mmse": 25, "history": [flat]},
        {"id": "b", "as_of": "2021-01-20", "features": {"mmse": 25}, "history": [nested]},
        {"pid": "c", "mmse": 25, "history": []},
        {"pid": "d", "mmse": 25, "history": None},
    ]
    block = read_mappings(inputs_of(), patients, None, Reading())
    assert (block.ids, earlier(block.histories)) == ([*"abcd"], [[(1, 30)], [(1, 30)], [], None])
    with pytest.raises(DataError, match="Give either history=True"):
        read_mappings(inputs_of(), patients, None, Reading(history=True))


@pytest.mark.parametrize(
    ("visit", "field"),
    [
        ({"mmse": 30}, "as_of"),
        ({"as_of": "2022-01-20"}, "as_of"),
        ({"as_of": "2020-01-20", "mmse": 31}, "mmse"),
    ],
)
def test_a_bad_visit_in_a_mapping_is_named(visit, field):
    patient = {"as_of": "2021-01-20", "history": [{"as_of": "2019-01-20"}, visit]}
    with pytest.raises(PatientError, match=f"Patient 1, earlier visit 1, field '{field}'") as error:
        read_mappings(inputs_of(), [{}, patient], None, Reading())
    (problem,) = error.value.problems
    assert problem == Problem(1, field, problem.message, visit=1)


@pytest.mark.parametrize(
    "visits",
    [
        [(2019, 30), (2020, 27)],
        [(2020, 27), (2019, 30)],
        [(2019, 30), (2020, 26), (2020, 28)],
        [(2019, 30), (2020, 27), (2021, 5)],
    ],
)
def test_visits_are_sorted_and_merged_and_the_current_day_is_not_earlier(visits):
    history = [{"as_of": f"{year}-01-20", "mmse": mmse} for year, mmse in visits]
    patients = [{}, {"as_of": "2021-01-20T15:00", "history": history}, {"history": []}]
    block = read_mappings(inputs_of(), patients, None, Reading())
    assert earlier(block.histories) == [None, [(2, 30), (1, 27)], []]


def test_a_feature_may_be_called_history():
    inputs = inputs_of(columns=[COLUMNS[1].changed(name="history")])
    block = read_mappings(inputs, [{"history": "yes"}], None, Reading())
    assert (block.values.tolist(), block.histories) == ([[1]], None)


def test_recorded_histories_are_read_against_another_models_features(read):
    block = read(["a,2020-01-20,30,yes", "a,2021-01-20,20,", "a,2022-01-20,10,no"])
    recorded = inputs_of().histories_to_records(block.histories)
    assert recorded[2] == [
        {"years_before": 2, "features": {"mmse": 30, "smokes": "yes"}},
        {"years_before": 1, "features": {"mmse": 20}},
    ]
    other = inputs_of(columns=[COLUMNS[0].changed(max=25), Column(name="tau", type="numeric")])
    values, contexts = np.ones((2, 2)), [{"carried": ["tau"]}, None]
    histories = other.histories_from_records(values, [recorded[2], None], contexts)
    np.testing.assert_equal(earlier(histories), [[(2, np.nan), (1, 20)], None])
    np.testing.assert_equal(histories.current, [[1, np.nan], [1, 1]])
