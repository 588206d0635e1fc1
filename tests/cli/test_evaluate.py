"""``evaluate`` and ``validate`` as users run them, and their reports in a browser."""

import re
import subprocess
import sys
from contextlib import ExitStack

import pytest

from tests.support import free_port, make_records, parse_csv, run, write_csv

LABELS = ("=1+1 $x^$", "<b>悪</b>")
STUDY = """
data = "cohort.csv"
description = "<script>document.title = 'run'</script>"
target = "outcome"
positive = "<b>悪</b>"
id = "id"
folds = 3
[classifiers]
forest = { n_estimators = 3 }
nn = { max_iter = 5 }
boosting = { n_estimators = 3 }
ridge = { C = 0.3 }
splines = { C = 1.0 }
"""
ELSEWHERE = make_records(150, seed=9)


def sheet(folder, name):
    return parse_csv((folder / name).read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def evaluated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("evaluated")
    write_csv(folder / "cohort.csv", make_records(200, labels=LABELS))
    write_csv(folder / "other.csv", make_records(90, seed=5, labels=LABELS, signal=0))
    (folder / "study.toml").write_text(STUDY, encoding="utf-8")
    arguments = ["evaluate", folder / "study.toml", "--quick", "--external", folder / "other.csv"]
    return folder / "out", arguments, run(*arguments, "--out", folder / "out")


@pytest.mark.slow
def test_the_tables_have_the_contracts_columns_and_agree_with_the_verdict(evaluated):
    out, _, result = evaluated
    rules = sheet(out, "rules.csv")
    assert [*rules[0]][:7] == [
        "rule", "threshold", "share", "accuracy", "auc", "sensitivity", "specificity",
    ]  # fmt: skip
    rule, threshold = re.search(r"Use the rule (\w+) at threshold (0\.\d+)", result.stdout).groups()
    (row,) = (r for r in rules if (r["rule"], r["threshold"]) == (rule, threshold))
    assert f"answered {round(float(row['share']) * 200)} of 200 patients" in result.stdout
    assert float(row["negative_accuracy"]) >= float(threshold) <= float(row["positive_accuracy"])
    assert row["negative_class"] == "'" + LABELS[0]
    assert len(sheet(out, "pairs.csv")) == 58 * 4
    assert {r["test"] for r in sheet(out, "tests.csv")} == {"friedman", "wilcoxon"}
    assert not any(re.search(r"\bnan\b", f.read_text("utf-8"), re.I) for f in out.glob("*.csv"))
    assert "6/6" in result.stderr
    assert re.search(rf"logistic regression answered \d+% at {threshold},", result.stdout)
    assert "On the other cohort: At threshold 0.9, the model was refuted" in result.stdout


def test_the_report_needs_nothing_else_and_shows_users_text_as_text(evaluated, page):
    page.goto((evaluated[0] / "report.html").as_uri())
    assert page.locator("h2").first.inner_text() == evaluated[2].stdout.splitlines()[0]
    text = page.inner_text("body")
    assert "<script>document.title = 'run'</script>" in text
    assert f"{LABELS[1]} answers" in text
    assert page.locator("script, link[href^=http]").count() == 0
    assert page.evaluate("[...document.images].map(i => i.naturalWidth > 0)") == [True] * 3
    assert "On the other cohort: At threshold 0.9, the model was refuted" in page.inner_text(
        "#verdict"
    )
    assert not re.search(r"\b(nan|None)\b(?! was| is stated)", text)
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 673, "height": 900})  # A4 within its margins
    assert page.evaluate("document.documentElement.scrollWidth") == 673


def test_the_other_rules_are_in_the_appendix_alone_and_the_pages_link_both_ways(evaluated, page):
    others = re.compile(r"\b(r[1-4]|dcp|certified|Pereira)\b")
    page.goto((evaluated[0] / "report.html").as_uri())
    assert not others.search(page.inner_text("body") + evaluated[2].stdout.partition("Wrote")[0])
    assert "--" not in page.inner_text("header") + page.inner_text("#verdict")
    page.click("nav a:has-text('Appendix')")
    page.wait_for_load_state()
    text = page.inner_text("body")
    assert set(others.findall(text)) == {"r1", "r2", "r3", "r4", "dcp", "certified", "Pereira"}
    assert [n for n in (2, 3, 4, 5, 7, 8, 9) if f"After Table {n} of" not in text] == []
    assert "Not assessed. The study has no times" in page.inner_text("#cox")
    assert f"{LABELS[1]} answers" in text
    page.click("header a")
    assert page.url.endswith("/report.html")


@pytest.mark.slow
def test_a_dask_cluster_gives_identical_results(evaluated, tmp_path):
    from distributed import Client

    out, arguments, _ = evaluated
    address = f"tcp://127.0.0.1:{(port := free_port())}"
    quiet = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    worker = ["worker", address, "--nthreads", "1", "--no-nanny", "--local-directory", tmp_path]
    with ExitStack() as stack:
        for role in (["scheduler", "--port", str(port)], worker, worker):
            command = [sys.executable, "-m", "dask", *role, *quiet]
            process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
        client = stack.enter_context(Client(address, timeout=60, set_as_default=False))
        client.wait_for_workers(2, timeout=60)
        run(*arguments, "--scheduler", address, "--out", tmp_path / "out")
        done = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert min(done.values()) > 0
    for file in out.iterdir():
        here, there = (f.read_text("utf-8") for f in (file, tmp_path / "out" / file.name))
        assert re.sub("Reticent · .*", "", there) == re.sub("Reticent · .*", "", here)


def test_on_noise_in_a_small_cohort_nothing_is_recommended(tmp_path):
    write_csv(tmp_path / "cohort.csv", make_records(25, labels=LABELS, signal=0))
    (tmp_path / "study.toml").write_text(STUDY, encoding="utf-8")
    result = run("evaluate", tmp_path / "study.toml", "--quick", "--out", tmp_path)
    assert "no better than chance" in result.stdout.splitlines()[0]
    assert "\nNo rule can be recommended" in result.stdout
    silent = [row for row in sheet(tmp_path, "rules.csv") if row["share"] == "0.0"]
    assert silent
    assert {row["accuracy"] for row in silent} == {""}


@pytest.mark.slow
def test_evaluate_refuses_a_copied_cohort_and_one_with_other_classes(tmp_path):
    data = write_csv(tmp_path / "cohort.csv", make_records(25, labels=LABELS))
    (tmp_path / "study.toml").write_text(STUDY, encoding="utf-8")
    command = ["evaluate", tmp_path / "study.toml", "--quick", "--out", tmp_path / "out"]
    assert "trained on all 25 patients" in run(*command, "--external", data, status=1).stderr
    other = write_csv(tmp_path / "other.csv", ELSEWHERE)
    assert "Give them the same names." in run(*command, "--external", other, status=1).stderr


@pytest.mark.slow
def test_another_cohort_is_labelled_by_its_own_follow_up_and_dcp_is_passed_over(tmp_path):
    def followed(records, late):
        """The first ``late`` converters convert after the horizon."""
        ill = [record["id"] for record in records if record["outcome"] == LABELS[1]]
        return [r | {"years": 1 if r["id"] in ill[late:] else 3} for r in records]

    write_csv(tmp_path / "cohort.csv", followed(make_records(40, labels=LABELS), 0))
    other = write_csv(tmp_path / "other.csv", followed(make_records(100, 9, LABELS), 15))
    (tmp_path / "study.toml").write_text(STUDY, encoding="utf-8")
    flags = ["--follow-up", "years", "--horizon", 2, "--external", other, "--quick"]
    done = run(
        "evaluate", tmp_path / "study.toml", *flags, "--rule", "dcp", "--out", tmp_path / "out"
    )
    assert "The rule dcp was not judged. Its threshold promises no accuracy." in done.stdout
    rules = sheet(tmp_path / "out", "rules-external.csv")
    forced = next(row for row in rules if float(row["share"]) == 1)
    found = int(forced["positive_correct"])
    missed = int(forced["negative_answered"]) - int(forced["negative_correct"])
    assert found + missed == 40 - 15


def test_a_bad_destination_is_refused_before_any_fitting(tmp_path):
    data = write_csv(tmp_path / "rules.csv", ELSEWHERE)
    for out, message in ((tmp_path, "would replace"), (data / "x", "no writable folder")):
        result = run("evaluate", data, "--target", "outcome", "--out", out, status=1)
        assert message in result.stderr
        assert "Validating" not in result.stderr


def test_validate_counts_what_the_model_predicts(models, clinic, tmp_path, page):
    data = write_csv(tmp_path / "site.csv", ELSEWHERE)
    result = run("validate", models / "clinic", data, "--threshold", 0.85, "--out", tmp_path / "v")
    (row,) = (r for r in sheet(tmp_path / "v", "rules.csv") if r["threshold"] == "0.85")
    made = clinic.predict(ELSEWHERE, threshold=0.85)
    truths = [
        r["outcome"] for p, r in zip(made, ELSEWHERE, strict=True) if p.predicted_class == "stable"
    ]
    assert (row["negative_answered"], row["negative_correct"]) == (
        str(len(truths)),
        str(truths.count("stable")),
    )
    assert "\nAt threshold 0.85, the model reached the threshold" in result.stdout
    page.goto((tmp_path / "v/report.html").as_uri())
    assert page.inner_text("h1") == "Model clinic on site.csv"
    assert page.evaluate("[...document.images].map(i => i.naturalWidth > 0)") == [True] * 2


def test_validate_says_when_a_model_fails_elsewhere(models, tmp_path):
    data = write_csv(tmp_path / "site.csv", make_records(200, seed=9, signal=0))
    assert "the model was refuted" in run("validate", models / "clinic", data).stdout


@pytest.mark.slow
def test_validate_takes_a_sites_own_names_but_never_guesses_them(models, tmp_path):
    usual = run("validate", models / "clinic", write_csv(tmp_path / "a.csv", ELSEWHERE)).stdout
    renamed = [r | {"outcome": None, "AD": int(r["outcome"] == "converter")} for r in ELSEWHERE]
    command = ["validate", models / "clinic", write_csv(tmp_path / "b.csv", renamed)]
    assert "Say with --positive" in run(*command, "--target", "AD", status=1).stderr
    assert run(*command, "--target", "ad", "--positive", 1).stdout == usual
    assert "has no column 'mrn'" in run(*command, "--id", "mrn", status=1).stderr


def test_validate_survives_a_site_with_one_class(models, tmp_path):
    data = write_csv(tmp_path / "a.csv", [r for r in ELSEWHERE if r["outcome"] == "stable"][:7])
    result = run("validate", models / "paper", data, "--out", tmp_path)
    assert "cannot be judged on patients who are all of one class" in result.stdout
    assert "No patient is 'converter'" in result.stdout
    assert {row["auc"] for row in sheet(tmp_path, "rules.csv")} == {""}
    assert "simulated patients" in (tmp_path / "report.html").read_text("utf-8")


def test_validate_names_the_feature_that_is_in_other_units(models, tmp_path):
    records = [r | {"tau": r["tau"] and round(r["tau"] * 1000)} for r in ELSEWHERE]
    printed = run("validate", models / "clinic", write_csv(tmp_path / "a.csv", records)).stdout
    assert re.search(r"Guards turned away 9\d%.* 14\d unlike the training patients", printed)
    assert re.search(r"standard deviations: 'tau' [\d,.]+ higher\. Check the units", printed)


@pytest.mark.slow
def test_validate_adds_a_sites_codes_for_missing_values_to_the_models(models, tmp_path):
    def validate(code, own, *flags):
        gaps = {"tau": code, "sex": code}
        records = [
            r | (gaps if n % 9 == 0 else {"mmse": own} if n % 9 == 1 else {})
            for n, r in enumerate(ELSEWHERE)
        ]
        data = write_csv(tmp_path / "a.csv", records)
        return run("validate", models / "clinic", data, *flags).stdout

    assert validate(999, -9, "--missing", 999) == validate(None, None)


@pytest.mark.slow
def test_validate_counts_patients_and_names_files_that_it_did_not_write(models, tmp_path):
    data = write_csv(tmp_path / "a.csv", ELSEWHERE * 2)
    (tmp_path / "pairs.csv").write_text("from another report", encoding="utf-8")
    result = run("validate", models / "clinic", data, "--out", tmp_path)
    assert "A class has fewer than 100 patients" in result.stdout
    assert "No: the rarer class has 60 patients" in (tmp_path / "report.html").read_text("utf-8")
    assert "no part of this report: pairs.csv." in result.stderr


def test_the_headline_says_when_only_one_class_was_ever_answered(models, clinic, tmp_path):
    made = zip(clinic.predict(ELSEWHERE), ELSEWHERE, strict=True)
    records = [record for found, record in made if found.predicted_class != "converter"]
    result = run("validate", models / "clinic", write_csv(tmp_path / "a.csv", records))
    assert re.search(".* reached the threshold .*, but only ever answered 'stable'", result.stdout)
