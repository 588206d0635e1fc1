import json

import pytest
from typer.testing import CliRunner

from reticent.cli.app import make_app
from reticent.errors import ReticentError
from tests.evaluation.test_replay import make_stream, plain
from tests.support import QUICK_RULE, run, write_csv

FLAGS = ("--target", "outcome", "--time", "day", "--start", 120, "--window", 80, "--step", 50)


@pytest.fixture
def table(tmp_path):
    return write_csv(tmp_path / "stream.csv", make_stream()[::-1])


def invoke(*arguments):
    """In this process, which is quicker."""
    arguments = ["replay", *map(str, arguments), "--jobs", "1"]
    return CliRunner().invoke(make_app(), arguments, catch_exceptions=False)


def figures(*arguments):
    return json.loads(invoke(*arguments).stdout)


def test_replay_prints_one_object_and_draws_a_plot(table, tmp_path):
    plot = tmp_path / "plots" / "replay.PNG"
    result = json.loads(run("replay", table, *FLAGS, "--limit", 200, "--plot", plot).stdout)
    records = make_stream()
    calls = plain(records, slice(40, 120), slice(120, 320))
    right = [call == r["outcome"] for call, r in zip(calls, records[120:320], strict=True)]
    assert result["static_accuracy"] == sum(right) / 200 < result["accuracy"]
    assert (result["rule"], result["tested"], result["blocks"]) == ("dcp", 200, 4)
    assert result["seconds"] > 0
    assert plot.read_bytes().startswith(b"\x89PNG")


def test_c_is_set_or_tuned(table):
    weak = figures(table, *FLAGS, "--svm-c", 0.001)
    tuned = figures(table, *FLAGS, "--tune")
    assert weak["classifiers"] == {"svm_rbf": {"C": 0.001, "gamma": "scale", "max_rows": 10_000}}
    assert tuned["classifiers"]["svm_rbf"]["gamma"] != "scale"
    assert weak["accuracy"] < 0.6 < tuned["accuracy"]


def test_a_study_supplies_the_time_window_and_rule_and_flags_override_it(table):
    study = table.with_name("study.toml")
    study.write_text(
        f'data = "stream.csv"\ntarget = "outcome"\nrule = "{QUICK_RULE}"\ntune = true\n'
        '[refresh]\ntime = "day"\nwindow = "3mo"\n'
    )
    own = figures(study, "--start", 120, "--step", 100, "--limit", 9999)
    assert (own["window"], list(own["classifiers"]), own["tested"]) == ("3mo", ["ridge"], 280)
    other = figures(study, *FLAGS, "--rule", "dcp", "--svm-c", 5)
    assert other["window"] == 80
    assert other["classifiers"] == {"svm_rbf": {"C": 5, "gamma": "scale", "max_rows": 10_000}}


def test_ambiguous_dates_wait_for_their_format(tmp_path):
    days = [f"{day:02d}/{month:02d}/2020" for month in range(1, 13) for day in range(1, 13)]
    records = make_stream(len(days))
    iso = write_csv(tmp_path / "iso.csv", records)
    typed = [record | {"day": day} for record, day in zip(records, days, strict=True)]
    table = write_csv(tmp_path / "typed.csv", typed)
    assert "cannot tell the order of day" in run("replay", table, *FLAGS, status=1).stderr
    stated = figures(table, *FLAGS, "--date-format", "%d/%m/%Y")
    assert stated | {"seconds": 0} == figures(iso, *FLAGS) | {"seconds": 0}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--svm-c", 1, "--tune"], "Give either --svm-c or --tune, not both."),
        (["--svm-c", 1, "--rule", QUICK_RULE], "The rule has no SVM for --svm-c to set."),
        (["--start", 400], "--start 400 leaves nothing to test: 400 rows have an outcome."),
        (["--time", "outcome"], "Column 'outcome' holds the outcome, so it cannot be the time."),
        (["--time", ""], "Name the column that puts the rows in order, with --time."),
        (
            ["--time", "when"],
            "stream.csv has no column 'when'. Its columns are 'day', 'x', 'y', 'outcome'.",
        ),
        (["--window", 0], "--window: expected a number of rows, or a length of time such as 2y."),
        (
            ["--window", "soon"],
            "--window: expected a length of time, such as 90s, 30min, 12h, 7d, 6mo or 2y.",
        ),
        (
            ["--time", "x", "--window", "2y"],
            "A window of 2y needs dates, and the times are numbers of no known unit. Give the "
            "window as a number of rows.",
        ),
    ],
)
def test_flags_that_cannot_work_are_explained(table, flags, message):
    with pytest.raises(ReticentError) as caught:
        invoke(table, *FLAGS, *flags)
    assert str(caught.value) == message


@pytest.mark.parametrize(
    "flags",
    [["--step", 0], ["--limit", -1], ["--svm-c", 0], ["--svm-c", "nan"], ["--plot", "a.csv"]],
)
def test_a_value_out_of_range_is_a_usage_error(table, flags):
    result = invoke(table, *FLAGS, *flags)
    assert (result.exit_code, result.stdout) == (2, "")
    assert f"Invalid value for '{flags[0]}'" in result.stderr
