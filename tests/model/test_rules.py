from dataclasses import replace

import numpy as np
import pytest

from reticent import StudyError
from reticent.classifiers.logistic import Hyperplane
from reticent.model.decision import REASONS, decide
from reticent.model.predictor import Pair, RawPredictions
from reticent.model.rules import RULES, Rule, parse_rule
from reticent.training.voting import keep_best, merit
from reticent.uncertainty import Votes
from tests.support import QUICK_FITS, make_records, train


def names(rule):
    return {str(pair) for pair in rule.pairs}


def test_the_named_rules_hold_the_papers_pairs():
    assert len(RULES["r1"].pairs) == 36
    dropped = {f"dt:{m}" for m in ("dpe", "platt", "isotonic", "cp_fp", "cp_pr", "venn_abers")}
    dropped |= {"nb:dpe", "nb:platt", "nn:dpe", "nn:platt"}
    assert names(RULES["r3"]) == names(RULES["r1"]) - dropped
    assert names(RULES["r4"]) == {
        f"{c}:{m}" for c in ("nb", "lr", "svm_poly", "svm_rbf") for m in ("cp_fp", "cp_pr")
    }
    assert names(RULES["calibrated"]) == {f"{c}:venn_abers" for c in ("ridge", "svm_rbf", "forest")}
    assert names(RULES["dcp"]) == {"svm_rbf:dcp"}
    assert (RULES["dcp"].default_threshold, RULES["r1"].default_threshold) == (0.5, 0.9)


def test_a_list_of_pairs_is_the_same_however_it_is_written():
    assert parse_rule(" NB:dpe, lr+cp_pr,nb:dpe") == parse_rule(["lr:cp_pr", "nb:dpe"])
    assert parse_rule("R4") is RULES["r4"]


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("r5", "There is no rule 'r5'"),
        ([], "There is no rule ''"),
        ("knn:dpe", "There is no classifier 'knn'"),
        ("nb:guess", "There is no method 'guess'"),
        ("nb:dcp", "The method dcp needs an SVM, which nb is not."),
    ],
)
def test_bad_rules_are_explained(rule, message):
    with pytest.raises(StudyError, match=message):
        parse_rule(rule)


def outcome(rule, chances, threshold=0.9):
    """Decide for one patient, given each pair's chance of the positive class."""
    votes = {}
    for name, chance in chances.items():
        bounds = np.array([[chance - 0.01, chance + 0.01]]) if "venn" in name else None
        estimate = np.array([max(chance, 1 - chance)])
        votes[Pair(*name.split(":"))] = Votes(
            np.array([chance > 0.5]), estimate, np.array([chance]), bounds
        )
    pairs = parse_rule(list(chances)).pairs
    raw = RawPredictions(votes, np.array([False]), np.array([False]))
    made = decide(raw, Rule(rule, pairs, RULES[rule].policy), threshold)
    return REASONS[made.reason[0]] or (bool(made.positive[0]), str(pairs[made.source[0]])), made


def test_the_highest_estimate_that_reaches_the_threshold_wins():
    assert outcome("r1", {"nb:dpe": 0.91, "lr:platt": 0.97})[0] == (True, "lr:platt")
    assert outcome("r1", {"nb:dpe": 0.9})[0] == (True, "nb:dpe")
    assert outcome("r1", {"nb:dpe": 0.89, "lr:platt": 0.2})[0] == "below_threshold"


def test_ties_go_to_cp_pr_then_venn_abers_then_cp_fp():
    tied = dict.fromkeys(["nb:dpe", "nb:cp_fp", "lr:venn_abers", "nn:cp_pr"], 0.95)
    while tied:
        assert outcome("r1", tied)[0] == (True, list(tied)[-1])
        tied.popitem()


@pytest.mark.parametrize(
    "chances",
    [
        {"ridge:venn_abers": 0.95, "svm_rbf:venn_abers": 0.05, "forest:venn_abers": 0.8},
        {"ridge:venn_abers": 0.95, "svm_rbf:venn_abers": 0.2, "forest:venn_abers": 0.2},
    ],
    ids=["pairs disagree", "the risk disagrees"],
)
def test_conflict_stops_the_default_rule_but_not_the_papers(chances):
    assert outcome("calibrated", chances)[0] == "conflict"
    assert outcome("r1", chances)[0] == (True, "ridge:venn_abers")
    assert outcome("calibrated", chances, threshold=0.99)[0] == "below_threshold"


def test_risk_is_the_mean_and_range_of_the_venn_abers_pairs_alone():
    _, made = outcome("r1", {"nb:venn_abers": 0.6, "lr:venn_abers": 0.9, "nb:dpe": 0.99})
    assert made.risk[0] == pytest.approx([0.75, 0.59, 0.91])
    assert np.isnan(outcome("r1", {"nb:dpe": 0.99})[1].risk).all()


def test_r2_keeps_the_best_method_though_it_answers_few():
    labels = np.arange(100) < 50

    def votes(wrong, silent):
        positive = labels ^ np.isin(np.arange(100) % 50, wrong)
        return Votes(positive, np.where(np.isin(np.arange(100) % 50, silent), 0.6, 0.99))

    raw = {
        Pair("nb", "cp_pr"): votes(wrong=[], silent=range(41)),  # perfect, on 9 of each class
        Pair("nb", "dpe"): votes(wrong=range(10), silent=[]),
        Pair("nb", "platt"): votes(wrong=range(10), silent=range(8)),
    }
    merits = {pair: merit(votes, labels) for pair, votes in raw.items()}
    chosen = keep_best(replace(RULES["r2"], pairs=tuple(raw)), merits)
    assert chosen == Rule.voting("r2", [Pair("nb", "cp_pr")])
    assert merits[Pair("nb", "platt")] > merits[Pair("nb", "dpe")]


def test_r2_prefers_a_cautious_method_to_one_that_is_sure_and_often_wrong():
    labels = np.arange(400) % 2 == 0
    calls = labels ^ (np.arange(400) % 10 < 3)
    sure, silent = (Votes(calls, np.full(400, estimate)) for estimate in (1.0, 0.7))
    few = Votes(calls, np.where((np.arange(400) < 12) & (calls == labels), 0.97, 0.7))
    right = Votes(calls, np.where(calls == labels, 0.97, 0.7))
    merits = [merit(votes, labels) for votes in (sure, silent, few, right)]
    assert merits == sorted(set(merits))


def test_r2_trains_to_one_pair_per_classifier():
    model = train(make_records(100), rule="r2", **QUICK_FITS)
    assert sorted(name for name, _ in model.pairs) == sorted(RULES["r1"].classifiers)


def test_a_classifier_scores_once_however_many_pairs_use_it(monkeypatch):
    model = train(make_records(), rule="lr:dpe,lr:platt,lr:cp_fp,lr:cp_pr,lr:venn_abers")
    calls, score = [], Hyperplane.score
    monkeypatch.setattr(Hyperplane, "score", lambda s, rows: calls.append(1) or score(s, rows))
    model.predict(make_records(50))
    assert len(calls) == 1
