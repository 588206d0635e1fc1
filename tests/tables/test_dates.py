from datetime import date, timedelta

import pytest

from reticent import DataError
from reticent.tables import table_from_records
from reticent.tables.dates import IN_VISITS, as_years, read_days

DAYS = [date(1998, 1, 2) + timedelta(days=97 * step) for step in range(80)]
AMBIGUOUS = (
    "cannot tell the order of day, month and year. State it in the study's [visits], such as "
    'date_format = "%d/%m/%Y" or "%m/%d/%Y", with %y for a year of two digits.'
)
UNLIKE = "expected a date written like the others."
UNKNOWN = "expected a date, such as 2020-01-31. For another form, state date_format in [visits]."
UNREAL = (
    "expected a year from 1901 to 2499. If this stands for no date, list it under missing in "
    "the study."
)


def years(texts, date_format=None):
    table = table_from_records([{"seen": text} for text in texts])
    read = read_days(table, {"seen": set(texts)}, date_format, IN_VISITS)
    return [as_years(read[text]) for text in texts]


def test_a_date_is_its_year_and_its_share_of_a_leap_year():
    read = years(["2019-01-01", "2020-02-29", "2019-03-01", "2020-03-01", "2020-12-31"])
    assert read == [2019, 2020 + 59 / 366, 2019 + 60 / 366, 2020 + 60 / 366, 2020 + 365 / 366]


@pytest.mark.parametrize(
    "form",
    [
        "%Y/%m/%d",
        "%Y%m%d",
        "%Y-%b-%d",
        "%Y-%m-%d 00:00:00",
        "%Y-%m-%dT23:30:00+02:00",
        "%d/%m/%Y",
        "%d.%m.%Y",
        "%d. %m. %Y",
        "%d/%m/%Y, 14:05",
        "%m/%d/%Y",
        "%m/%d/%y",
        "%m/%d/%Y 2:05 PM",
        "%d-%b-%y",
        "%d %B %Y",
        "%B %d, %Y",
        "%d%b%Y",
        "%d%b%Y:00:00:00",
    ],
)
def test_usual_forms_need_no_format(form):
    assert years([day.strftime(form) for day in DAYS]) == years([str(day) for day in DAYS])


@pytest.mark.parametrize(
    ("texts", "date_format", "meant"),
    [
        (["05/05/2010", "1/2/2011"], "%d/%m/%Y", ["2010-05-05", "2011-02-01"]),
        (["05/05/2010", "1/2/2011 9:30"], "%m/%d/%Y", ["2010-05-05", "2011-01-02"]),
        (["14/03/14", "15/06/21"], "%y/%m/%d", ["2014-03-14", "2015-06-21"]),
        (["14/03/14", "15/06/21"], "%d/%m/%y", ["2014-03-14", "2021-06-15"]),
    ],
)
def test_an_ambiguous_order_is_refused_until_it_is_stated(texts, date_format, meant):
    with pytest.raises(DataError) as error:
        years(texts)
    assert str(error.value) == f"The cohort, row 2, column 'seen': {AMBIGUOUS}"
    assert years(texts, date_format) == years(meant)


def test_one_column_settles_the_order_for_another():
    table = table_from_records([{"seen": "01/02/2010", "ended": "25/12/2012"}])
    read = read_days(table, {"seen": {"01/02/2010"}, "ended": {"25/12/2012"}}, None, IN_VISITS)
    assert read["01/02/2010"] == date(2010, 2, 1)


def test_a_format_may_leave_out_the_day():
    assert years(["03/2010"], "%m/%Y") == years(["2010-03-01"])


@pytest.mark.parametrize(
    ("texts", "date_format", "row", "problem"),
    [
        (["13/01/2010", "14/01/2010", "01/15/2010"], None, 3, UNLIKE),
        (["2010-01-01", "2010-02-30"], None, 2, UNLIKE),
        (["2010-01-01", "<2010-02-03"], None, 2, UNLIKE),
        (["2010-01-01", "2010-11"], None, 2, UNLIKE),
        (["2010-01-01", "40179"], None, 2, UNLIKE),
        (["bl", "m06"], None, 1, UNKNOWN),
        (["2010-01-01", "9999-12-31"], None, 2, UNREAL),
        (["01/01/2010", "01/01/1900"], "%d/%m/%Y", 2, UNREAL),
        (["01/02/2010", "01/13/2010"], "%d/%m/%Y", 2, "expected a date in the format %d/%m/%Y."),
        (
            ["40179", "40544.375"],
            None,
            1,
            'expected a date. For numbers, set unit to "years", "months" or "days"; a '
            "spreadsheet's date numbers are days.",
        ),
    ],
)
def test_a_bad_date_is_placed_but_not_repeated(texts, date_format, row, problem):
    with pytest.raises(DataError) as error:
        years(texts, date_format)
    assert str(error.value) == f"The cohort, row {row}, column 'seen': {problem}"
