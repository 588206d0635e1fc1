import pytest
from scipy.stats import binomtest

from reticent.evaluation.measures.performance import Answers, Performance
from reticent.evaluation.measures.resampling import Estimate
from reticent.evaluation.report.rows import standing_cell
from reticent.evaluation.verdicts.answers import choose


def answers(correct, count):
    accuracy = count and Estimate(correct / count, *binomtest(correct, count).proportion_ci())
    return Answers(count, correct, Estimate(count / 1000, 0, 1), accuracy or None)


def result(rule, threshold, negative, positive):
    both = answers(negative[0] + positive[0], negative[1] + positive[1])
    classes = (answers(*negative), answers(*positive))
    return Performance(rule, threshold, both, classes, None, None, None, {})


AGREES = result("calibrated", 0.9, (92, 100), (46, 50))
ONE_CLASS_SHORT = result("calibrated", 0.9, (495, 500), (8, 10))


@pytest.mark.parametrize(
    ("correct", "count", "standing", "cell"),
    [
        (0, 0, None, "silent"),
        (99, 100, "confirmed", "shown"),
        (9, 10, "inconclusive", "met"),
        (8, 10, "inconclusive", "short"),
        (60, 100, "refuted", "broken"),
    ],
)
def test_standing_against_a_threshold(correct, count, standing, cell):
    assert answers(correct, count).standing(0.9) == standing
    assert standing_cell(answers(correct, count), 0.9) == cell


@pytest.mark.parametrize(
    ("results", "chosen"),
    [
        pytest.param([AGREES, result("r3", 0.9, (364, 400), (182, 200))], 0, id="lucky rival"),
        pytest.param([AGREES, result("r3", 0.9, (390, 400), (196, 200))], 1, id="clear rival"),
        pytest.param([AGREES, result("r3", 0.9, (590, 600), (0, 0))], 0, id="rival drops a class"),
        pytest.param([ONE_CLASS_SHORT, result("certified", 0.9, (46, 50), (0, 0))], 1, id="proof"),
        pytest.param([AGREES, result("calibrated", 0.8, (380, 400), (190, 200))], 0, id="asked"),
        pytest.param([ONE_CLASS_SHORT], None, id="one class hides behind the other"),
        pytest.param([result("calibrated", 0.9, (9, 9), (5, 5))], None, id="too few answers"),
        pytest.param(
            [
                ONE_CLASS_SHORT,
                result("calibrated", 0.95, (26, 27), (12, 12)),
                result("certified", 0.8, (15, 15), (12, 14)),
                result("calibrated", 0.8, (122, 144), (94, 112)),
            ],
            3,
            id="another threshold with evidence beats one without",
        ),
        pytest.param(
            [ONE_CLASS_SHORT, result("calibrated", 0.95, (26, 27), (12, 12))], 1, id="last resort"
        ),
    ],
)
def test_the_choice_of_rule_and_threshold(results, chosen):
    assert choose(results, "calibrated", 0.9) == (None if chosen is None else results[chosen])
