"""Voting rules, equations and the scikit-learn interface, for a population that was sampled."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from reticent import ReticentClassifier
from reticent.errors import StudyError
from reticent.model.rules import parse_rule
from reticent.training import feature_selection, tuning
from reticent.training.custom import fit_custom
from reticent.training.feature_selection import encode_cohort
from reticent.uncertainty import Scores
from reticent.uncertainty.isotonic import Isotonic
from reticent.uncertainty.venn_abers import VennAbers, venn_abers_bound
from tests.simulations.populations import case_control, population
from tests.support import make_cohort, train_inside

STUDY = {"positive": "ill", "drop": ["sex"], "prevalence": 0.05, "folds": 4}
FEATURES = ["marker", "score", "age"]


@pytest.fixture(scope="module")
def sample():
    return case_control(150, 150, 0)


def test_venn_abers_gives_the_new_patient_the_weight_of_the_class_that_is_tried(sample):
    table = VennAbers.fit_shifted(Scores(sample.risks), sample.ill, np.ones(300), -np.log(19))
    for score in (0.001, 0.05, 0.6):
        scores, tried = Scores(np.append(sample.risks, score)), (False, True)
        refits = [np.append(sample.ill, label) for label in tried]
        bounds = [venn_abers_bound(scores, ill, np.where(ill, 1.0, 19.0)) for ill in refits]
        assert table.apply(Scores(np.array([score])))[0] == pytest.approx(bounds)


def test_isotonic_regression_is_not_certain_for_want_of_controls():
    scores, labels = Scores(np.arange(80.0)), np.arange(80) >= 40
    steps = Isotonic.fit_shifted(scores, labels, np.ones(80), -np.log(19))
    assert steps.heights.max() == pytest.approx(40 / (40 + 18))


def test_a_voting_rule_and_its_equation_are_for_the_population():
    people, new = case_control(600, 600, 0), population(4000, 1)
    model = train_inside(people.records(), rule="lr:venn_abers", **STUDY)
    values = np.column_stack([new.columns[column.name] for column in model.metadata.columns])
    assert np.abs(model.predictor.scores(values)[1] - new.risks).mean() < 0.02

    (equation,) = model.metadata.equations
    rows = np.column_stack([people.columns[term.feature] for term in equation.terms])
    plain = LogisticRegression(C=1e6, solver="newton-cholesky").fit(rows, people.ill)
    assert [t.coefficient for t in equation.terms] == pytest.approx(plain.coef_[0], rel=0.01)
    assert equation.intercept == pytest.approx(plain.intercept_[0] - np.log(19), abs=0.05)
    design, risks = np.column_stack([rows, np.ones(1200)]), plain.predict_proba(rows)[:, 1]
    error = np.linalg.inv((design.T * risks * (1 - risks)) @ design)[0, 0] ** 0.5
    first = equation.terms[0]
    assert np.log(first.high / first.low) == pytest.approx(2 * 1.96 * error * first.step, rel=0.02)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rule": "r3"}, "The rule r3 takes no sampling weights and no prevalence"),
        ({"framework": "transductive"}, "The transductive framework takes no sampling weights"),
    ],
)
def test_votes_that_would_be_the_samples_are_refused(sample, settings, message):
    with pytest.raises(StudyError, match=message):
        train_inside(sample.records(), **STUDY, **settings)


def test_selection_and_tuning_see_every_case(sample, monkeypatch):
    cohort, study = make_cohort(sample.records(), select_features=True, **STUDY)
    seen = []

    def select(given, seed):
        seen.append(len(np.unique(given.patients[given.labels])))
        return np.ones(3, dtype=bool)

    def most_accurate(svm, costs, gammas, rows, labels, weights, folds):
        seen.extend([len(np.unique(rows[labels], axis=0)), np.average(labels, weights=weights)])

    monkeypatch.setattr(feature_selection, "select_features", select)
    monkeypatch.setattr(tuning, "_most_accurate", most_accurate)
    tuning.tune(cohort, encode_cohort(cohort, study)[1], study, parse_rule("dcp"))
    assert seen == pytest.approx([150, 150, 0.05])


def test_an_estimator_that_takes_no_weights_keeps_the_cases_if_it_is_calibrated(sample):
    estimator = make_pipeline(LogisticRegression(solver="newton-cholesky"))
    settings = {"rule": "estimator:venn_abers", "estimator": estimator, **STUDY}
    cohort, study = make_cohort(sample.records(), **settings)
    encoder, rows = encode_cohort(cohort, study)
    ours, plain = (
        fit_custom("estimator", study, each, encoder, rows).score(rows).values
        for each in (cohort, replace(cohort, sampling=None))
    )
    assert ours == pytest.approx(plain)


def test_fit_takes_weights_as_scikit_learn_does(sample):
    table, weights = pd.DataFrame(sample.columns)[FEATURES], np.where(sample.ill, 1, 19)

    def risks(frame, fit=None, **settings):
        classifier = ReticentClassifier(rule="ridge:venn_abers", folds=4, **settings)
        return classifier.fit(frame, sample.ill, sample_weight=fit).predict_proba(table)

    stated = risks(table, prevalence=0.05)
    assert risks(table, weights / 1000) == pytest.approx(stated, abs=1e-6)
    assert risks(table.assign(w=weights), sample_weight="w") == pytest.approx(stated, abs=1e-6)
    with pytest.raises(ValueError, match="either to fit or as a column"):
        risks(table.assign(w=weights), weights, sample_weight="w")
    with pytest.raises(ValueError, match="none may be negative"):
        risks(table, -weights)
