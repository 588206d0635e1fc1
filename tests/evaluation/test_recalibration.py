import re
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import reticent
from reticent.evaluation.measures.differences import ranking_of
from tests.simulations.follow_up import STUDY, Population
from tests.simulations.worlds import LINEAR, WIDTH
from tests.support import (
    QUICK_FITS,
    ROOT,
    codes,
    in_process,
    make_records,
    make_visits,
    run,
    train,
    train_inside,
    write_csv,
)

HOME = replace(LINEAR["common"], prevalence=0.15)
SITE = replace(HOME, prevalence=0.3)
TIMED = {**STUDY, "horizon": 5, **QUICK_FITS}
FRAIL = Population(death=0.1)
NAMES = [f"x{n:02d}" for n in range(WIDTH)]
NEW = SITE.cohort(2_000, 99)
TRUTH = SITE.risks(NEW.values)


def patients(world, count, seed):
    cohort = world.cohort(count, seed)
    outcome = np.where(cohort.labels, "yes", "no")
    return pd.DataFrame(cohort.values, columns=NAMES).assign(outcome=outcome)


def decided(model):
    return model.decide(pd.DataFrame(NEW.values, columns=NAMES))


def at_home(**settings):
    return train(patients(HOME, 1_200, 0), id=None, **{"rule": "blend", **QUICK_FITS, **settings})


@pytest.fixture(scope="module")
def home():
    return at_home()


@pytest.mark.slow
def test_a_doubled_prevalence_is_mended_from_300_patients(home):
    before = decided(home)
    afters = [decided(home.recalibrate(patients(SITE, 300, seed))) for seed in range(1, 6)]

    def error(frame):
        return (frame["risk"] - TRUTH).abs().mean()

    def cleared_rightly(frame):
        return 1 - TRUTH[frame["predicted_class"] == "no"].mean()

    assert error(before) > 0.13
    assert np.mean([error(after) for after in afters]) < 0.045
    assert np.mean([after["risk"].mean() for after in afters]) == pytest.approx(0.3, abs=0.02)
    assert cleared_rightly(before) < 0.91 < 0.93 < min(map(cleared_rightly, afters))
    assert afters[0]["risk"].corr(before["risk"], method="spearman") > 0.999


def test_the_command_publishes_a_version_with_the_same_classifiers(home, tmp_path):
    first = home.save(tmp_path / "models/m")
    local = patients(SITE, 300, 1)
    local.to_csv(tmp_path / "site.csv", sep=";", decimal=",", index=False)
    done = run("recalibrate", tmp_path / "models/m", tmp_path / "site.csv")
    model = reticent.load(tmp_path / "models/m")
    change = model.recalibration
    assert change == home.recalibrate(local).recalibration
    assert change.after.brier < change.before.brier
    assert f"{change.before.predicted:.1%}  {change.after.predicted:.1%}" in done.stdout
    assert "too few local patients to recalibrate precisely" in done.stderr
    second = sorted(first.parent.glob("0002-*"))[0]
    then, now = (dict(np.load(folder / "arrays.npz")) for folder in (first, second))
    changed = {name.partition("/")[0] for name in then if not np.array_equal(then[name], now[name])}
    assert changed == {"recalibration", "limits"}
    assert f"recalibration of {first.name}" in run("versions", tmp_path / "models/m").stdout
    with in_process(tmp_path) as client:
        described = client.get("/models/m").json()
    assert described["recalibration"]["patients"] == 300
    assert described["validation"][0]["overall"]["answered"] <= 300
    with pytest.raises(reticent.DataError, match="trained on all 300 patients"):
        reticent.validate(model, local)
    run("rollback", tmp_path / "models/m")
    assert reticent.load(tmp_path / "models/m").recalibration is None


@pytest.mark.slow
def test_the_figures_after_are_of_held_out_patients():
    """Isotonic regression on its own patients could only raise the AUC."""
    model = at_home(rule="ridge:isotonic")
    changes = [model.recalibrate(patients(SITE, 150, seed)).recalibration for seed in range(1, 6)]
    assert np.mean([change.after.auc - change.before.auc for change in changes]) < -0.005


@pytest.mark.slow
def test_cut_offs_are_chosen_anew_for_the_targets():
    model = at_home(sensitivity=0.9, specificity=0.8)
    answers = [
        decided(model.recalibrate(patients(SITE, 300, seed)))["predicted_class"]
        for seed in range(1, 6)
    ]
    assert 0.89 < np.mean([np.average(a != "no", weights=TRUTH) for a in answers]) < 0.95
    assert 0.79 < np.mean([np.average(a != "yes", weights=1 - TRUTH) for a in answers]) < 0.87


@pytest.mark.slow
def test_a_certificate_is_proved_anew_or_lost():
    model = at_home(rule="certified")
    assert (decided(model)["predicted_class"] == "no").any()
    few, many = (model.recalibrate(patients(SITE, count, 1)) for count in (180, 2_000))
    assert set(decided(few)["predicted_class"]) == {"unpredictable"}
    assert "not_certified" in codes(few.warnings)
    assert 1 - TRUTH[decided(many)["predicted_class"] == "no"].mean() > 0.9
    assert "few_to_recalibrate" not in codes(many.warnings)


@pytest.mark.slow
def test_every_horizon_is_recalibrated_with_censoring(tmp_path):
    timed = {"target": "event", "follow_up": "until", "horizon": [5, 3], "drop": "year"}
    model = train(make_visits(300)[::2], rule="blend", **timed, **QUICK_FITS)
    local = pd.DataFrame(make_visits(400, 1)[::2])
    local = local.assign(id=local["id"] + 1_000, marker=local["marker"] - 1)
    moved = reticent.load(model.recalibrate(local).save(tmp_path / "m"))
    for years in (3, 5):
        truth = np.mean(1 - np.exp(-years / 6 * np.exp(1.5 * (local["marker"] + 1))))
        then, now = (own.decide(local, horizon=years)["risk"].mean() for own in (model, moved))
        assert then < truth - 0.15
        assert now == pytest.approx(truth, abs=0.05)


def test_a_released_model_can_be_recalibrated(tmp_path):
    shutil.copytree(ROOT / "tests/fixtures/models/format-1-calibrated-cross", tmp_path / "m")
    model = reticent.load(tmp_path / "m")
    random, columns = np.random.default_rng(0), model._metadata.columns
    fills = model._trained.predictor.encoder.fills
    local = [
        {
            c.name: c.categories[0] if c.categories else round(fill * random.uniform(0.9, 1.05), 2)
            for c, fill in zip(columns, fills, strict=True)
        }
        for _ in range(150)
    ]
    ranks = (model.decide(pd.DataFrame(local))["risk"] + random.normal(0, 0.2, 150)).rank()
    local = [r | {"then": model.classes[rank > 30]} for r, rank in zip(local, ranks, strict=True)]
    run("recalibrate", tmp_path / "m", write_csv(tmp_path / "a.csv", local), "--target", "then")
    assert reticent.load(tmp_path / "m").decide(pd.DataFrame(local).drop(columns="then"))[
        "risk"
    ].mean() == pytest.approx(0.8, abs=0.05)


def test_what_cannot_be_recalibrated_is_refused_and_nothing_is_saved(home, tmp_path):
    home.save(tmp_path / "m")
    for local, message in (
        (patients(SITE, 25, 1), "too few patients to recalibrate on: "),
        (patients(HOME, 1_200, 0), "The model was trained on all 1,200 patients"),
        (patients(SITE, 200, 1).assign(x00=1e4), "The model declines 200 rows"),
    ):
        local.to_csv(tmp_path / "site.csv", index=False)
        assert message in run("recalibrate", tmp_path / "m", tmp_path / "site.csv", status=1).stderr
    assert len(list(tmp_path.glob("m/0*"))) == 1
    for settings, message in (
        ({"rule": "lr:dpe"}, "nothing to recalibrate"),
        ({"framework": "transductive"}, "A transductive model refits"),
    ):
        with pytest.raises(reticent.ModelError, match=message):
            train(make_records(60), id=None, drop="id", **settings).recalibrate(make_records(60, 1))


def test_classes_that_are_coded_backwards_are_refused_and_named(home):
    local = patients(SITE, 300, 1).replace({"outcome": {"yes": "no", "no": "yes"}})
    with pytest.raises(reticent.DataError, match=r"does not rank .* exchanged .* --positive"):
        home.recalibrate(local)
    assert home.recalibrate(local, positive="no").recalibration.after.auc > 0.7
    assert "The risks rank these patients backwards." in repr(reticent.validate(home, local))


@pytest.mark.slow
@pytest.mark.parametrize("rule", ["blend", "ridge:platt", "ridge:venn_abers", "ridge:cp_fp"])
def test_a_status_in_which_1_means_censored_is_refused(rule, tmp_path):
    """The sickest are lost first, so its AUC is even above a half."""
    model = train(Population().draw(500, 0)[0], id=None, rule=rule, **TIMED)
    model.save(tmp_path / "m")
    local = [r | {"status": [1, 0, 2][r["status"]]} for r in Population().draw(500, 1)[0]]
    table = write_csv(tmp_path / "site.csv", local)
    for command in ("recalibrate", "refresh"):
        said = run(command, tmp_path / "m", table, status=1).stderr
        assert re.search(r"does not rank .* With the outcome's two codes exchanged it does", said)
    assert len(list(tmp_path.glob("m/0*"))) == 1
    assert model.recalibrate(table, positive="0").recalibration.after.answers.overall.answered


def test_outcomes_that_have_nothing_to_do_with_the_features_are_refused(home):
    local = patients(SITE, 300, 1)
    local["outcome"] = np.random.default_rng(0).permutation(local["outcome"])
    with pytest.raises(reticent.DataError, match=r"does not rank .* run the same way"):
        home.recalibrate(local)


@pytest.mark.slow
def test_small_honest_sites_are_hardly_ever_stopped():
    weak = replace(SITE, prevalence=0.4)
    model = train_inside(
        patients(weak, 600, 0)[[*NAMES[:2], "outcome"]].to_dict("records"), id=None
    )
    stops = []
    for seed in range(1, 201):
        cohort = weak.cohort(55, seed)
        site = replace(cohort, columns=model.metadata.columns, values=cohort.values[:, :2])
        stops.append(ranking_of(model, site).fails)
    assert sum(stops) <= 3


@pytest.mark.slow
def test_risks_that_recalibrating_would_worsen_are_kept():
    model = at_home(rule="ridge:isotonic")
    moved = [model.recalibrate(patients(HOME, 220, seed)) for seed in range(1, 7)]
    same = next(m for m in moved if "recalibration_no_better" in codes(m.warnings))
    assert same.recalibration.after.brier == same.recalibration.before.brier
    assert decided(same)["risk"].equals(decided(model)["risk"])
    assert "recalibration_no_better" not in codes(
        model.recalibrate(patients(SITE, 600, 3)).warnings
    )


@pytest.mark.slow
def test_the_risk_of_a_competing_event_is_recalibrated_too(tmp_path):
    model = train(Population().draw(800, 0)[0], id=None, rule="blend", **TIMED)
    records, x = FRAIL.draw(1_500, 1)
    local, truth = pd.DataFrame(records), FRAIL.risks(x, 5)[1].mean()
    moved = reticent.load(model.recalibrate(local).save(tmp_path / "m"))
    then, now = (own.decide(local)["competing_risk"].mean() for own in (model, moved))
    assert then < truth - 0.08
    assert now == pytest.approx(truth, abs=0.03)
    assert "competing_not_recalibrated" not in codes(moved.warnings)
    unrecorded = model.recalibrate(local.replace({"status": {2: 0}}))
    assert "competing_not_recalibrated" in codes(unrecorded.warnings)


def test_a_refresh_does_not_undo_a_recalibration_unasked(home, tmp_path):
    home.recalibrate(patients(SITE, 300, 1)).save(tmp_path / "m")
    assert run("refresh", tmp_path / "m").stdout.startswith("held: The model was recalibrated")
