from datetime import UTC, datetime

import pytest

from reticent.cohort.timeline import read_times
from reticent.errors import DataError, StudyError
from reticent.tables import table_from_records

MIDNIGHT = 1_580_428_800  # date -ud 2020-01-31 +%s
HALF_PAST_TWO = MIDNIGHT + 14.5 * 3600


def read(cells, **settings):
    table = table_from_records([{"seen": cell, "other": 1} for cell in cells])
    times, dated = read_times(table, "Seen", **settings)
    return times.tolist(), dated


@pytest.mark.parametrize(
    ("cell", "seconds"),
    [
        ("2020-01-31", MIDNIGHT),
        ("31/01/2020", MIDNIGHT),
        ("Jan 31, 2020", MIDNIGHT),
        (20200131, MIDNIGHT),
        ("2020-01-31 14:30", HALF_PAST_TWO),
        ("2020-01-31T14:30:00.25Z", HALF_PAST_TWO + 0.25),
        ("2020-01-31T15:30:00+01:00", HALF_PAST_TWO),
        ("2020-01-30 23:00:00 -0100", MIDNIGHT),
        ("2020-01-31 14:30:00 UTC", HALF_PAST_TWO),
        ("1/31/2020 2:30:00 PM", HALF_PAST_TWO),
        ("1/31/2020, 12:05 am", MIDNIGHT + 300),
        ("31JAN2020:14:30:00", HALF_PAST_TWO),
        (datetime(2020, 1, 31, 14, 30, tzinfo=UTC), HALF_PAST_TWO),
    ],
)
def test_a_date_is_seconds_since_1970(cell, seconds):
    assert read([cell]) == ([seconds], True)


@pytest.mark.parametrize(
    ("cell", "date_format", "seconds"),
    [
        ("01/02/2020", "%d/%m/%Y", MIDNIGHT + 86_400),
        ("01/02/2020 14:30", "%d/%m/%Y", HALF_PAST_TWO + 86_400),
        ("202001311430", "%Y%m%d%H%M", HALF_PAST_TWO),
        ("2020-02", "%Y-%m", MIDNIGHT + 86_400),
    ],
)
def test_a_stated_format_is_followed(cell, date_format, seconds):
    assert read([cell], date_format=date_format) == ([seconds], True)


def test_one_row_settles_the_order_of_day_and_month_for_all():
    assert read(["01/02/2020 00:01", "31/01/2020"])[0] == [MIDNIGHT + 86_460, MIDNIGHT]


def test_numbers_stay_as_they_are():
    assert read(["10", "9", -1.5, "20200131"]) == ([10, 9, -1.5, 20200131], False)
    assert read(["1,250"], decimal=",") == ([1.25], False)


@pytest.mark.parametrize(
    ("cells", "row", "problem"),
    [
        (
            ["2020-01-31", "", "NA"],
            2,
            "the time is missing (1 more in this column), so the row cannot be put in order. "
            "Fill it in, or remove the row.",
        ),
        (
            ["1", "-9.000"],
            2,
            "the time is missing, so the row cannot be put in order. "
            "Fill it in, or remove the row.",
        ),
        (["1", "2", "soon"], 3, "expected a number."),
        (["2020-01-31", "2020-02-01", "7"], 3, "expected a date written like the others."),
        (
            ["01/02/2020 10:00", "03/04/2020 11:00"],
            1,
            "cannot tell the order of day, month and year. Write the dates as 2020-01-31, or "
            "state the date format, such as %d/%m/%Y or %m/%d/%Y.",
        ),
        *(
            (
                ["2020-01-31 10:00", f"2020-01-31 {clock}"],
                2,
                "expected a time of day such as 14:30, 2:30:15 PM or 14:30+01:00.",
            )
            for clock in ("25:00", "14:00 PM", "10:00 CET")
        ),
        (
            ["2020-01-31 10:00Z", "2020-01-31 09:00"],
            2,
            "this time has no offset from UTC and others have one, so their order is unknown. "
            "Give all of them one, or none.",
        ),
    ],
)
def test_a_bad_time_is_placed_but_not_repeated(cells, row, problem):
    with pytest.raises(DataError) as caught:
        read(cells, missing=["-9"])
    assert str(caught.value) == f"The cohort, row {row}, column 'Seen': {problem}"


def test_a_format_that_reads_no_month_is_refused():
    with pytest.raises(StudyError, match="needs codes for the day, month and year"):
        read(["01/02/2020"], date_format="%d/%M/%Y")
