"""The transductive framework, held against plain scikit-learn refits."""

import numpy as np
import pytest

import reticent
from reticent.classifiers import CLASSIFIERS, svm
from reticent.errors import StudyError
from reticent.model.voting.refits import MAX_TRANSDUCTIVE_ROWS, check_rows
from tests.simulations import plain_refits
from tests.support import features_of, make_cohort, make_records, train_inside, with_defaults

# The tree stands for the classifiers that have no shortcut.
NAMES = ("nb", "lr", "ridge", "svm_poly", "svm_rbf", "dt")
RULE = [f"{name}:{method}" for name in NAMES for method in ("cp_fp", "venn_abers")]


def twins(records):
    """Copies of some patients, every other one with the opposite outcome."""
    other = {"stable": "converter", "converter": "stable"}
    return [
        record
        | {"id": f"twin{n}", "outcome": other[record["outcome"]] if n % 2 else record["outcome"]}
        for n, record in enumerate(records)
    ]


PLAIN = make_records(70, signal=0.6)
CASES = {
    "plain": (PLAIN, False),
    "mondrian": (PLAIN, True),
    "duplicates": (PLAIN[:45] + twins(PLAIN[:30]), False),
    "separable": (make_records(50, signal=3), False),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_p_values_and_bounds_equal_those_of_plain_refits(case):
    records, mondrian = CASES[case]
    settings = {"rule": RULE, "framework": "transductive", "mondrian": mondrian, "folds": 3}
    model = train_inside(records, **settings)
    cohort, _ = make_cohort(records, **settings)
    rows, _ = model.predictor.encoder.encode(cohort.values)
    new = make_records(10, seed=1, signal=0.6) + records[:5]  # the last five tie with a row
    values = model.inputs.read([features_of(record) for record in new])
    predictions = model.predict(values, [""] * len(new), details=True)
    for patient, prediction in zip(
        model.predictor.encoder.encode(values)[0], predictions, strict=True
    ):
        votes = {(vote.classifier, vote.method): vote for vote in prediction.details}
        for name in NAMES:
            both = plain_refits.refits(name, rows, cohort.labels, patient)
            p_values, venn = votes[name, "cp_fp"].p_values, votes[name, "venn_abers"]
            expected = plain_refits.p_values(both, mondrian=mondrian)
            assert [p_values["stable"], p_values["converter"]] == pytest.approx(expected), name
            assert [venn.p0, venn.p1] == pytest.approx(plain_refits.bounds(both), abs=1e-9), name


def two_groups():
    labels = np.arange(66) % 2 == 0
    rows = np.random.default_rng(0).normal(size=(66, 3)) + labels[:, None]
    return rows[:60], labels[:60], rows[60:]


@pytest.mark.parametrize("name", ["svm_poly", "svm_rbf"])
@pytest.mark.parametrize(("cost", "steps"), [(0.01, 25), (1, 25), (30, 25), (1, 0)])
def test_an_svm_refit_finds_the_optimum_at_any_cost_or_falls_back(name, cost, steps, monkeypatch):
    monkeypatch.setattr(svm, "_MOST_STEPS", steps)
    rows, labels, new = two_groups()
    refit = CLASSIFIERS[name](C=cost).refitter(rows, labels, 0)
    for patient in new:
        plain = plain_refits.refits(name, rows, labels, patient, C=cost)
        for ours, (scores, _, _) in zip(refit(patient), plain, strict=True):
            assert ours.values == pytest.approx(scores, abs=3e-4)


def test_identical_rows_of_opposite_classes_tie_on_the_margin():
    rows, labels, _ = two_groups()
    refit = CLASSIFIERS["svm_rbf"]().refitter(rows, labels, 0)
    on_the_margin = 0
    for number, row in enumerate(rows):
        values = refit(row)[not labels[number]].values
        if abs(values[number]) == 1:
            on_the_margin += 1
            assert values[-1] == values[number]
    assert on_the_margin >= 3


def test_other_methods_answer_as_in_the_cross_framework():
    rule = ["lr:platt", "lr:cp_fp"]
    new = [features_of(record) for record in make_records(10, seed=1)]

    def estimates(framework):
        model = train_inside(PLAIN, rule=rule, framework=framework)
        votes = model.predict_raw(model.inputs.read(new)).votes
        return {pair.method: vote.estimate.tolist() for pair, vote in votes.items()}

    cross, transductive = estimates("cross"), estimates("transductive")
    assert transductive["platt"] == cross["platt"]
    assert transductive["cp_fp"] != cross["cp_fp"]


def test_too_many_rows_are_refused_before_any_fit():
    settings = with_defaults({"framework": "transductive"})
    progress = []
    with pytest.raises(StudyError, match="at most 2,000 rows, and this cohort has 2,001"):
        reticent.train(make_records(2001), progress=lambda *n: progress.append(n), **settings)
    assert progress == []
    check_rows(
        MAX_TRANSDUCTIVE_ROWS, make_cohort(PLAIN, **settings)[1]
    )  # the limit itself is taken
