"""The certified rule, from setting patients aside to the words that state the guarantee."""

import re
from dataclasses import asdict, replace

import numpy as np
import pytest

import reticent
from reticent.errors import DataError
from reticent.model.policies import Certificate
from reticent.model.rules import RULES
from reticent.persistence.storage import load_model, save_model
from reticent.schemas.thresholds import Thresholds
from reticent.training.feature_selection import learn_encoder
from reticent.training.fit import fit_model
from reticent.training.parallel import Workers
from reticent.training.thresholds.certification import Certifier, set_aside
from reticent.uncertainty.certification import Start
from tests.simulations.proofs import prove
from tests.support import (
    QUICK_FITS,
    ROOT,
    features_of,
    make_cohort,
    make_records,
    serving,
    train,
    train_inside,
    without_id,
)

SETTINGS = {"rule": "certified", **QUICK_FITS}
RECORDS = make_records(1000)
NEW = make_records(1000, seed=1)
VISITS = [record | {"id": f"p{n % 100}"} for n, record in enumerate(make_records(250))]


@pytest.fixture(scope="module")
def model():
    return train_inside(RECORDS, **SETTINGS)


@pytest.fixture(scope="module")
def folder(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("certified") / "models"
    save_model(model, folder / "proved")
    train(make_records(60)).save(folder / "unproved")
    return folder


def predict(model, threshold, records=NEW):
    values = model.inputs.read([features_of(record) for record in records])
    return model.predict(values, [record["id"] for record in records], threshold, details=True)


def cutoffs_of(model, name):
    certificate = model.metadata.rule.policy.certificate
    cutoffs = certificate.cutoffs[model.metadata.classes.index(name)]
    return dict(zip(certificate.thresholds, cutoffs, strict=False))


def test_patients_set_aside_give_one_row_each_and_join_no_fit(monkeypatch):
    cohort, study = make_cohort(VISITS, certification_share=0.4, **SETTINGS)
    fitted = set()

    def watched(rows, *arguments):
        fitted.update(rows.patients.tolist())
        return learn_encoder(rows, *arguments)

    monkeypatch.setattr("reticent.training.blend.crossfit.learn_encoder", watched)
    fit_result = fit_model(cohort, study, RULES["certified"], Workers(jobs=1))
    aside = fit_result.tested.patients.tolist()
    assert len(aside) == len(set(aside)) == fit_result.rule.policy.certificate.patients == 40
    assert fitted == set(cohort.patients.tolist()) - set(aside)


@pytest.mark.slow
def test_outcomes_set_aside_change_the_certificate_and_nothing_else():
    cohort, study = make_cohort(RECORDS[:300], **SETTINGS)
    aside = np.isin(cohort.patients, set_aside(cohort, study)[1].patients)
    honest, flipped = (
        fit_model(replace(cohort, labels=labels), study, RULES["certified"], Workers(jobs=1))
        for labels in (cohort.labels, cohort.labels ^ aside)
    )
    raws = [m.predictor.predict_raw(cohort.values) for m in (honest, flipped)]
    np.testing.assert_equal(*map(asdict, raws))
    assert all(honest.rule.policy.certificate.cutoffs)
    assert flipped.rule.policy.certificate.cutoffs == ((), ())


def test_the_estimate_is_the_highest_certified_threshold_met(model):
    answers = [prediction for prediction in predict(model, 0.0) if prediction.reason is None]
    for prediction in answers:
        highest = round(max(prediction.risk.probability, 1 - prediction.risk.probability), 12)
        cutoffs = cutoffs_of(model, prediction.predicted_class)
        assert prediction.uncertainty_estimate == max(t for t in cutoffs if highest >= cutoffs[t])
        assert prediction.uncertainty_estimate <= highest  # nobody is carried by safer patients
    assert len({prediction.uncertainty_estimate for prediction in answers}) > 5


@pytest.mark.parametrize("threshold", [0.8, 0.9, 0.905])
def test_a_threshold_only_filters_the_answers_and_they_keep_it(model, threshold):
    def answers(predictions):
        return {
            p.id: (p.predicted_class, p.uncertainty_estimate)
            for p in predictions
            if p.reason is None
        }

    given, everyone = answers(predict(model, threshold)), answers(predict(model, 0.0))
    assert given == {key: answer for key, answer in everyone.items() if answer[1] >= threshold}
    for name in model.metadata.classes:
        outcomes = [r["outcome"] for r in NEW if r["id"] in given and given[r["id"]][0] == name]
        assert len(outcomes) > 50
        assert outcomes.count(name) / len(outcomes) >= threshold


def test_details_hold_each_pair_against_the_certified_cutoff():
    model = load_model(ROOT / "tests/fixtures/models/format-1-certified").model
    predictions = predict(model, 0.9)
    votes = [vote for prediction in predictions for vote in prediction.details]
    for vote in votes:
        cutoff = cutoffs_of(model, vote.predicted_class)[0.9]
        assert vote.reaches_threshold == (vote.uncertainty_estimate >= cutoff)
    assert any(vote.reaches_threshold != (vote.uncertainty_estimate >= 0.9) for vote in votes)


@pytest.mark.slow
def test_a_small_cohort_certifies_nothing_and_says_what_it_would_take():
    small = train(make_records(60, signal=1.5), **SETTINGS)
    assert small.guarantee().classes == []
    for prediction in small.predict(NEW[:20]):
        assert prediction.predicted_class == "unpredictable"
        if prediction.reason == "below_threshold":
            assert "No patient can reach the threshold 0.9" in prediction.warnings[-1]
    (message,) = (
        notice.message
        for notice in small.warnings
        if notice.code == "not_certified" and re.search(r"'stable'.* 0\.9 with 30 ", notice.message)
    )
    needed = int(re.search(r"roughly ([\d,]+) patients", message)[1].replace(",", ""))
    assert 90 <= needed <= 1000
    larger = (train(make_records(needed, seed, signal=1.5), **SETTINGS) for seed in range(5))
    assert sum("stable" in model.guarantee().classes for model in larger) >= 3


@pytest.mark.slow
@pytest.mark.parametrize("threshold", [0, 1])
def test_noise_certifies_no_converter_even_at_the_extreme_thresholds(threshold):
    noise = train(make_records(100, signal=0), threshold=threshold, **SETTINGS)
    assert "converter" not in noise.guarantee().classes
    said = f"No 'converter' answer could be certified at threshold {threshold} "
    assert any(notice.message.count(said) for notice in noise.warnings)


@pytest.mark.parametrize(
    ("accuracy", "outlook"), [(0.95, "roughly 1,500 patients"), (0.903, "many times the patients")]
)
def test_no_number_of_patients_is_forecast_from_a_slight_lead(accuracy, outlook):
    starts = [Start(0, share=0.25, accuracy=accuracy)]
    plan = Certifier(RULES["certified"], (0.9,), (starts, starts))
    aside, study = make_cohort(RECORDS[:30])
    notices = plan.shortfalls(Certificate(200, (0.9,)), aside, Thresholds.of(0.9), study)
    notice = next(each for each in notices if "threshold 0.9 " in each.message)
    assert outlook in notice.message


def test_setting_aside_must_leave_enough_of_each_class():
    with pytest.raises(DataError, match=r"90 of 100 patients aside.*Lower certification_share"):
        train(make_records(100), certification_share=0.9, **SETTINGS)


def test_fewer_patients_aside_than_folds_certify_nothing():
    few = train(make_records(30), certification_share=0.1, **SETTINGS)
    assert (few.guarantee(0.5).patients, few.guarantee(0.5).classes) == (3, [])


def test_the_guarantee_names_only_the_classes_that_are_certified(model):
    certificate = Certificate(300, (0.8, 0.9), ((0.6, 0.9), (0.7,)))
    proved = {"rule": model.metadata.rule.certified(certificate)}
    model = replace(model, metadata=model.metadata.model_copy(update=proved))
    guarantee = model.guarantee(Thresholds.of(0.85))
    assert guarantee.classes == ["stable"]
    assert "answers of stable at this threshold are right at least 85%" in guarantee.statement
    assert "No converter answer is certified at 0.85" in guarantee.statement
    both = model.guarantee(Thresholds(0.9, 0.8))
    assert "at these thresholds are right at least 90% and 80% of the time" in both.statement


def test_saving_and_loading_keep_the_certificate(model, folder):
    loaded = reticent.load(folder / "proved")
    for threshold in (0.5, 0.9, 0.99):
        assert loaded.guarantee(threshold) == model.guarantee(Thresholds.of(threshold))
        again = loaded.predict(NEW[:100], threshold=threshold, details=True)
        assert again == predict(model, threshold, NEW[:100])


def test_responses_state_what_is_certified(model, folder):
    patients = [{"id": record["id"], "features": features_of(record)} for record in NEW[:30]]
    with serving(folder.parent, "serve", "--models", folder) as live:
        proved, beyond, unproved = (
            live.client.post(
                "/predict",
                json={"model": name, "patients": patients, "threshold": level, "details": True},
            ).json()
            for name, level in [("proved", 0.9), ("proved", 0.999), ("unproved", 0.9)]
        )
        assert live.client.get("/models/proved").json()["rule"] == "certified"
    statement = proved["guarantee"].pop("statement")
    assert statement.startswith("With 90% confidence, answers of stable and of converter")
    assert "each right at least 90% of the time" in statement
    assert proved["guarantee"] == {
        "confidence": 0.9,
        "classes": ["stable", "converter"],
        "patients": 500,
    }
    served = [without_id(p) for p in proved["predictions"]]
    assert served == [asdict(p) for p in predict(model, 0.9, NEW[:30])]
    assert beyond["guarantee"]["classes"] == []
    assert {p["predicted_class"] for p in beyond["predictions"]} == {"unpredictable"}
    assert unproved["guarantee"] is None


def test_the_benchmark_certifies_as_training_does(model):
    _, rule, _, _ = prove(*make_cohort(RECORDS, **SETTINGS))
    assert rule == model.metadata.rule
