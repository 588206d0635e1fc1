"""A class that validation refutes is withheld, and training says little else about thresholds."""

import re

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import binomtest

import reticent
from tests.simulations import ordered_tests
from tests.support import QUICK_FITS, codes, make_records, run, train, write_csv

WELL, ILL = {"a": -2.5, "b": 0.0}, {"a": 2.0, "b": 0.0}


def records(seed, floor=0.1):
    """However low `a` is, this share of patients fall ill, which no sigmoid allows for."""
    random = np.random.default_rng(seed)
    values = random.normal(size=(800, 2))
    labels = random.random(800) < floor + (0.98 - floor) * expit(8 * values[:, 0])
    return [
        {"id": f"{seed}-{n}", "a": a, "b": b, "outcome": "ill" if label else "well"}
        for n, ((a, b), label) in enumerate(zip(values.tolist(), labels, strict=True))
    ]


@pytest.fixture(scope="module")
def model():
    return train(records(0), rule="blend", positive="ill", threshold=0.93, **QUICK_FITS)


def test_a_class_is_withheld_from_the_lowest_threshold_that_an_exact_test_refutes(model):
    counts = {f.threshold: f.classes["well"] for f in model._metadata.validation[50:]}
    lowest = min(
        level
        for level, own in counts.items()
        if own.answered and binomtest(own.correct, own.answered, level, "less").pvalue < 0.05
    )
    assert model._metadata.withheld_from == {"well": lowest}
    assert model.predict([WELL], threshold=lowest - 0.01)[0].predicted_class == "well"
    for threshold in (lowest, lowest + 0.01, {"well": lowest, "ill": 0.5}):
        well, ill = model.predict([WELL, ILL], threshold=threshold)
        assert (well.predicted_class, well.reason) == ("unpredictable", "class_withheld")
        assert (well.warning_codes, ill.predicted_class) == (["threshold_refuted"], "ill")


def test_the_figures_are_from_before_withholding_and_training_warns_once(model):
    (own,) = (figures for figures in model.validation if figures.threshold == 0.93)
    assert own.classes["well"].answered > 20
    assert own.unanswered["class_withheld"] == 0
    assert codes(model.warnings) == ["threshold_refuted"]
    assert "withheld there and above" in model.warnings[0].message


def test_a_saved_model_still_withholds_and_words_it(model, tmp_path):
    loaded = reticent.load(model.save(tmp_path / "m"))._trained
    (made,) = loaded.predict(loaded.inputs.read([WELL]), [""], words=True)
    assert made.wording.headline.after == ": such answers failed validation"


def test_a_recalibration_is_judged_afresh_on_its_own_patients(model):
    local = model.recalibrate(records(1, floor=0.0))
    assert local.predict([WELL])[0].predicted_class == "well"


def test_thresholds_that_nobody_asked_for_get_no_warning():
    made = train(make_records(300, signal=0.4), rule="blend", threshold=0.6, **QUICK_FITS)
    assert min(own.answered for own in made.validation[-1].classes.values()) < 10
    assert [(each.code, each.severity) for each in made.warnings] == [("groups_checked", "note")]


@pytest.mark.slow
def test_with_censoring_training_prints_one_warning_and_no_estimate_as_a_count(tmp_path):
    cohort = ordered_tests.cohort(300, 0, timed=True)
    ended = zip(cohort.follow_up.years, cohort.follow_up.labels(np.inf), strict=True)
    rows = [
        {"x": x, "years": years, "status": int(event)}
        for x, (years, event) in zip(cohort.values[:, 0], ended, strict=True)
    ]
    flags = ["--target", "status", "--follow-up", "years", "--horizon", "3", "--jobs", "1", "--out"]
    done = run("train", write_csv(tmp_path / "c.csv", rows), *flags, tmp_path / "m")
    assert done.stderr.count("Warning [") == 1
    assert "Note [censored]" in done.stderr
    assert "Estimated event rate" in done.stdout
    assert not re.search(r"\d+ times? in \d+|: \d+ of \d+ |Events", done.stdout + done.stderr)
