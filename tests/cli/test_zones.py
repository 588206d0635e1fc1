"""Two cut-offs from the command line: training, predicting, evaluating and validating."""

import re

import pytest

from tests.support import parse_csv, rare_records, run, write_csv

STUDY = """
data = "cohort.csv"
target = "outcome"
id = "id"
folds = 4
[classifiers]
forest = { n_estimators = 3 }
nn = { max_iter = 5 }
boosting = { n_estimators = 3 }
ridge = { C = 0.3 }
splines = { C = 1.0 }
"""


@pytest.fixture
def study(tmp_path):
    write_csv(tmp_path / "cohort.csv", rare_records(500))
    (tmp_path / "study.toml").write_text(STUDY)
    return tmp_path / "study.toml"


def test_training_prints_the_zones_and_predict_takes_a_threshold_for_each_class(study, tmp_path):
    flags = ["--sensitivity", 0.95, "--specificity", 0.9, "--out", tmp_path / "m"]
    printed = run("train", study, *flags).stdout
    zones = re.findall(
        r"^(Rule-out|Between|Rule-in) .* (\d+) +\d+% +\d+ +[\d.]+% +[\d.]+% to", printed, re.M
    )
    assert [name for name, _ in zones] == ["Rule-out", "Between", "Rule-in"]
    assert sum(int(rows) for _, rows in zones) == 500
    assert re.search(r"Sensitivity (9[5-9]|100)\.\d% .* converter were not ruled out", printed)
    command = ["predict", tmp_path / "m", tmp_path / "cohort.csv", "--threshold", "converter=0.2"]
    rows = parse_csv(run(*command, "--threshold", "Stable=0.97", "--suggest").stdout)
    for row in filter(lambda row: row["risk"], rows):
        risk = float(row["risk"])
        expected = "converter" if risk >= 0.2 else "stable" if risk <= 0.03 else "unpredictable"
        assert row["predicted_class"] == expected
    assert any(row["next_tests"].startswith("tau=") for row in rows)
    assert "sum to at least 1" in run(*command, "--threshold", "stable=0.7", status=1).stderr
    assert "CLASS=NUMBER" in run(*command, "--threshold", 0.9, status=2).stderr


@pytest.mark.slow
def test_useful_risks_that_no_one_threshold_serves_get_two_cut_offs(study, tmp_path):
    lines = run("evaluate", study, "--quick", "--out", tmp_path / "r").stdout.splitlines()
    assert re.match(
        r"The risks of blend rank patients moderately well \(AUC 0\.7\d\), but there are too few",
        lines[0],
    )
    assert [line.partition(":")[0] for line in lines[1:4]] == [
        "Discrimination",
        "Calibration",
        "Net benefit",
    ]
    assert "A tuned ridge regression has AUC" in lines[1]
    assert (
        lines[4]
        == "Use the rule blend with two cut-offs, for sensitivity 0.95 and specificity 0.9."
    )
    zones = parse_csv((tmp_path / "r/zones.csv").read_text())
    assert sum(int(zone["rows"]) for zone in zones) == 500
    assert float(zones[0]["event_rate"]) < 0.04 < 0.15 < float(zones[2]["event_rate"])
    risks = parse_csv((tmp_path / "r/risks.csv").read_text())
    assert [row["model"] for row in risks] == ["blend", "ridge", "logistic"]
    assert f"AUC {float(risks[0]['auc']):.2f}" in lines[0]


@pytest.mark.slow
def test_validate_judges_cut_offs_by_their_targets(zoned, tmp_path):
    model, site = zoned.save(tmp_path / "m"), rare_records(300, seed=5)
    alike = run("validate", model, write_csv(tmp_path / "a.csv", site), "--out", tmp_path / "r")
    assert "These patients do not refute the model's cut-offs" in alike.stdout
    assert "Who is ruled out" in (tmp_path / "r/report.html").read_text("utf-8")
    younger = [r | {"age": r["age"] - 9, "mmse": min(r["mmse"] + 3, 30)} for r in site]
    printed = run("validate", model, write_csv(tmp_path / "b.csv", younger)).stdout
    assert "but are too low" in printed.splitlines()[0]
    assert "These patients refute the cut-offs' sensitivity 0.95." in printed
