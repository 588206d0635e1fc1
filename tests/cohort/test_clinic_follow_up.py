"""Follow-up as clinics record it gives the clean table's risk, or stops and names the cause."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

import reticent
from reticent import DataError, StudyError
from reticent.cohort.assembly import cohort_despite_doubts, cohort_from_table, read_cohort
from reticent.cohort.external import label_external, site_study
from reticent.library import as_table
from reticent.study.files import open_study
from reticent.study.schema import make_study
from tests.simulations.cohorts import DATA
from tests.support import QUICK_RULE, codes, needs_data


def simulated(count=300, seed=0):
    random = np.random.default_rng(seed)
    age, score = random.normal(70, 8, count).round(1), random.integers(18, 31, count)
    event = random.exponential(2500 * np.exp((70 - age) / 20 + (score - 24) / 6))
    left = random.uniform(300, 3000, count)
    columns = {"age": age, "score": score, "days": np.ceil(np.minimum(event, left)).astype(int)}
    return pd.DataFrame(
        {"who": [f"w{n}" for n in range(count)], **columns, "ill": +(event < left).astype(int)}
    )


CLEAN = simulated()
DAYS, ILL = CLEAN["days"], CLEAN["ill"]
STUDY = {"id": "who", "target": "ill", "follow_up": "days", "time_unit": "days", "horizon": 4}


def cohort_of(frame, **settings):
    return cohort_from_table(as_table(frame), make_study(STUDY | settings))


def assert_as_clean(cohort):
    clean = cohort_of(CLEAN)
    assert [column.name for column in cohort.columns] == ["age", "score"]
    np.testing.assert_array_equal(cohort.values, clean.values)
    np.testing.assert_array_equal(cohort.follow_up.endings, clean.follow_up.endings)
    np.testing.assert_allclose(cohort.follow_up.years, clean.follow_up.years, atol=0.005)


def with_status(name, cells):
    return CLEAN.drop(columns="ill").assign(**{name: cells})


@pytest.mark.parametrize(
    ("name", "no_event", "event"),
    [
        ("CNSR", 1, 0),
        ("is_censored", "yes", "no"),
        ("Alive", True, False),
        ("OSCNSR", 1, 0),
        ("event_free_survival", 1, 0),
    ],
)
def test_a_status_that_may_flag_censoring_needs_its_event_named(name, no_event, event):
    frame = with_status(name, ILL.map({0: no_event, 1: event}))
    with pytest.raises(DataError, match=f"may mean censored .* --positive {event} or"):
        cohort_of(frame, target=name)
    assert_as_clean(cohort_of(frame, target=name, positive=event))


def test_words_for_the_status_need_nothing_named():
    frame = with_status("censoring", ILL.map({0: "Censored", 1: "relapse"}))
    assert_as_clean(cohort_of(frame, target="censoring"))


def test_events_that_pile_up_at_the_end_of_the_study_are_doubted_under_any_name():
    closed = CLEAN.assign(days=DAYS.clip(upper=1600), ill=ILL * (DAYS < 1600))
    assert cohort_of(closed).incidence.event == pytest.approx(cohort_of(CLEAN).incidence.event)
    with pytest.raises(DataError, match="the longest follow-up all have it"):
        cohort_of(closed.assign(ill=1 - closed["ill"]))


def test_another_site_does_not_inherit_the_event_of_a_censoring_flag():
    flagged = with_status("CNSR", 1 - ILL)
    settings = STUDY | {"target": "CNSR", "positive": 0, "rule": QUICK_RULE}
    model = reticent.train(flagged, jobs=1, **settings)
    site = simulated(seed=1).assign(who=lambda frame: frame["who"] + "x")
    study = site_study(model._trained.metadata.study, None, {"target": "ill"})
    found = label_external(as_table(site), study, cohort_of(CLEAN).columns, model.classes)
    np.testing.assert_array_equal(found.cohort.labels, cohort_of(site).labels)


@pytest.mark.parametrize(
    ("others", "stops"),
    [
        (["lost to follow-up", "end of study", "withdrew"], False),
        (["alive", "Died (other cause)"], True),
        (["alive", "transplant"], True),
    ],
)
def test_only_a_status_that_may_compete_is_doubted(others, stops):
    frame = with_status("how", np.where(ILL, "relapse", np.resize(others, len(ILL))))
    found = reticent.inspect(frame, **STUDY | {"target": "how"}, positive="relapse")
    assert codes(found.errors) == (["doubtful_censoring"] if stops else [])


def intervals(begins=0):
    """A row for each year of each patient. The score falls as the event nears."""
    rows = [
        row | {"start": begins + start, "days": begins + min(start + 365, row["days"])}
        | {"ill": row["ill"] * (start + 365 >= row["days"]), "score": row["score"] - start // 365}
        for row in CLEAN.to_dict("records")
        for start in range(0, row["days"], 365)
    ]  # fmt: skip
    return pd.DataFrame(rows)


@pytest.mark.parametrize("settings", [{}, {"drop": "start"}, {"start": "start"}])
@pytest.mark.parametrize("begins", [0, 40_000])
def test_start_and_stop_rows_are_one_follow_up_with_its_first_values(settings, begins):
    assert_as_clean(found := cohort_of(intervals(begins), **settings))
    assert codes(found.notices) == ["intervals_joined"]


def test_intervals_with_a_few_days_between_them_are_joined_too():
    apart = intervals().eval("start = start + 4 * (start > 0) * (days - start > 4)")
    assert_as_clean(cohort_of(apart, start="start"))


def test_start_and_stop_rows_may_stand_in_any_order():
    shuffled = cohort_of(intervals().sample(frac=1, random_state=0))
    assert shuffled.incidence == cohort_of(CLEAN).incidence


def test_rows_of_one_follow_up_that_cannot_be_joined_stop_training():
    with pytest.raises(DataError, match="the event stands only in a patient's last"):
        cohort_of(intervals().drop(columns="start"))
    with pytest.raises(DataError, match="Name the column of the patient with --id"):
        cohort_of(intervals().drop(columns="who"), id=None)
    visits = pd.concat([CLEAN, CLEAN.assign(score=CLEAN["score"] - 1)])
    with pytest.raises(DataError, match="a patient's rows all have the same time"):
        cohort_of(visits)


def test_two_eyes_and_visits_that_each_start_a_follow_up_are_left_alone():
    eyes = pd.concat([CLEAN, simulated(seed=2)])
    assert len(cohort_of(eyes).labels) == 600
    visits = pd.concat([CLEAN.assign(seen=0), CLEAN[DAYS > 200].assign(seen=200)])
    assert len(cohort_of(visits, start="seen").labels) == len(visits)


def test_the_start_is_no_feature_unless_it_is_named_as_one_or_is_the_age():
    entry = 40_000 + 3 * (CLEAN.index * 7 % 101)
    serial = CLEAN.assign(entry=entry, days=entry + DAYS)
    assert_as_clean(cohort_of(serial, start="entry"))
    assert cohort_of(serial, start="entry", keep="entry").columns[-1].name == "entry"
    aged = CLEAN.assign(days=CLEAN["age"] + DAYS / 365.25)
    assert_as_clean(cohort_of(aged, start="age", time_unit="years"))


@pytest.mark.parametrize(
    "cells",
    [
        DAYS.map("{} days".format),
        DAYS.map(lambda days: f"{days / 30.4375:.2f} Months".replace(".", ",")),
        DAYS.map(lambda days: f"{days}d" if days < 999 else f"{days / 365.25:.4f} yrs"),
        pd.to_timedelta(DAYS, unit="D"),
        pd.to_timedelta(DAYS + 0.25, unit="D").astype(str),
    ],
    ids=["days", "months", "mixed", "timedelta", "timedelta as text"],
)
def test_durations_are_read_in_their_own_unit(cells):
    assert_as_clean(cohort_of(CLEAN.assign(days=cells), time_unit=None))


def dated(write, first=date(2005, 1, 1)):
    entry = [first + timedelta(11 * n) for n in range(len(CLEAN))]
    end = [day + timedelta(days) for day, days in zip(entry, DAYS, strict=True)]
    return CLEAN.assign(entry=list(map(write, entry)), days=list(map(write, end)))


DATES = {"start": "entry", "time_unit": None}


def test_a_year_of_two_digits_is_not_in_the_future():
    frame = dated(lambda day: f"{day:%d.%m.%y}", first=date(1961, 1, 1))
    assert_as_clean(cohort_of(frame, **DATES))


def test_dates_that_a_spreadsheet_half_converted_stop_training():
    def opened_abroad(day):
        return f"{day:%Y-%d-%m} 00:00:00" if day.day <= 12 else f"{day:%d/%m/%Y}"

    for stated in ({}, {"date_format": "%d/%m/%Y"}):
        with pytest.raises(DataError, match="mixes date cells with dates in text"):
            cohort_of(dated(opened_abroad), **DATES, **stated)
    typed = dated(lambda day: f"{day:%d/%m/%Y}" if day.month % 2 else str(day))
    assert_as_clean(cohort_of(typed, **DATES))


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("cause", pd.Series(np.resize(["heart", "cancer"], 300)).where(ILL == 1)),
        ("months", (DAYS / 30).round()),
        ("at the end", (CLEAN["age"] + DAYS / 365.25).round(1).mask(CLEAN.index == 3)),
    ],
)
def test_what_is_known_only_when_follow_up_ends_is_a_leak(name, cells):
    (doubt,) = reticent.inspect(CLEAN.assign(**{name: cells}), **STUDY).errors
    assert (doubt.code, doubt.column) == ("looks_like_leak", name)


def test_rows_without_a_time_are_counted_out_unless_they_are_of_one_kind():
    found = cohort_of(CLEAN.assign(days=DAYS.where(CLEAN.index % 25 > 0, "[Not Available]")))
    assert (codes(found.notices), found.flow[-1].excluded, len(found.labels)) == (
        ["no_time"],
        12,
        288,
    )
    events_only = CLEAN.assign(days=DAYS.where((ILL == 1) | (CLEAN.index % 2 == 0)))
    with pytest.raises(DataError, match="would make risks too high"):
        cohort_of(events_only)
    assert len(cohort_of(events_only, keep="days").labels) == events_only["days"].count()


def test_an_estimator_that_goes_on_takes_no_code_for_a_time():
    coded = CLEAN.assign(days=DAYS.where(CLEAN.index % 25 > 0, -4))
    found = cohort_despite_doubts(as_table(coded), make_study(STUDY), least=3)
    assert codes(found.notices) == ["looks_like_missing_code", "no_time"]
    assert found.incidence == cohort_of(CLEAN[CLEAN.index % 25 > 0]).incidence


def test_a_horizon_is_in_years():
    with pytest.raises(StudyError, match=r"a horizon is in years.* For 730 days, give 2\.$"):
        cohort_of(CLEAN, horizon=730)


VISITS = {"window": 4, "unit": "months", "time": "month", "diagnosis": "dx"}
VISITS |= {"eligible": "MCI", "onset": "AD"}


def visits_of(write=lambda month, _: month, **settings):
    rows = [
        {"who": row.who, "age": row.age, "score": row.score, "month": write(month, row.Index)}
        | {"dx": "AD" if row.ill and month * 30 >= row.days else "MCI"}
        for row in CLEAN.itertuples()
        for month in range(0, row.days // 30 + 13, 12)
    ]
    study = make_study({"id": "who", "visits": VISITS} | settings)
    return cohort_from_table(as_table(rows), study)


def test_codes_for_visits_are_their_months():
    coded = visits_of(lambda month, _: f"M{month:02d}" if month else "BL")
    assert coded.incidence == visits_of().incidence


def test_a_code_for_an_unknown_month_is_no_baseline_but_a_screening_visit_is():
    def coded(month, patient):
        return -4 if month == 24 and patient % 5 == 0 else month

    with pytest.raises(DataError, match="pass --missing -4"):
        visits_of(coded)
    assert visits_of(coded, missing=-4).incidence.event == pytest.approx(
        visits_of().incidence.event, abs=0.02
    )
    assert visits_of(lambda month, _: month or -1).patient_count == 300


FLAGS = {"id": "id", "target": "status", "follow_up": "years", "horizon": 3}
ENTRY_EXIT = {"start": "entry", "follow_up": "exit"}


def saved_by_a_clinic(name, settings):
    return read_cohort(open_study(DATA.parent / "follow-up" / name, FLAGS | settings))


@needs_data
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("censored-flag.csv", {"target": "CNSR", "positive": 0}),
        ("start-stop.csv", {"follow_up": "tstop", "drop": "tstart"}),
        ("serial-dates.csv", ENTRY_EXIT | {"time_unit": "days"}),
        ("free-text.csv", {}),
        ("durations.csv", {"follow_up": "time"}),
        ("two-digit-years.csv", ENTRY_EXIT | {"date_format": "%m/%d/%y"}),
    ],
)
def test_a_clinics_file_gives_the_clean_ones_risk(name, settings):
    found, clean = saved_by_a_clinic(name, settings), saved_by_a_clinic("clean.csv", {})
    assert found.columns == clean.columns
    assert found.incidence.event == pytest.approx(clean.incidence.event, abs=0.0005)


@needs_data
@pytest.mark.parametrize(
    ("name", "settings", "words"),
    [
        ("censored-flag.csv", {"target": "CNSR"}, "--positive 0"),
        ("half-swapped.xlsx", ENTRY_EXIT, "mixes date cells"),
        ("time-as-feature.csv", {"follow_up": None, "horizon": None}, "--follow-up time"),
        ("cause-of-death.csv", {}, "--drop cause"),
    ],
)
def test_a_clinics_doubtful_file_stops(name, settings, words):
    with pytest.raises(DataError, match=words):
        saved_by_a_clinic(name, settings)
