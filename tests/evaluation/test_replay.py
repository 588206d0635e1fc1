from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from reticent.cohort.timeline import timeline_from_table
from reticent.errors import DataError
from reticent.evaluation.replay.plot import draw
from reticent.evaluation.replay.windows import Forced, replay
from reticent.model.decision import decide
from reticent.model.rules import parse_rule
from reticent.study.schema import make_study
from reticent.tables import table_from_records
from reticent.training.parallel import Workers
from reticent.training.train import train_model
from tests.simulations.lagrange import average_errors, transduce
from tests.support import QUICK_FITS, QUICK_RULE, codes, make_cohort, make_records


def make_stream(count=400, seed=0):
    """One patient a day, with a boundary between the classes that turns half a circle."""
    random = np.random.default_rng(seed)
    records = []
    for number, (x, y, noise) in enumerate(random.normal(size=(count, 3)).round(4)):
        angle = np.pi * number / count
        records.append(
            {
                "day": str(date(2020, 1, 1) + timedelta(number)),
                "x": x,
                "y": y,
                "outcome": int(x * np.cos(angle) + y * np.sin(angle) + 0.3 * noise > 0),
            }
        )
    return records


def prepare(records, window=80, **settings):
    refresh = {"time": "day", "window": window}
    study = make_study({"target": "outcome", "rule": "dcp", "refresh": refresh} | settings)
    return timeline_from_table(table_from_records(records), study), study


def run_replay(records, start=120, step=50, limit=None, jobs=1, **settings):
    timeline, study = prepare(records, **settings)
    return replay(timeline, study, Workers(jobs), start=start, step=step, limit=limit)


def plain(records, fitted, tested):
    values = np.array([[record["x"], record["y"]] for record in records])
    labels = np.array([record["outcome"] == 1 for record in records])
    machine = make_pipeline(StandardScaler(), SVC()).fit(values[fitted], labels[fitted])
    return machine.predict(values[tested]).tolist()


@pytest.mark.parametrize(
    ("settings", "rows", "wait"),
    [
        ({"window": 80}, 80, 0),
        pytest.param({"window": 80, "jobs": 2}, 80, 0, marks=pytest.mark.slow),
        ({"window": None}, 400, 0),
        ({"window": "60d"}, 61, 0),
        # Known 36.5 + 4 days later: the 40 newest rows are still waiting.
        ({"window": 50, "horizon": 0.1, "reporting_lag": "4d"}, 50, 40),
        ({"window": "60d", "reporting_lag": "10d"}, 61, 9),
    ],
)
def test_a_replay_is_a_plain_scikit_learn_loop(settings, rows, wait):
    records = make_stream()
    result = run_replay(np.random.default_rng(1).permutation(records).tolist(), **settings)

    def window(first):
        return slice(max(first - wait - rows, 0), first - wait)

    blocks = [plain(records, window(n), slice(n, n + 50)) for n in range(120, 400, 50)]
    assert len(blocks[-1]) == 30
    assert result.moving.tolist() == [call for block in blocks for call in block]
    assert result.static.tolist() == plain(records, window(120), slice(120, None))
    assert result.notices == ()


def test_the_summary_counts_the_tested_rows_and_shows_that_refreshing_follows_drift():
    records = make_stream()
    result = run_replay(records, limit=260, step=20)
    figures, labels = result.summary(), np.array([r["outcome"] for r in records[120:380]]) == 1
    assert (figures["tested"], figures["blocks"], figures["positives"]) == (260, 13, labels.sum())
    assert figures["accuracy"] == np.mean(result.moving == labels) > 0.8
    assert figures["static_accuracy"] == np.mean(result.static == labels) < 0.65
    assert figures["sensitivity"] == result.moving[labels].mean()
    assert figures["static_specificity"] == (~result.static[~labels]).mean()


def test_rows_of_equal_time_keep_the_tables_order_and_time_is_no_feature():
    records = [record | {"day": -(number // 100)} for number, record in enumerate(make_stream())]
    records[5]["outcome"] = None
    timeline, _ = prepare(records)
    expected = [r["x"] for r in sorted(records, key=lambda r: r["day"]) if r is not records[5]]
    assert timeline.cohort.values[:, 0].tolist() == expected
    assert [column.name for column in timeline.cohort.columns] == ["x", "y"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "known"),
    [
        ({}, 170),
        ({"rule": QUICK_RULE}, 170),
        ({"tune": True}, 170),
        ({"reporting_lag": "30d"}, 141),
    ],
)
def test_nothing_from_the_future_reaches_a_block(settings, known):
    timeline, study = prepare(make_stream(), **settings)

    def answers(flipped_from):
        """To the end of the block that starts at row 170, with what follows it spoilt."""
        labels, values = timeline.cohort.labels.copy(), timeline.cohort.values.copy()
        labels[flipped_from:] ^= True
        values[220:] = 100 * values[220:] + 7
        changed = replace(timeline, cohort=replace(timeline.cohort, labels=labels, values=values))
        return replay(changed, study, Workers(1), start=120, step=50).moving[:100].tolist()

    honest = replay(timeline, study, Workers(1), start=120, step=50).moving[:100].tolist()
    assert answers(known) == honest
    assert answers(known - 20) != honest


def test_tuning_sees_only_the_history_whose_outcomes_are_known(monkeypatch):
    seen = []

    def tune(cohort, rows, study, rule):
        seen.append(cohort.values[:, 0].tolist())
        return {"svm_rbf": {"C": 3.0}}

    monkeypatch.setattr("reticent.evaluation.replay.windows.tune", tune)
    monkeypatch.setattr("reticent.training.voting.tune", tune)
    records = make_stream()
    result = run_replay(records, tune=True, reporting_lag="30d")
    assert seen == [[record["x"] for record in records[:91]]]
    assert result.summary()["classifiers"]["svm_rbf"]["C"] == 3


@pytest.mark.slow
@pytest.mark.parametrize("framework", ["cross", "inductive"])
@pytest.mark.parametrize("rule", ["dcp", "calibrated", "certified", "r2", "nb:cp_region"])
def test_a_forced_answer_is_the_class_that_the_trained_model_favours(rule, framework):
    records = make_records(160, signal=0.4)
    cohort, study = make_cohort(records, rule=rule, framework=framework, **QUICK_FITS)
    known, new = cohort.take(np.arange(100)), cohort.values[100:]
    model = train_model(known, study, Workers(1))
    served = decide(model.predict_raw(new), model.metadata.rule, 0.0)
    forced = Forced.fit(known, study, parse_rule(rule)).decide(new)
    assert forced.positive.tolist() == served.positive.tolist()
    assert forced.estimate.tolist() == served.estimate.tolist()
    assert 0 < forced.positive.sum() < len(new)


def test_the_last_model_stays_while_windows_hold_one_class():
    records = make_stream()
    for record in records[180:270]:
        record["outcome"] = 0
    result = run_replay(records, window=40)
    assert result.fitted.tolist() == [True, True, False, False, True, True]
    assert result.moving[50:200].tolist() == plain(records, slice(130, 170), slice(170, 320))
    assert result.moving[200:250].tolist() == plain(records, slice(280, 320), slice(320, 370))
    assert codes(result.notices) == ["refresh_skipped"]


def test_a_window_too_lopsided_to_calibrate_on_is_skipped_too():
    records = make_stream()
    for number in range(130, 170):
        records[number]["outcome"] = int(number == 150)
    assert run_replay(records, window=40, limit=100).fitted.tolist() == [True, True]
    result = run_replay(records, window=40, limit=100, rule=QUICK_RULE)
    assert result.fitted.tolist() == [True, False]
    assert result.moving.tolist() == result.static.tolist()


def test_a_first_window_without_a_model_is_refused():
    records = [r | {"outcome": 0} if n < 120 else r for n, r in enumerate(make_stream())]
    with pytest.raises(DataError) as caught:
        run_replay(records, tune=True)
    assert str(caught.value) == (
        "The first window gives no model; raise --start or --window. It has no row of class '1'."
    )
    with pytest.raises(DataError, match="no earlier row is old enough for its outcome"):
        run_replay(make_stream(), horizon=1)


def test_patients_whom_a_window_held_are_told_apart_from_new_ones():
    # From row 200 on, every other row is of a patient last seen 51 rows before.
    records = [
        record | {"id": number - 51 if number >= 200 and number % 2 else number}
        for number, record in enumerate(make_stream())
    ]
    result = run_replay(records, id="id", window=200)
    new = np.array([number < 200 or number % 2 == 0 for number in range(120, 400)])
    assert result.unseen.tolist() == new.tolist()
    figures = result.summary()
    assert figures["new_patient_rows"] == 180
    assert figures["new_patient_accuracy"] == (result.moving == result.labels)[new].mean()


def test_a_horizon_that_cannot_be_applied_is_owned_up_to():
    records = [record | {"day": number} for number, record in enumerate(make_stream())]
    assert codes(run_replay(records, horizon=2).notices) == ["outcomes_not_delayed"]


def test_a_table_of_visits_is_ordered_by_its_own_dates_and_waits_for_its_window():
    records = [r | {"id": n, "end": "2030-01-01"} for n, r in enumerate(make_stream())]
    for record in records:
        if record["outcome"]:
            record["end"] = str(date.fromisoformat(record["day"]) + timedelta(5))
    visits = {"window": 0.1, "unit": "dates", "time": "day", "event": "outcome"}
    settings = {"target": None, "id": "id", "refresh": {"window": 50}, "reporting_lag": "4d"}
    result = run_replay(records[::-1], visits=visits | {"event_time": "end"}, **settings)
    assert result.static.tolist() == plain(records, slice(30, 80), slice(120, None))


def test_the_plot_pools_small_blocks_and_a_short_remainder():
    result = run_replay(make_stream(), step=7, limit=70)
    moving, static = draw(result).axes[0].lines
    for line, calls in ((moving, result.moving), (static, result.static)):
        groups = np.split(calls == result.labels, [21, 42])
        assert line.get_ydata() == pytest.approx([group.mean() for group in groups])
    assert moving.get_xdata()[0] == np.datetime64("2020-01-01") + 130


def test_the_benchmarks_average_errors_are_as_counted_by_hand():
    confidence, right = np.array([0.1, 0.5, 0.5, 0.9]), np.array([True, False, True, True])
    assert average_errors(confidence, right) == (1 + 1 + 1 + 2) / 4


def test_the_benchmarks_baseline_is_surest_deep_inside_a_class():
    rows = np.array([[-2.0], [-1.5], [-1.0], [1.0], [1.5], [2.0]])
    calls = transduce(rows, rows[:, 0] > 0, np.array([[-1.4], [1.4]]), cost=10, gamma=0.1)
    assert calls.positive.tolist() == [False, True]
    assert calls.score.tolist() == [1, 1]
    assert (calls.confidence > 0.5).all()
