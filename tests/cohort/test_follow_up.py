"""A status and a follow-up time, as users write them."""

from datetime import date, timedelta

import numpy as np
import pytest

from reticent import DataError, StudyError
from reticent.study.files import open_study
from reticent.study.schema import make_study
from tests.simulations.follow_up import STUDY, Population
from tests.support import codes, make_cohort, make_visits, run, write_csv

RECORDS = Population().draw(300, 0)[0]
VISITS = {"window": 4, "unit": "years", "time": "year", "event": "event", "event_time": "until"}


def cohort_of(records=RECORDS, **settings):
    return make_cohort(records, **STUDY | {"id": None, "horizon": 5} | settings)[0]


def changed(**columns):
    return [row | {name: write(row) for name, write in columns.items()} for row in RECORDS]


def test_every_row_enters_and_neither_status_nor_time_is_a_feature():
    cohort = cohort_of(horizon=[5, 2])
    assert [column.name for column in cohort.columns] == [f"x{n}" for n in range(8)]
    for view, years in zip(cohort.by_horizon, (5, 2), strict=True):
        assert view.labels.tolist() == [r["status"] == 1 and r["time"] <= years for r in RECORDS]
        assert view.known.tolist() == [r["status"] > 0 or r["time"] >= years for r in RECORDS]
        assert codes(view.censoring_notices) == ["censored"]


@pytest.mark.parametrize(
    ("unit", "per_year"), [("Months", 12), ("weeks", 365.25 / 7), ("days", 365.25), ("hours", 8766)]
)
def test_every_unit_gives_the_same_follow_up(unit, per_year):
    found = cohort_of(changed(time=lambda r: r["time"] * per_year), time_unit=unit)
    assert found.follow_up.years == pytest.approx(cohort_of().follow_up.years)


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%d/%m/%Y", "%b %d, %Y", "%Y%m%d"])
def test_two_dates_give_the_time_between_and_are_no_features(spelling):
    def day(row, years):
        entry = date(2001, 1, 1) + timedelta(days=int(abs(row["x0"]) * 900))
        return (entry + timedelta(days=round(365.25 * years))).strftime(spelling)

    dated = changed(entry=lambda r: day(r, 0), time=lambda r: day(r, r["time"]))
    found = cohort_of(dated, start="entry")
    assert found.follow_up.years == pytest.approx(cohort_of().follow_up.years, abs=0.006)
    assert len(found.columns) == 8
    assert (cohort_of(dated, start="entry", time_unit="days").labels == found.labels).all()


def test_an_age_at_entry_starts_the_clock_and_stays_a_feature():
    aged = changed(age=lambda r: 70 + r["x0"], time=lambda r: 70 + r["x0"] + r["time"])
    found = cohort_of(aged, start="age")
    assert found.follow_up.years == pytest.approx(cohort_of().follow_up.years)
    assert found.columns[-1].name == "age"


@pytest.mark.parametrize(
    ("words", "competes", "negative"),
    [
        (("0", "1", "2"), True, "0"),
        (("Censored", "Dementia", "Dead"), True, "not Dementia"),
        (("alive", "relapse", "dead"), True, "not relapse"),
        (("alive", "dead", "alive"), False, "alive"),
    ],
)
def test_the_negative_class_has_a_name_that_is_true_of_it(words, competes, negative):
    records = changed(status=lambda r: words[r["status"]])
    found = cohort_of(records, positive=words[1].upper(), competing=words[2:] * competes)
    assert found.classes == (negative, words[1])


def test_a_death_that_is_not_named_as_competing_stops_training():
    with pytest.raises(DataError, match=r"as in --competing 2\. .* pass --keep status\.$"):
        cohort_of(competing=[])
    assert cohort_of(competing=[], keep="status").incidence.event > cohort_of().incidence.event


def with_cell(row, time):
    return [r | {"time": time} if n == row else r for n, r in enumerate(RECORDS)]


@pytest.mark.parametrize(
    ("records", "flags", "words"),
    [
        (with_cell(3, -0.5), [], "row 5, column 'time': a follow-up time cannot be negative."),
        (with_cell(3, 999), [], "has 999 in 1 row, apart from its other values. If that is a code"),
        (with_cell(3, 500), [], "lasts over 120 years, as in 1 of 300 rows. Give the unit"),
        (with_cell(3, "3 years"), [], "has times with a unit and times without. Give the unit"),
        (with_cell(3, "3 eons"), [], "row 5, column 'time': expected a number"),
        (changed(time=lambda r: 365 * r["time"]), [], "Give the unit with --time-unit"),
        (changed(time=lambda r: 6 * r["time"]), [], "over 50 years. Give its unit with"),
        (RECORDS, ["--time-unit", "days"], "that is surprising, check the unit of the times."),
        (RECORDS, ["--time-unit", "decades"], "time_unit: Input should be 'dates', 'years'"),
        (changed(time=lambda r: "2020-01-31"), [], "If it holds dates, name with --start"),
        (changed(age=lambda r: 3), ["--start", "age"], "column 'time': this is before 'age'"),
        (RECORDS, ["--horizon", 16], "a horizon of 16 years: too few patients were followed that "
         "long. The longest that it can is 15 years."),
        (RECORDS, ["--horizon", 0.01], "needs at least 10 patients, but at 0.01 years there are"),
        (RECORDS, ["--horizon", 5], "horizon: a horizon is listed twice"),
        (RECORDS, ["--horizon", -1], "horizon.1: Input should be greater than 0"),
        (RECORDS, ["--competing", 3], "No row has the status '3': column 'status' has '0', '1'"),
        (changed(status=lambda r: r["status"] or ""), ["--competing", 2], "If an empty cell means"),
        (RECORDS, ["--competing", 1], "'1' is both the event and a competing event"),
    ],
)  # fmt: skip
def test_bad_follow_up_is_refused_by_its_cause_and_nothing_is_saved(
    records, flags, words, tmp_path
):
    table = write_csv(tmp_path / "cohort.csv", records)
    usual = ["--target", "status", "--positive", 1, "--follow-up", "time", "--horizon", 5]
    usual += ["--keep", "status"]
    assert words in run("train", table, *usual, *flags, "--out", tmp_path / "m", status=1).stderr
    assert not (tmp_path / "m").exists()


def test_a_columns_name_that_belies_the_default_unit_is_refused():
    records = [{"OS_months" if k == "time" else k: v for k, v in row.items()} for row in RECORDS]
    with pytest.raises(DataError, match="'OS_months' is named for months"):
        cohort_of(records, follow_up="OS_months")
    assert cohort_of(records, follow_up="OS_months", time_unit="years").labels.any()


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"target": "y", "horizon": [2, 5]}, "Several horizons need follow_up"),
        ({"target": "y", "competing": 2}, "Competing needs follow_up"),
        ({"target": "y", "follow_up": "t"}, "Follow_up needs target, the column of statuses, and"),
        (STUDY | {"horizon": 5, "time_unit": "dates"}, "Dates need start"),
        ({"id": "id", "visits": VISITS, "follow_up": "t"}, "so leave out follow_up"),
    ],
)
def test_a_study_that_half_describes_follow_up_is_refused(settings, problem):
    with pytest.raises(StudyError, match=problem):
        make_study(settings)


def test_visits_are_weighted_unless_the_study_drops_them():
    weighted, dropped = (
        make_cohort(make_visits(400), target=None, visits=VISITS | how)[0]
        for how in ({"take": "baseline"}, {"take": "baseline", "censoring": "drop"})
    )
    assert len(weighted.labels) == len(dropped.with_censored.labels) == 400 > len(dropped.labels)
    assert weighted.prevalence == pytest.approx(weighted.incidence.event, abs=0.005)
    assert dropped.prevalence > weighted.prevalence + 0.01
    assert "overstates risk" in dropped.censoring_notices[0].message


def test_a_competing_diagnosis_ends_a_patients_follow_up():
    courses = [["MCI", "Dead"], ["MCI", "AD", "Dead"], ["MCI", "MCI", "MCI"], ["MCI", "MCI"]]
    records = [
        {"id": f"{kind}-{n}", "year": 2 * step, "dx": dx, "x": n}
        for kind, course in enumerate(courses)
        for n in range(12)
        for step, dx in enumerate(course)
    ]
    visits = {"window": 3, "unit": "years", "time": "year", "diagnosis": "dx", "eligible": "MCI"}
    visits |= {"onset": "AD", "competing": "Dead", "take": "baseline"}
    cohort, _ = make_cohort(records, target=None, visits=visits)
    assert cohort.follow_up.endings[::12].tolist() == [2, 1, 0, 0]
    np.testing.assert_allclose(cohort.weights[::12], [1, 1, 2, 0], atol=0.01)


def test_flags_about_follow_up_override_a_studys_visits(tmp_path):
    (tmp_path / "s.toml").write_text(
        "[visits]\nwindow = 4\nunit = 'years'\nevent = 'e'\nevent_time = 't'\n"
    )
    study = open_study(tmp_path / "s.toml", {"horizon": (5, 2), "competing": ("2",)})
    assert (study.horizons, study.visits.competing) == ((5, 2), ("2",))


@pytest.mark.parametrize(("last_day", "horizon"), [(365, 1), (1825, 5), (1826, 5)])
def test_a_study_that_ends_on_the_horizons_last_whole_day_has_reached_it(last_day, horizon):
    records = changed(
        time=lambda r: min(round(365.25 * r["time"]), last_day),
        status=lambda r: r["status"] * (365.25 * r["time"] < last_day),
    )
    found = cohort_of(records, time_unit="days", horizon=horizon)
    assert found.prevalence == pytest.approx(cohort_of(horizon=horizon).prevalence, abs=0.005)
