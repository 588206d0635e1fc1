"""``reticent inspect``, and the study that it writes."""

import json

import numpy as np

import reticent
from reticent.cohort.assembly import read_cohort
from reticent.study.files import open_study
from tests.support import QUICK_RULE, make_records, run, write_csv

FLAGS = ("--target", "outcome", "--id", "id")


def coded_records():
    return [r | {"mmse": 999 if n < 4 else r["mmse"]} for n, r in enumerate(make_records(100))]


def test_json_has_every_column_and_finding(tmp_path):
    table = write_csv(tmp_path / "cohort.csv", coded_records())
    found = json.loads(run("inspect", table, *FLAGS, "--drop", "sex", "--json").stdout)
    assert found["rows"] == 100
    assert [(c["name"], c["role"], c["type"], c["missing"]) for c in found["columns"]] == [
        ("id", "id", "numeric", 0),
        ("age", "feature", "numeric", 0),
        ("mmse", "feature", "numeric", 4),
        ("tau", "feature", "numeric", 6),
        ("sex", "ignored", "categorical", 0),
        ("outcome", "outcome", "categorical", 0),
    ]
    (finding,) = found["findings"]
    assert (finding["column"], finding["severity"]) == ("mmse", "warning")
    assert "No findings" in run("inspect", table, *FLAGS, "--missing", "999").stdout
    assert "--target" in run("inspect", table).stdout


def test_an_unreadable_table_is_a_finding_too(tmp_path):
    (tmp_path / "cohort.sav").write_bytes(b"not a table")
    found = json.loads(run("inspect", tmp_path / "cohort.sav", "--json", status=1).stdout)
    assert (found["rows"], found["columns"], found["findings"][0]["severity"]) == (0, [], "error")


def test_the_written_study_gives_the_same_cohort_and_replaces_no_file(tmp_path):
    odd = 'a "b".c\x1b = [1]'
    records = [
        r | {odd: ["Y", "yes", "no\nseed = 1"][n % 3]} for n, r in enumerate(coded_records())
    ]
    table, study = write_csv(tmp_path / "cohort.csv", records), tmp_path / "new" / "study.toml"
    assert "\x1b" not in run("inspect", table, *FLAGS, "--write-study", study).stdout
    written = read_cohort(open_study(study, {}))
    direct = read_cohort(open_study(table, {"target": "outcome", "id": "id"}))
    assert written.columns == tuple(own.changed(declared=True) for own in direct.columns)
    np.testing.assert_array_equal(written.values, direct.values)
    assert "# Warning: Column 'mmse' has 999" in (text := study.read_text())
    assert "exists" in run("inspect", table, "--write-study", study, status=1).stderr
    assert study.read_text() == text


def test_training_shows_the_features_and_stores_the_findings(tmp_path):
    table = write_csv(tmp_path / "cohort.csv", coded_records())
    shown = run("train", table, *FLAGS, "--rule", QUICK_RULE, "--out", tmp_path / "model").stdout
    assert ["sex", "categorical", "0", "female,", "male"] in map(str.split, shown.splitlines())
    (finding,) = reticent.inspect(table, target="outcome", id="id").findings
    assert finding in reticent.load(tmp_path / "model").warnings
