import json
import re

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from scipy.optimize import approx_fprime, minimize
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import reticent
from reticent.training import equations
from tests.support import ROOT, make_cohort, make_records, parse_csv, run, train


def patients(count, seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(make_records(count, seed, signal=0.4))
    frame["ward"] = random.choice(["east", "north", "south side"], count)
    frame["platelets"] = random.normal(250_000, 60_000, count).round()
    frame["year"] = 2010 + random.integers(0, 3, count)
    return frame


def by_the_printed_equation(text, frame):
    """What a reader would do, with nothing but the page."""
    log_odds = float(re.search(r"^log-odds = (\S+)$", text, re.MULTILINE)[1])
    for sign, size, factor in re.findall(r"^ +([-+]) (\S+) \* (.+)$", text, re.MULTILINE):
        name, _, category = factor.strip("[]").partition(" = ")
        row = re.search(rf"^{name}  .*", text, re.MULTILINE)[0]
        typical = re.split("  +", row)[2]
        cells = frame[name] == category if category else frame[name].fillna(float(typical))
        log_odds = log_odds + float(sign + size) * cells
    assert "risk = 1 / (1 + exp(-log-odds))" in text
    return expit(log_odds)


@pytest.mark.parametrize("name", ["lr", "ridge", "lasso"])
def test_the_printed_equation_alone_gives_the_classifiers_predictions(name, tmp_path):
    model, new = train(patients(300, 0), rule=f"{name}:dpe"), patients(100, 1)
    text = run("equation", model.save(tmp_path / "m")).stdout
    expected = [p.details[0].probability for p in model.predict(new, details=True)]
    assert new["tau"].isna().any()
    assert list(by_the_printed_equation(text, new)) == pytest.approx(expected, abs=1e-5)
    assert str(model.equation()) in text


def test_odds_ratios_and_intervals_are_those_of_maximum_likelihood():
    frame = patients(400, 2).dropna()[["id", "outcome", "age", "ward"]]
    terms = train(frame, rule="lr:platt").equation().terms
    columns = [frame["ward"] == t.category if t.category else frame["age"] - 70 for t in terms]
    design, labels = np.column_stack([*columns, np.ones(len(frame))]), frame["outcome"] != "stable"

    def gradient(weights):
        return design.T @ (expit(design @ weights) - labels)

    def loss(weights):
        return (np.logaddexp(0, design @ weights) - labels * (design @ weights)).sum()

    best = minimize(loss, np.zeros(4), jac=gradient).x
    errors = np.sqrt(np.diag(np.linalg.inv(approx_fprime(best, gradient, 1e-7))))
    assert len(terms) == 3
    for term, slope, error in zip(terms, best, errors, strict=False):
        expected = np.exp(term.step * (slope + np.array([0, -1.96, 1.96]) * error))
        assert [term.odds_ratio, term.low, term.high] == pytest.approx(expected, rel=2e-3)


def test_a_patients_repeated_rows_do_not_narrow_the_intervals():
    frame = patients(200, 3)
    once, thrice = (
        train(pd.concat([frame] * n), rule="lr:platt").equation().terms[0] for n in (1, 3)
    )
    assert np.log(thrice.high / thrice.low) == pytest.approx(np.log(once.high / once.low), rel=0.15)


def test_the_loss_against_the_model_has_an_honest_interval():
    random, (cohort, _) = np.random.default_rng(0), make_cohort(make_records(300))
    found = []
    for _ in range(300):
        better = cohort.labels + random.normal(size=300)
        worse = better + random.normal(size=300)
        found.append(equations._compare(expit(worse), expit(better), cohort))
    assert found[-1][0].equation == pytest.approx(roc_auc_score(cohort.labels, worse))
    assert found[-1][1].model == pytest.approx(np.mean((expit(better) - cohort.labels) ** 2))
    for measure in zip(*found, strict=True):
        truth = np.mean([each.loss for each in measure])
        assert truth > 0
        assert 0.92 < np.mean([each.low < truth < each.high for each in measure]) < 0.98


@pytest.mark.slow
def test_an_equation_loses_where_the_truth_is_curved():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(400, 2)), columns=["a", "b"])
    frame["outcome"] = random.random(400) < expit(2 * frame["a"] ** 2 - 2)
    model = reticent.train(frame, target="outcome", folds=4, jobs=1)
    assert all(each.low > 0.03 for each in model.equation("LR").comparisons)
    effects = model.effects()
    risks = effects[effects["feature"] == "a"]["risk"].to_numpy()
    assert effects["feature"].iloc[0] == "a"
    assert min(risks[0], risks[-1]) > 0.8 > 0.3 > risks[12]


def test_a_model_without_an_equation_says_why(clinic):
    with pytest.raises(reticent.ModelError, match="its rule has no regression classifier"):
        train(make_records(60), rule="nb:platt").equation()
    with pytest.raises(reticent.ModelError, match="has equations for 'ridge', 'lasso', 'lr', not"):
        clinic.equation("forest")


def test_effects_are_predictions_for_the_typical_patient(clinic, models, tmp_path):
    effects = clinic.effects()
    typical = {term.feature: term.typical for term in clinic.equation().terms}
    asked = [typical | {row.feature: row.value} for row in effects.itertuples()]
    assert list(clinic.decide(asked)["risk"]) == list(effects["risk"])
    printed = run("effects", models / "clinic", "--plot", tmp_path / "effects.SVG")
    assert [float(row["risk"]) for row in parse_csv(printed.stdout)] == list(effects["risk"])
    assert "<svg" in (tmp_path / "effects.SVG").read_text()
    assert [axes.get_title() for axes in clinic.plot_effects().axes][:2] == ["mmse", "tau (µg/L)"]


def test_a_notebook_shows_the_plot_and_the_equation_and_names_stay_text():
    name = "<img src=x> $\\bad$"
    model = train([{name: r.pop("age"), **r} for r in make_records(80)])
    assert model.plot_effects()._repr_png_().startswith(b"\x89PNG")
    shown = model.equation()._repr_html_()
    assert "<img" not in shown
    assert shown.count("&lt;img src=x&gt;") == 2
    assert f"<td>{model.equation().terms[0].odds_ratio:#.3g}</td>" in shown


@pytest.mark.slow
def test_every_released_model_has_effects_and_says_why_it_has_no_equation():
    folders = sorted((ROOT / "tests/fixtures/models").glob("format-1*/*/manifest.json"))
    assert folders
    for manifest in folders:
        model = reticent.load(manifest.parent)
        assert set(model.effects()["feature"]) <= set(model.features)
        assert model.effects().iloc[:, 2].nunique() > 1
        with pytest.raises(reticent.ModelError, match=r"Train it again|no regression classifier"):
            model.equation()


def test_the_service_and_its_page_show_both(clinic, models, server, page):
    with reticent.Client(str(server.client.base_url)) as client:
        assert client.equation("clinic", "lr") == clinic.equation("lr")
        assert client.effects("clinic") == clinic._trained.effects
        with pytest.raises(reticent.ServiceError) as caught:
            client.equation("paper", "lasso")
    assert caught.value.code == "no_equation"
    printed = json.loads(run("equation", models / "clinic", "--json").stdout)
    assert printed == server.client.get("/models/clinic/equation").json()
    page.goto(f"{server.client.base_url}?model=clinic#model")
    page.get_by_text("Each feature's effect").click()
    expect(page.locator("figure polyline")).to_have_count(3)
    page.get_by_text("Odds ratios", exact=True).click()
    expect(
        page.get_by_role("cell", name=f"{printed['terms'][0]['odds_ratio']:.3g}", exact=True)
    ).to_be_visible()
