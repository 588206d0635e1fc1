"""What holds for every pair of a classifier and a method, in every framework."""

from dataclasses import replace

import numpy as np
import pytest

from reticent.classifiers import CLASSIFIERS
from reticent.model.rules import Rule, in_tie_order, parse_rule
from reticent.persistence.storage import load_model, save_model
from reticent.training.fit import fit_model
from reticent.training.parallel import Workers
from reticent.uncertainty import METHODS
from tests.support import features_of, make_cohort, make_records, train_inside

PAIRS = in_tie_order(
    (classifier, method)
    for classifier, kind in CLASSIFIERS.items()
    for method in METHODS
    if kind.is_svm or not METHODS[method].svm_only
)
SETTINGS = {
    "cross": {
        "folds": 4,
        "classifiers": {
            "forest": {"n_estimators": 10},
            "nn": {"max_iter": 30},
            "boosting": {"n_estimators": 10, "learning_rate": 0.3},
        },
    },
    "inductive-mondrian": {"framework": "inductive", "mondrian": True},
    "transductive": {
        "framework": "transductive",
        "folds": 4,
        "classifiers": {
            "forest": {"n_estimators": 5},
            "nn": {"max_iter": 15},
            "boosting": {"n_estimators": 3, "learning_rate": 0.5, "min_samples_leaf": 3},
        },
    },
}
NEW = make_records(40, seed=1)
RAW = {}


def refitted(model, records, settings):
    """The model fitted anew, without the validation that only describes it."""
    cohort, study = make_cohort(records, **settings)
    fit = fit_model(cohort, study, parse_rule(study.rule), Workers(jobs=1), validated=False)
    metadata = model.metadata.model_copy(update={"columns": cohort.columns})
    return replace(model, metadata=metadata, predictor=fit.predictor)


@pytest.fixture(
    scope="module",
    params=[pytest.param(n, marks=() if "inductive" in n else pytest.mark.slow) for n in SETTINGS],
)
def trained(request, tmp_path_factory):
    """One model of all pairs; the same from reordered columns; the first saved and loaded."""
    settings = SETTINGS[request.param] | {"rule": [str(pair) for pair in PAIRS]}
    records = make_records(60 if request.param == "transductive" else 150)
    model = train_inside(records, **settings)
    again = refitted(model, [dict(reversed(record.items())) for record in records], settings)
    folder = tmp_path_factory.mktemp("contract") / "all"
    save_model(model, folder)
    yield model, again, load_model(folder).model
    RAW.clear()


@pytest.fixture(params=PAIRS, ids=str)
def pair(request):
    return request.param


def predict(model, pair, records, threshold=0.0):
    """Predict with one pair of the model. Every pair's votes are computed once."""
    alone = replace(
        model, metadata=model.metadata.model_copy(update={"rule": Rule.voting("one", [pair])})
    )
    values = alone.inputs.read([features_of(record) for record in records])
    ids = [record["id"] for record in records]
    if (key := (id(model), *ids)) not in RAW:
        RAW[key] = model.predict_raw(values)
    return alone.predict(values, ids, threshold, details=True, raw=RAW[key])


def test_there_are_79_pairs():
    assert len(PAIRS) == 11 * 7 + 2


def test_learns_the_signal_and_gives_estimates_in_range(trained, pair):
    votes = [prediction.details[0] for prediction in predict(trained[0], pair, NEW)]
    right = [v.predicted_class == r["outcome"] for v, r in zip(votes, NEW, strict=True)]
    assert np.mean(right) >= 0.7
    lowest = 0.5 if pair.method not in ("dcp", "cp_pr", "cp_region") else 0
    assert all(lowest <= vote.uncertainty_estimate <= 1 for vote in votes)
    assert max(v.uncertainty_estimate for v in votes) <= trained[0].metadata.highest_estimate


def test_answers_only_at_or_above_the_threshold(trained, pair):
    votes = [prediction.details[0] for prediction in predict(trained[0], pair, NEW)]
    threshold = sorted(vote.uncertainty_estimate for vote in votes)[20]
    predictions = predict(trained[0], pair, NEW, threshold)
    assert any(prediction.reason is None for prediction in predictions)
    for prediction in predictions:
        (vote,) = prediction.details
        if prediction.reason is None:
            assert prediction.uncertainty_estimate == vote.uncertainty_estimate >= threshold
            assert prediction.predicted_class == vote.predicted_class
            assert (prediction.source.classifier, prediction.source.method) == pair
        elif prediction.reason == "below_threshold":
            assert vote.uncertainty_estimate < threshold or vote.region == []


def test_batch_and_order_change_nothing(trained, pair):
    together = predict(trained[0], pair, NEW)
    assert predict(trained[0], pair, NEW[::-1]) == together[::-1]
    assert [predict(trained[0], pair, [record])[0] for record in NEW[:5]] == together[:5]


def test_refitting_and_reloading_change_nothing(trained, pair):
    first, again, reloaded = (predict(model, pair, NEW) for model in trained)
    assert again == first
    assert reloaded == first
