"""Training on the past of a table of visits."""

from datetime import UTC, datetime

import numpy as np
import pytest

from reticent.cohort.timeline import timeline_from_table
from reticent.evaluation.designs.calendar import read_calendar
from reticent.evaluation.replay import windows
from reticent.evaluation.runs import Design, plan_evaluation
from reticent.metrics.survival import CENSORED, EVENT
from reticent.study.schema import make_study
from reticent.tables import table_from_records
from reticent.training.parallel import Workers
from tests.simulations.visits import STUDY, visit_records
from tests.support import make_cohort, make_visits

RECORDS, SPLIT = visit_records(200), "2012-01-01"


def assert_same_outcomes(found, expected):
    ours, theirs = found.observed, expected.observed
    np.testing.assert_array_equal(found.values, expected.values)
    np.testing.assert_array_equal(ours.endings, theirs.endings)
    np.testing.assert_allclose(ours.onsets.earliest, theirs.onsets.earliest, atol=1e-8)
    np.testing.assert_allclose(ours.onsets.latest, theirs.onsets.latest, atol=1e-8)


def training_before(records):
    design = Design(by_time="date", test_from=SPLIT)
    return plan_evaluation(table_from_records(records), STUDY, design).periods.training


def test_the_past_is_the_table_as_it_stood_at_the_split():
    then, _ = make_cohort([r for r in RECORDS if r["date"] < SPLIT], target=None, **STUDY)
    assert_same_outcomes(training_before(RECORDS), then)


def test_no_later_visit_moves_an_earlier_onset():
    late = {r["id"] for r in RECORDS if r["date"] < "2011"}
    healed = [r | {"dx": "MCI"} if r["date"] >= SPLIT and r["id"] in late else r for r in RECORDS]
    np.testing.assert_array_equal(
        training_before(healed).observed.years, training_before(RECORDS).observed.years
    )


def test_an_event_with_its_own_date_is_censored_at_the_split_itself():
    records = make_visits()
    visits = {"window": 1, "unit": "years", "time": "year", "event": "event", "event_time": "until"}
    cohort, study = make_cohort(records, target=None, visits=visits)
    calendar = read_calendar(table_from_records(records), study, "year", None)
    starts, whole = cohort.observed.starts, cohort.observed
    known = calendar.known_at(3.005, cohort, starts).observed
    assert known.years == pytest.approx(np.minimum(whole.years, 3.005 - starts))
    seen = (whole.endings == EVENT) & (starts + whole.years < 3.005)
    assert known.endings.tolist() == np.where(seen, EVENT, CENSORED).tolist()


def test_a_replays_window_knows_no_visit_after_its_block_begins(monkeypatch):
    table, study = table_from_records(RECORDS), make_study(STUDY | {"rule": "dcp"})
    timeline, fit, fitted = timeline_from_table(table, study), windows.Forced.fit, []
    monkeypatch.setattr(windows.Forced, "fit", lambda *a: fitted.append(a[0]) or fit(*a))
    calendar = read_calendar(table, study, "date", None)
    windows.replay(timeline, study, Workers(1), start=550, step=200, limit=200, calendar=calendar)
    day = f"{datetime.fromtimestamp(timeline.times[550], UTC):%Y-%m-%d}"
    then = timeline_from_table(table_from_records([r for r in RECORDS if r["date"] < day]), study)
    (window,) = fitted
    assert_same_outcomes(window, then.cohort.take(np.arange(len(window.labels))))
