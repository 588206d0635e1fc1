"""A history becomes summaries, and a blend that reads them stands beside one that does not."""

from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import reticent
from reticent.arrays import join, take
from reticent.cohort.assembly import cohort_from_table
from reticent.cohort.encoding import Encoder
from reticent.cohort.inputs.dating import clock_of
from reticent.cohort.inputs.histories import Earlier, Histories
from reticent.errors import PatientError
from reticent.model.blend.summaries import Summaries
from reticent.model.decision import decide
from reticent.model.rules import RULES
from reticent.schemas.history import MOST_VISITS, Trend
from reticent.study.schema import make_study
from reticent.tables import table_from_records
from reticent.training.blend.summaries import fit_summaries
from reticent.training.fit import fit_model
from reticent.training.parallel import Workers
from reticent.training.splits import Splits
from tests.simulations.visits import STUDY, visit_records
from tests.support import QUICK_FITS, train

NAN = np.nan
AS_IS = Summaries(
    np.array([0]), np.zeros(1), np.ones(1), np.ones(1), *np.zeros((2, 1), dtype=bool), 1.0, 5.0
)
NOW = {"age": 75, "mmse": 25, "fluency": 20, "sex": "f"}


def cohort_of(records, **changes):
    study = make_study(STUDY | QUICK_FITS | changes)
    return cohort_from_table(table_from_records(records), study), study


def summarised(step, current, *visits):
    """Each visit is its years before and its value."""
    years, values = np.array(visits, dtype=float).reshape(-1, 2).T
    now = np.array([[current]], dtype=float)
    return step.extend(now, Histories.of_patients(now, [Earlier(years, values[:, None])]))[0, 1:]


def patient(*scores, **changes):
    earlier = [
        {
            "as_of": f"{2026 - len(scores) + n}-03-01",
            "features": {"mmse": score, "fluency": None if score is None else 20},
        }
        for n, score in enumerate(scores)
    ]
    return {"as_of": "2026-03-01", "features": NOW | changes, "history": earlier}


def test_the_summaries_are_the_mean_a_shrunk_slope_and_the_length():
    mean, slope, length = summarised(AS_IS, 25, (0.9, 28), (2.5, 30))
    times = np.array([-2.5, -0.9, 0])
    spread = np.square(times - times.mean()).sum()
    assert (mean, length) == (pytest.approx(83 / 3), 2.5)
    assert slope == pytest.approx(np.polyfit(times, [30, 28, 25], 1)[0] * spread / (spread + 2))


@pytest.mark.parametrize("years_before", [5.1, 0, -1])
def test_visits_that_are_too_old_or_not_earlier_are_no_history(years_before):
    assert summarised(AS_IS, 25, (years_before, 3)).tolist() == [25, 0, 0]


def test_visits_that_measured_nothing_leave_the_history_unknown(followed):
    blank, unknown = followed.predict([patient(None, None), NOW])
    assert (blank.risk, blank.warning_codes) == (unknown.risk, ["history_unknown"])


def test_a_test_that_was_never_done_before_is_not_taken_as_steady(followed):
    new, _ = cohort_of(visit_records(1500, seed=9))
    visits = new.histories.visits * [1, NAN, 1, 1]
    raw = followed._trained.predict_raw(new.values, replace(new.histories, visits=visits))
    later = new.histories.counts >= 2
    expected, observed = (
        np.average(each[later], weights=new.weights[later])
        for each in (raw.risk()[:, 0], new.labels)
    )
    assert expected == pytest.approx(observed, rel=0.2)
    assert not raw.lacks_data.any()
    (made,) = followed.predict([patient(30, 28)], words=True)
    assert made.warning_codes == []
    earlier = [{"as_of": "2025-03-01", "features": {"fluency": 20}}]
    (made,) = followed.predict([patient() | {"history": earlier}], words=True)
    assert made.warning_codes == ["history_incomplete"]
    assert any(each.endswith("MMSE.") for each in made.wording.warnings)


def test_a_mapping_may_be_dated_by_the_studys_own_column(followed):
    dated = NOW | {"date": "2026-03-01", "history": patient(30, 28)["history"]}
    assert followed.predict([dated]) == followed.predict([patient(30, 28)])
    with pytest.raises(PatientError, match="a time that has passed"):
        followed.predict([patient(30) | {"as_of": "2062-03-01"}])


def test_the_papers_labelling_has_no_history_to_betray_who_converts():
    cohort, _ = cohort_of(visit_records(120), visits=STUDY["visits"] | {"censoring": "drop"})
    assert cohort.histories is None


@pytest.mark.parametrize(
    ("unit", "window", "apart"),
    [("hours", 0.5, True), ("dates", 0.02, False), ("days", 0.02, True)],
)
def test_visits_of_one_day_are_told_apart_as_they_were_in_training(unit, window, apart):
    clock = clock_of(
        make_study(STUDY | {"visits": STUDY["visits"] | {"unit": unit, "window": window}})
    )
    morning, evening = (clock(datetime(2026, 3, 1, hour, tzinfo=UTC)) for hour in (6, 18))
    assert (morning < evening) == apart


def test_visits_of_one_day_are_one_measurement():
    once = summarised(AS_IS, 25, (1, 28)).tolist()
    assert summarised(AS_IS, 25, (1, 27), (1, NAN), (1, 29)).tolist() == once


def test_a_carried_value_is_no_new_measurement():
    step = replace(AS_IS, carried=np.array([True]))
    measured = summarised(AS_IS, 1.5, (3, 4.25)).tolist()
    assert summarised(step, 1.5, (3, 4.25), (2, 4.25), (1, 4.25)).tolist() == measured


def test_a_missing_value_still_has_its_earlier_ones():
    assert summarised(AS_IS, NAN, (1, 28)).tolist() == [28, 0, 1]
    assert np.isnan(summarised(AS_IS, NAN)[0])


def test_each_row_of_a_table_has_its_patients_earlier_rows_in_any_order():
    random = np.random.default_rng(0)
    patients, times = random.integers(9, size=80), random.integers(12, size=80) / 2
    values = random.integers(30, size=(80, 1)).astype(float)
    histories = Histories.of_table(patients, times, values)
    found = AS_IS.extend(values, histories)
    for row, (who, when) in enumerate(zip(patients, times, strict=True)):
        before = (patients == who) & (times < when)
        visits = zip(when - times[before], values[before, 0], strict=True)
        assert found[row, 1:] == pytest.approx(summarised(AS_IS, values[row, 0], *visits))
    halves = join([take(histories, slice(40, None)), take(histories, slice(40))])
    assert np.array_equal(AS_IS.extend(np.roll(values, 40), halves), np.roll(found, 40, axis=0))


def test_of_a_very_long_history_the_latest_visits_count():
    times = np.arange(MOST_VISITS + 50) / 365
    histories = Histories.of_table(np.zeros(len(times), dtype=int), times, times[:, None])
    assert histories.of_row(-1).values[:, 0].tolist() == times[-MOST_VISITS - 1 : -1].tolist()


def test_features_repeat_unless_they_are_fixed_or_only_tell_the_time():
    random, records, visit, before = np.random.default_rng(0), visit_records(120), 0, {}
    for record in records:
        same = record["id"] == before.get("id")
        visit = visit + 1 if same else 1
        copied = same and random.random() < 0.5
        record["tau"] = before["tau"] if copied else round(random.lognormal(5, 0.5), 1)
        record |= {"visit": visit, "whole_age": int(record["age"]), "calcium": visit**3}
        record["smokes"] = str(random.choice(["yes", "no"]))
        before = record
    records[1] |= {"age": records[1]["age"] - 9, "mmse": records[1]["mmse"] - 0.1}  # two slips
    names = [*STUDY["features"], "tau", "visit", "whole_age", "calcium", "smokes"]
    cohort, _ = cohort_of(records, features={name: {} for name in names})
    step = fit_summaries(cohort, Encoder.fit(cohort.values, cohort.columns))
    carried = dict(zip((names[n] for n in step.features), step.carried.tolist(), strict=True))
    assert carried == dict.fromkeys(["mmse", "fluency", "smokes", "calcium"], False) | {"tau": True}
    assert step.usual_gap == pytest.approx(1, abs=0.02)


def test_of_many_repeated_features_the_telling_one_is_among_the_few_summarised():
    random, noise = np.random.default_rng(0), [f"a{n}" for n in range(30)]
    records = [r | {name: random.normal() for name in noise} for r in visit_records()]
    cohort, _ = cohort_of(records, features={name: {} for name in [*noise, "mmse"]})
    features = fit_summaries(cohort, Encoder.fit(cohort.values, cohort.columns)).features
    assert len(features) == 8
    assert 30 in features


def test_a_visit_that_starts_no_window_is_history_all_the_same():
    records = visit_records(120)
    records[0] |= {"dx": "normal", "fluency": "not asked"}
    cohort, _ = cohort_of(records, visits=STUDY["visits"] | {"other": "normal"})
    age, mmse, fluency, _ = cohort.histories.of_row(0).values[0]
    assert (age, mmse, np.isnan(fluency)) == (records[0]["age"], records[0]["mmse"], True)


def test_a_decline_raises_the_risk_and_is_explained_in_words(followed):
    falling, steady = followed.predict([patient(30, 28), patient(25, 25)], explain=True)
    assert falling.risk.probability > steady.risk.probability + 0.2
    explanation = falling.explanation
    factor = explanation.factors[0]
    assert (factor.feature, factor.trend) == ("mmse", Trend(3, 2.0, -2.5, 29.0))
    assert factor.sentence == "MMSE has fallen about 2.5 points a year"
    assert factor.effect == pytest.approx(falling.risk.probability - steady.risk.probability)
    effects = sum(each.effect for each in explanation.factors) + explanation.others
    assert explanation.typical + effects == pytest.approx(falling.risk.probability)


def test_an_unknown_history_is_no_first_visit(followed):
    first, unknown, long = followed.predict([patient(), NOW, patient(*[25] * 12)], words=True)
    assert (first.warning_codes, unknown.warning_codes) == ([], ["history_unknown"])
    assert first.risk != unknown.risk
    assert [each.visits_used for each in (first, unknown, long)] == [1, 1, 8]


def test_a_mixed_batch_changes_no_answer(followed):
    patients = [patient(30, 28), NOW, patient(), NOW | {"mmse": 21}, patient(27, fluency=None)]
    extras = {"details": True, "explain": True, "suggest": True}
    alone = [followed.predict([each], ids=["a"], **extras)[0] for each in patients]
    assert followed.predict(patients, ids=["a"] * 5, **extras) == alone
    for prediction in alone:
        assert sum(pair.weight for pair in prediction.details) == pytest.approx(1)
    assert [test.feature for test in alone[-1].next_tests] == ["fluency"]


def test_a_summary_is_never_a_gap(followed):
    (made,) = followed.predict([patient(26, fluency=None)])
    assert made.warnings == ["fluency is missing and was imputed"]
    assert made.risk is not None


def test_a_history_like_nobodys_gets_no_risk(followed):
    (made,) = followed.predict([patient(0, 0, 3)], words=True)
    assert (made.reason, made.warning_codes) == ("atypical_patient", ["unusual_history"])
    assert made.warnings == ["mmse has a history unlike those of the training patients"]


def test_an_atypical_value_is_refused_whatever_the_history(followed):
    made = followed.predict([NOW | {"fluency": 55}, patient(25, 25, fluency=55)])
    assert [each.warning_codes[0] for each in made] == ["most_unusual"] * 2


def test_a_recalibration_validates_both_blends_and_keeps_both_level(followed):
    records = [each | {"id": f"s{each['id']}"} for each in visit_records(250, seed=7)]
    local, site = followed.recalibrate(records)._trained, cohort_of(records)[0]
    assert local.metadata.without_history().validation[0] != local.metadata.validation[0]
    for histories in (site.histories, None):
        risks = local.predictor.scores(site.values, histories)[1]
        assert np.average(risks, weights=site.weights) == pytest.approx(site.prevalence, rel=0.1)


def test_both_blends_survive_saving(followed, tmp_path):
    patients, loaded = [patient(30, 28), NOW], reticent.load(followed.save(tmp_path / "model"))
    assert loaded.predict(patients, details=True) == followed.predict(patients, details=True)


def test_risks_are_right_on_average_with_history_and_without(followed):
    new, _ = cohort_of(visit_records(1500, seed=9))
    errors = []
    for histories in (new.histories, None):
        risks = followed._trained.predictor.scores(new.values, histories)[1]
        assert np.average(risks, weights=new.weights) == pytest.approx(new.prevalence, rel=0.15)
        errors.append(np.average(np.square(risks - new.labels), weights=new.weights))
    assert errors[0] < 0.98 * errors[1]


def test_a_history_that_tells_nothing_is_not_kept():
    model = train(visit_records(300, seed=5, foretells=False), rule="blend", **STUDY, **QUICK_FITS)
    assert "history_not_kept" in [notice.code for notice in model.warnings]
    told, first = model.predict([patient(30, 28), patient()])
    assert (told.warning_codes, told.visits_used) == (["history_ignored"], None)
    assert (first.warning_codes, first.risk) == ([], told.risk)


@pytest.mark.slow
def test_first_visits_are_right_where_only_the_length_of_a_history_tells(tmp_path):
    """A third are frail, which no feature shows. The others hardly ever convert."""
    random, records = np.random.default_rng(0), []
    for who in range(500):
        onset = random.exponential(1 if who % 3 == 0 else 30)
        for year in range(min(int(onset) + 2, 6)):
            diagnosis = "dementia" if year > onset else "MCI"
            records.append({"id": who, "year": year, "dx": diagnosis, "x": random.normal()})
    visits = STUDY["visits"] | {"time": "year", "unit": "years", "window": 1}
    model = train(records, rule="blend", visits=visits, **QUICK_FITS)
    earlier = [{"as_of": f"{year}-03-01", "features": {"x": 0}} for year in range(2022, 2026)]
    patients = [{"as_of": "2026-03-01", "features": {"x": 0}, "history": h} for h in ([], earlier)]
    first, fifth = reticent.load(model.save(tmp_path / "model")).predict(patients)
    assert first.risk.probability == pytest.approx(0.233, abs=0.04)
    assert fifth.risk.probability == pytest.approx(0.038, abs=0.025)


def test_a_voting_rule_says_that_it_ignores_history():
    model = train(visit_records(120), **STUDY)
    assert "rule_ignores_history" in [notice.code for notice in model.warnings]
    assert "history_ignored" in model.predict([patient(30, 28)])[0].warning_codes


@pytest.mark.slow
def test_a_tested_folds_visits_and_outcomes_reach_nothing_that_predicts_it(monkeypatch):
    records = visit_records(300, accumulates=True)
    cohort, study = cohort_of(records)
    splits = Splits.draw(cohort, study, study.seed)
    monkeypatch.setattr(Splits, "draw", lambda *_: splits)
    tested = {f"p{n:05d}" for n in cohort.patients[splits.folds == 0]}
    watched = min(tested)
    for record in records:
        if record["id"] in tested - {watched}:
            record |= {
                "mmse": 30 - record["mmse"],
                "dx": record["dx"].replace("dementia", "normal"),
            }
    changed, _ = cohort_of(records, visits=STUDY["visits"] | {"other": "normal"})
    # The quantiles are fixed draws, which only happen to be dealt out by the onsets' order.
    others = replace(changed.follow_up.onsets, quantiles=cohort.follow_up.onsets.quantiles)
    changed = replace(changed, follow_up=replace(changed.follow_up, onsets=others))
    then, now = (fit_model(each, study, RULES["blend"], Workers(1)) for each in (cohort, changed))
    rows = cohort.patients[splits.folds == 0] == int(watched[1:])
    first, other = (each.fold_results[0].raw.risk()[rows] for each in (then, now))
    assert np.array_equal(first, other)
    assert not np.array_equal(first, then.without_history[0].raw.risk()[rows])


@pytest.mark.slow
def test_cut_offs_hold_with_history_and_without():
    cohort, study = cohort_of(visit_records(accumulates=True), sensitivity=0.9)
    result = fit_model(cohort, study, RULES["blend"], Workers(1))
    new, _ = cohort_of(visit_records(1500, seed=9, accumulates=True))
    for histories in (new.histories, None):
        raw = result.predictor.predict_raw(new.values, histories)
        made = decide(raw, result.rule, result.thresholds)
        kept = ~made.answered | made.positive
        assert np.average(kept[new.labels], weights=new.weights[new.labels]) > 0.87
    first = result.predictor.predict_raw(new.values, new.histories)
    made, ill = (
        decide(first, result.rule, result.thresholds),
        new.labels & (new.histories.counts == 0),
    )
    assert (~made.answered | made.positive)[ill].mean() > 0.85


@pytest.mark.slow
def test_a_users_own_models_get_the_inputs_alone(tmp_path):
    settings = STUDY | {"visits": STUDY["visits"] | {"window": 2}, "select_features": True}
    records = visit_records(300, accumulates=True)
    own = {"score": "mmse", "estimator": LogisticRegression()}
    model = train(records, rule="blend", **settings, **QUICK_FITS | {"folds": 3}, **own)
    loaded = reticent.load(model.save(tmp_path / "model"))
    patients = [patient(30, 28), patient(25, 25), NOW]
    risks = [[p.risk.probability for p in each.predict(patients)] for each in (model, loaded)]
    assert risks[0] == pytest.approx(risks[1], abs=1e-4)
    assert risks[0][0] > risks[0][1]


def test_late_visits_do_not_look_risky_because_the_study_ends_after_them():
    """Everyone's hazard is 0.1 a year, and the sixth visit is the last."""
    random, records = np.random.default_rng(0), []
    for patient, onset in enumerate(random.exponential(10, 4000)):
        for year in range(min(int(onset) + 2, 6)):
            diagnosis = "dementia" if year > onset else "MCI"
            records.append({"id": patient, "year": year, "dx": diagnosis, "x": random.normal()})
    visits = STUDY["visits"] | {"time": "year", "unit": "years"}
    cohort, _ = cohort_of(records, visits=visits, features={"x": {}})
    for rows in (cohort.histories.counts == 0, cohort.histories.counts >= 2):
        observed = np.average(cohort.labels[rows], weights=cohort.weights[rows])
        assert observed == pytest.approx(1 - np.exp(-0.3), abs=0.02)
    assert [notice.code for notice in cohort.censoring_notices] == ["censored", "late_visits"]
