"""Onsets between visits, and which visits are predicted. Every patient here is simulated."""

import json

import numpy as np
import pytest

from reticent import StudyError
from reticent.arrays import join
from reticent.classifiers.cox import Hazards
from reticent.cohort.assembly import cohort_from_table
from reticent.cohort.cohort import Cohort
from reticent.cohort.labelling.labelling import label_rows
from reticent.metrics.gompertz import Gompertz
from reticent.metrics.survival import CENSORED, COMPETING, EVENT, FollowUp
from reticent.outcomes import reported_outcome, with_usual_gap
from reticent.persistence.formats import read_metadata
from reticent.study.schema import make_study
from reticent.tables import table_from_records
from reticent.training.thresholds.certification import set_aside
from tests.simulations.onsets import SCHEDULES, VISITS, Clinic
from tests.support import QUICK_FITS, ROOT, train_inside

BY_EVENT = {"window": 3, "unit": "years", "time": "year", "event": "ill", "event_time": "end"}
CLASSES = ("stable", "converter")


def study_of(**visits):
    return make_study({"id": "id", "visits": VISITS | {"window": 3} | visits})


def cohort_of(records, **visits):
    return cohort_from_table(table_from_records(records), study_of(**visits))


def rows_of(*visits, **settings):
    records = [{"id": "a", "year": year, "dx": dx, "x": n} for n, (year, dx) in enumerate(visits)]
    return label_rows(table_from_records(records), study_of(**settings))


@pytest.fixture(scope="module")
def cohort():
    return cohort_of(Clinic().records(300), window=[1.5, 1])


@pytest.mark.parametrize(
    ("changes", "dating"),
    [
        ({}, "interval"),
        ({"dating": "exact"}, "exact"),
        ({"censoring": "drop"}, "exact"),
        ({"onset": ["Died", "cardiac_death"]}, "exact"),
        ({"onset": ["dementia", "dead"]}, "interval"),
        ({"onset": "dementia or death"}, "interval"),
        ({"diagnosis": "died", "onset": 1, "eligible": 0}, "exact"),
        ({"diagnosis": "cdr", "onset": 1, "eligible": 0.5}, "interval"),
    ],
)
def test_a_study_stores_how_it_dates_onsets(changes, dating):
    stored = study_of(**changes).model_dump(mode="json")["visits"]
    assert (stored["dating"], stored["take"]) == (dating, "all")


def test_an_interval_needs_visits_with_times_and_no_dropping():
    with pytest.raises(StudyError, match="dates an onset at its visit, so leave out dating"):
        study_of(dating="interval", censoring="drop")
    with pytest.raises(StudyError, match='dating = "interval" needs a time column'):
        make_study({"visits": BY_EVENT | {"time": None, "dating": "interval"}})


def test_a_released_model_keeps_its_exact_dates_and_its_first_visits():
    (path,) = (ROOT / "tests/fixtures/models/format-2-follow-up").rglob("model.json")
    stored = json.loads(path.read_bytes())
    for each in (stored, *stored["others"]):
        visits = VISITS | {"window": each["study"]["horizon"], "take": "baseline"}
        each["study"] = {"id": "id", "visits": visits}
    metadata = read_metadata(2, json.dumps(stored).encode())
    found = [(m.study.visits.dating, m.study.visits.take) for m in (metadata, *metadata.others)]
    assert len(found) > 1
    assert set(found) == {("exact", "baseline")}


def test_the_interval_starts_at_the_last_visit_that_showed_the_patient_well():
    visits = (0, "MCI"), (1, "MCI"), (2, "normal"), (3, None), (4, "dementia"), (5, "MCI")
    onsets = rows_of(*visits, other="normal").follow_up.onsets
    assert (onsets.earliest.tolist(), onsets.latest.tolist()) == ([2, 1], [4, 3])


@pytest.mark.parametrize(
    ("settings", "earliest"),
    [
        ({"onset": ["dementia", "dead"]}, 2.5),
        ({"competing": "dead"}, 2.5),
        ({"onset": "dead", "dating": "interval"}, 1),
    ],
)
def test_a_death_stays_exact_unless_the_study_insists(settings, earliest):
    onsets = rows_of((0, "MCI"), (1, "MCI"), (2.5, "dead"), **settings).follow_up.onsets
    assert (onsets.earliest[0], onsets.latest[0]) == (earliest, 2.5)


def test_an_event_with_its_own_time_is_exact_unless_the_study_asks():
    table = table_from_records([{"id": "a", "year": y, "ill": 1, "end": 4} for y in (0, 2, 4, 5)])
    exact, asked = (
        label_rows(table, make_study({"id": "id", "visits": BY_EVENT | more})).follow_up
        for more in ({}, {"dating": "interval"})
    )
    assert (exact.onsets, exact.years.tolist()) == (None, [4, 2])
    assert asked.onsets.earliest.tolist() == [2, 0]


def test_the_hazard_is_recovered_from_intervals_and_dates_onsets_as_they_fell():
    random = np.random.default_rng(0)
    rows = random.normal(size=(20_000, 2))
    rates = 0.2 * np.exp(rows @ [0.8, 0.0])
    onsets = np.log1p(0.15 * random.exponential(1 / rates)) / 0.15
    well, happened = np.minimum(onsets // 2 * 2, 6), onsets < 6
    hazard = Gompertz.fit(rows, well, well + 2, happened)
    assert [*hazard.effects, hazard.level] == pytest.approx([0.8, 0, np.log(0.2)], abs=0.04)
    assert hazard.slope == pytest.approx(0.15, abs=0.015)
    # An even spread would put half of these in the first year, and the truth is 0.64.
    risky = (rates > 0.5) & (onsets < 2)
    dates = hazard.quantiles(rows, well, well + 2, random.random(len(rows)))
    assert (dates[risky] < 1).mean() == pytest.approx((onsets[risky] < 1).mean(), abs=0.03)


@pytest.mark.parametrize(
    "clinic",
    [
        SCHEDULES["yearly, 18 days late"],
        Clinic(missed=0.2, leaving=0.1, sick_leave=0.8, death=0.03),
    ],
    ids=["late", "the sick leave and some die"],
)
def test_weights_cox_and_aalen_johansen_find_the_true_risks(clinic):
    everyone = cohort_of(clinic.records(4_000, 3), window=[1, 1.5, 3], competing="died")
    first, patients = everyone.take(everyone.follow_up.starts == 0), clinic.patients(4_000, 3)
    for view, whole in zip(first.by_horizon, everyone.by_horizon, strict=True):
        years, weights = view.horizons[0], view.row_weights
        truth = clinic.risks(patients, years)
        cox = Hazards.fit(whole.values, whole.observed, years).incidences(view.values)[:, 0]
        assert weights @ view.labels == pytest.approx(weights @ truth, rel=0.07)
        assert [cox.mean(), view.incidence.event] == pytest.approx([truth.mean()] * 2, rel=0.07)


def test_dating_at_the_visit_finds_under_half_of_the_first_years_risk():
    clinic = SCHEDULES["yearly, 18 days late"]
    exact = cohort_of(clinic.records(600), window=1, take="baseline", dating="exact")
    assert exact.incidence.event < clinic.risks(clinic.patients(600, 0), 1).mean() / 2


def test_a_part_is_dated_from_its_own_rows_alone(cohort):
    rows = cohort.patients % 2 == 0
    part, recorded = cohort.take(rows), cohort.follow_up.as_recorded()
    changed = np.where(rows[:, None], cohort.values, -cohort.values)
    other = Cohort.of(cohort.columns, cohort.outcome, changed, recorded, cohort.patients)
    assert (other.follow_up.years[rows] != cohort.follow_up.years[rows]).any()
    assert (other.take(rows).follow_up.years == part.follow_up.years).all()
    assert (part.labels == part.follow_up.labels(1.5)).all()
    assert cohort.at(1).follow_up is cohort.follow_up


def test_any_few_rows_are_dated_inside_their_intervals(cohort):
    events = np.flatnonzero(cohort.follow_up.endings == EVENT)
    for rows in (events[:0], events[:1], events[:2], events[[3] * 50], events):
        follow_up = cohort.take(rows).follow_up
        assert (follow_up.onsets.earliest < follow_up.years).all()
        assert (follow_up.years < follow_up.onsets.latest).all()


def test_rows_drawn_by_their_weights_keep_their_labels(cohort):
    drawn, rows = cohort.unweighted()
    assert (drawn.labels == cohort.labels[rows]).all()


def reported(years, previous, endings=None, **visits):
    endings = np.array(endings or [EVENT] * len(years))
    found = FollowUp(np.array(years, float), endings, previous=np.array(previous, float))
    return reported_outcome(study_of(**visits), CLASSES).complete(found)


def test_a_reported_event_is_spread_back_to_the_assessment_before_it():
    endings = [EVENT, EVENT, EVENT, EVENT, COMPETING, CENSORED]
    given = [2, 1, np.nan, 0, 2, np.nan], [1.2, np.nan, 0, 0, 1, 1], endings
    found = reported(*given)
    assert found.onsets.earliest.tolist() == [1.2, 0, 0, 0, 2, 3]
    assert found.onsets.latest.tolist() == [2, 1, 3, 0, 2, 3]
    assert 1.2 < found.years[0] < 2
    exact = reported(*given, dating="exact")
    assert (exact.years[0], exact.onsets, exact.straddles(1.5).any()) == (2, None, False)


def test_a_long_interval_is_shortened_where_assessments_go_unreported():
    silent = reported([1, 2, 3], [0, 0, 0], gap=1)
    assert silent.onsets.earliest.tolist() == [0, 1, 2]
    assert silent.straddles(0.5).all()  # the shorter interval is a guess too
    one_missed = reported([2, 2, 3, 4], [0, 1, 2, 0], gap=1)
    assert one_missed.onsets.earliest.tolist() == [0, 1, 2, 3]


def test_a_study_learns_the_usual_gap_once(cohort):
    assert with_usual_gap(study_of(), cohort.observed).visits.gap == pytest.approx(1, abs=0.03)
    assert with_usual_gap(study_of(gap=2), cohort.observed).visits.gap == 2


def test_the_proof_takes_first_visits_in_any_order_of_rows(cohort):
    shuffled = cohort.take(np.random.default_rng(0).permutation(len(cohort.labels)))
    training, aside = set_aside(shuffled, study_of())
    assert aside.follow_up.starts.tolist() == [0] * 150
    assert not np.isin(training.patients, aside.patients).any()


def test_the_proof_takes_a_tables_visit_before_a_record_and_then_the_first_record(cohort):
    count, recorded = 300, reported([1.0, 4.0] * 300, [0] * 600, [EVENT, CENSORED] * 300)
    patients = np.append(cohort.patients, 150 + np.arange(count).repeat(2))
    values = np.vstack([cohort.values, cohort.values[: 2 * count]])
    follow_up = join([cohort.observed, recorded])
    both = Cohort.of(cohort.columns, cohort.outcome, values, follow_up, patients)
    aside = set_aside(both, study_of())[1]
    assert (aside.follow_up.starts[aside.patients < 300] == 0).all()
    assert set(aside.follow_up.onsets.latest[aside.patients >= 300].tolist()) == {1.0}


@pytest.mark.parametrize(("window", "proved"), [(2, True), (1.99, False)])
def test_no_certificate_rests_on_a_guessed_date(window, proved):
    """Nearly every onset is dated before 1.99 years, but all were found at 2."""
    random, records = np.random.default_rng(0), []
    for n in range(400):
        patient = {"id": n, "x": round(random.normal(3 * (n % 2)), 2)}
        records += [patient | {"year": 0, "dx": "MCI"}]
        records += [patient | {"year": 2, "dx": "dementia" if n % 2 else "MCI"}]
    visits = VISITS | {"window": window}
    model = train_inside(records, target=None, visits=visits, rule="certified", **QUICK_FITS)
    certificate = model.metadata.rule.policy.certificate
    assert certificate.covers(0, 0.8)
    assert certificate.covers(1, 0.8) == proved


def test_daily_rows_are_thinned_looking_forward_and_stay_history():
    days = [(day, "MCI") for day in range(80)]
    rows = rows_of(*days, unit="days")
    assert rows.table.texts("year") == ["0", "25", "50", "75"]
    step = rows.flow[-1]
    assert step.reason == "Within 25 days after an included visit, so used as history alone"
    assert (step.excluded, len(rows.every_visit.times)) == (76, 80)
    assert rows_of(*days[:60], unit="days").table.texts("year") == ["0", "25", "50"]
    assert len(rows_of(*days, unit="days", window=[1, 48 / 365.25]).table) == 40
    assert len(rows_of(*days, (2_000, "MCI"), unit="days", censoring="drop").table) == 81


def test_of_two_rows_at_one_time_the_fuller_is_predicted():
    records = [{"id": "a", "year": 0, "dx": "MCI", "x": x} for x in (None, 7)]
    for ordered in (records, records[::-1]):
        assert label_rows(table_from_records(ordered), study_of()).table.texts("x") == ["7"]
