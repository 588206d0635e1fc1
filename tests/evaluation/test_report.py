"""A report for a paper, got through the Python interface."""

import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import reticent
from tests.support import QUICK_FITS, features_of, lacking, make_records, newcomers, with_defaults


def frame_of(records):
    frame = pd.DataFrame(records)
    skewed = np.random.default_rng(len(frame)).lognormal(1, 1, len(frame)).round(2)
    return frame.assign(crp=skewed, site=frame.index % 3, seen=2010 + frame.index // 25)


HOME, AWAY = frame_of(make_records(150, signal=0.6)), frame_of(newcomers(80, 4, signal=0.6))


OWN = {
    "score": "mmse",
    "equation": {"intercept": 5.0, "coefficients": {"age": 0.1, "mmse": -0.5}},
    "sensitivity": 0.9,
}


@pytest.fixture(scope="module")
def report():
    design = {"external": AWAY, "by_site": "site", "by_time": "seen", "quick": True, "jobs": 1}
    return reticent.evaluate(
        HOME,
        subgroups=["sex"],
        **OWN,
        **design,
        **with_defaults(QUICK_FITS | {"rule": "blend", "folds": 3}),
    )


@pytest.fixture(scope="module")
def folder(report, tmp_path_factory):
    return report.save(tmp_path_factory.mktemp("report")).parent


@pytest.fixture
def shown(folder, page):
    page.goto((folder / "report.html").as_uri())
    return page


@pytest.mark.slow
def test_the_frames_are_the_files(report, folder):
    assert {file.stem for file in folder.glob("*.csv")} == set(report.tables)
    saved = pd.read_csv(folder / "by-site.csv")
    assert saved["kind"].tolist() == ["group"] * 3 + ["pooled", "average", "prediction"]
    assert saved["auc"].tolist() == pytest.approx(report.by_site["auc"], abs=1e-5, nan_ok=True)
    assert report.by_time["group"].tolist() == ["2014", "2015", "Pooled"]
    assert repr(report).splitlines()[: len(report.verdict)] == list(report.verdict)


@pytest.mark.slow
def test_a_published_equation_is_judged_as_published_and_a_score_by_itself(report):
    for table, frame in (("risks", HOME), ("risks-external", AWAY)):
        found, ill = report.tables[table].set_index("model"), frame["outcome"] == "converter"
        published = expit(5 + 0.1 * frame["age"] - 0.5 * frame["mmse"])
        expected = (
            roc_auc_score(ill, published),
            published.mean(),
            roc_auc_score(ill, -frame["mmse"]),
        )
        figures = *found.loc["equation", ["auc", "mean_risk"]], found.loc["score", "auc"]
        assert figures == pytest.approx(expected, abs=0.025)  # guards turn a few patients away
    assert "\nThe equation as it was published has AUC" in repr(report)


@pytest.mark.slow
def test_the_other_patients_zones_are_tables_too(report):
    for which, count in (("external", 80), ("later", 50)):
        assert report.tables[f"zones-{which}"]["rows"].sum() == count
        assert report.tables[f"rules-{which}"]["threshold"].isna().sum() == 1


@pytest.mark.slow
def test_table_one_agrees_with_pandas(report):
    table, ill = report.baseline.set_index("feature"), HOME["outcome"] == "converter"
    for side, rows in (("overall", HOME), ("positive", HOME[ill]), ("negative", HOME[~ill])):
        found = [
            table.loc["tau", f"{side}_{name}"] for name in ("mean", "sd", "q1", "median", "q3")
        ]
        assert found == pytest.approx(
            rows["tau"].describe()[["mean", "std", "25%", "50%", "75%"]].tolist()
        )
        assert table.loc["sex", f"{side}_count"] == (rows["sex"] == table.loc["sex", "level"]).sum()
    assert table.loc["tau", "missing"] == HOME["tau"].isna().sum()
    expected = stats.mannwhitneyu(HOME["crp"][ill], HOME["crp"][~ill]).pvalue
    assert table.loc["crp", "p_value"] == pytest.approx(expected)


@pytest.mark.slow
def test_development_stands_beside_validation(report):
    age = report.tables["baseline-external"].set_index("feature").loc["age"]
    home, away = HOME["age"], AWAY["age"]
    assert (age["development_mean"], age["validation_mean"]) == pytest.approx(
        (home.mean(), away.mean())
    )
    difference = (away.mean() - home.mean()) / np.sqrt((home.var() + away.var()) / 2)
    assert age["standardised_difference"] == pytest.approx(difference)


def test_a_skewed_value_is_shown_by_its_median_and_another_by_its_mean(shown):
    def row(name):
        return shown.locator(
            "#participants tr", has_text=re.compile(rf"^\s*{name}")
        ).first.inner_text()

    assert f"{HOME['crp'].median():.2f} [" in row("crp")
    assert f"{HOME['age'].mean():.1f} ± {HOME['age'].std():.2f}" in row("age")


def test_the_verdict_is_said_once(report, shown):
    text = " ".join(shown.inner_text("body").split())
    assert [line for line in report.verdict if text.count(line) != 1] == []


@pytest.mark.parametrize(("file", "images"), [("report.html", 5), ("appendix.html", 2)])
def test_every_figure_names_a_file_that_was_written(page, folder, file, images):
    page.goto((folder / file).as_uri())
    captions = page.locator("figcaption").all_inner_texts()
    assert len(captions) == page.locator("figure").count() >= page.locator("img").count() == images
    for caption in captions:
        names = re.findall(r"[\w-]+\.csv", caption)
        assert names, caption
        assert all((folder / name).is_file() for name in names), caption


def test_the_checklist_has_every_item_and_points_at_sections_that_exist(report, shown):
    items = report.tables["tripod-checklist"].set_index("item")
    assert len(items) == 52
    assert sorted({int(re.match(r"\d+", number)[0]) for number in items.index}) == [*range(1, 28)]
    assert items.loc[["17", "23b"], "status"].tolist() == ["author", "answered"]
    links = shown.eval_on_selector_all("#checklist a", "all => all.map(a => a.hash)")
    assert "#sites" in links
    assert [link for link in set(links) if shown.locator(link).count() != 1] == []


def test_the_top_says_what_is_predicted_and_there_is_one_interval_level(shown):
    terms = shown.locator("#outcome dt").all_inner_texts()
    assert terms[:4] == ["Predicted", "Horizon", "“converter”", "“stable”"]
    levels = re.findall(r"(\d+)% (?:\w+ )?intervals?", shown.inner_text("body"))
    assert set(levels) == {"95"}


def test_printed_pages_are_numbered(shown):
    if not shutil.which("pdftotext"):
        lacking("pdftotext is not on the PATH")
    text = subprocess.check_output(["pdftotext", "-", "-"], input=shown.pdf(format="A4")).decode()
    count = text.count("\f")
    assert re.findall(r"Page (\d+) of (\d+)", text) == [
        (f"{n + 1}", f"{count}") for n in range(count)
    ]
    assert count > 5


def test_validate_gives_each_subgroups_discrimination_and_calibration(clinic):
    records = newcomers(200, 8, signal=0.5)
    made = clinic.predict(list(map(features_of, records)))
    frame = (
        pd.DataFrame(records)
        .assign(risk=[p.risk and p.risk.probability for p in made])
        .dropna(subset="risk")
    )
    found = reticent.validate(clinic, records, subgroups=["sex"]).subgroups.set_index("group")
    for sex, own in frame.groupby("sex"):
        ill = own["outcome"] == "converter"
        assert found.loc[sex, "auc"] == pytest.approx(roc_auc_score(ill, own["risk"]))
        assert found.loc[sex, "observed_over_expected"] == pytest.approx(
            ill.sum() / own["risk"].sum()
        )


def test_an_accuracy_below_a_half_is_drawn_where_it_lies(clinic, page):
    swap = {"stable": "converter", "converter": "stable"}
    report = reticent.validate(
        clinic, [r | {"outcome": swap[r["outcome"]]} for r in newcomers(100, 8)]
    )
    page.set_content(report.html)
    dots = page.eval_on_selector_all(
        "#thresholds circle", "all => all.map(c => c.getAttribute('cx'))"
    )
    accuracies = report.rules.query("rule == 'blend'")[["negative_accuracy", "positive_accuracy"]]
    assert 0 < accuracies.max(axis=None) < 0.2
    assert dots == [f"{value:.1%}" for value in accuracies.to_numpy().ravel()]


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        (3, {}, "Expected a Model"),
        (None, {"rule": "r1"}, "rule"),
        (None, {"target": "x"}, "no column 'x'"),
    ],
)
def test_validate_refuses_what_it_cannot_use(clinic, model, settings, message):
    with pytest.raises(reticent.ReticentError, match=message):
        reticent.validate(model or clinic, newcomers(30, 1), **settings)
