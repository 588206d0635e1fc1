"""A model with several horizons and a competing event, in every place that shows an answer."""

import re
from datetime import date, timedelta

import numpy as np
import pytest
from playwright.sync_api import expect

import reticent
from reticent.errors import ServiceError
from reticent.records.audit.chart_outcomes import ChartOutcome, report_charts
from reticent.records.db.store import Store
from reticent.schemas.times import now
from reticent.wording.numbers import percent, span_of
from tests.api.browsing import assert_accessible, box, go, press, visit
from tests.ehr import charts
from tests.ehr.conformance import assessment_from, card_from
from tests.support import (
    QUICK_FITS,
    as_csv,
    features_of,
    make_records,
    newcomers,
    parse_csv,
    run,
    serving,
    train,
    write_csv,
)

ILL = {"age": 78, "mmse": 21, "tau": 4.4, "sex": "female"}


def followed(count, seed):
    random, records = np.random.default_rng(seed), make_records(count, seed)
    for row in records:
        onset = random.exponential(1.0 if row["outcome"] == "converter" else 200)
        ends = {
            "stable": random.uniform(1, 12),
            "converter": onset,
            "death": random.exponential(40),
        }
        row |= {"outcome": min(ends, key=ends.get), "years": round(min(ends.values()), 2)}
    return records


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("horizons")
    settings = charts.STUDY | {"horizon": [4, 0.5, 2], "follow_up": "years", "competing": "death"}
    train(followed(500, 0), rule="blend", threshold=0.8, **settings, **QUICK_FITS).save(
        folder / "models/memory"
    )
    return folder


@pytest.fixture(scope="module")
def served(folder):
    with (
        serving(folder, "serve") as running,
        reticent.Client(str(running.client.base_url)) as client,
    ):
        yield running, client


def test_a_reply_names_its_horizon_and_gives_them_all(served):
    server, client = served
    usual, short = (client.predict([ILL], horizon=years) for years in (None, 0.5))
    assert (usual.horizon, short.horizon, short.predictions[0].horizon) == (4, 0.5, 0.5)
    risks = usual.predictions[0].risks
    assert [risk.horizon for risk in risks] == [0.5, 2, 4]
    assert short.predictions[0].risk.probability == risks[0].probability < risks[2].probability
    assert client.record(short.predictions[0].prediction_id).horizon == 0.5
    refused = server.client.post("/predict", json={"horizon": 3, "patients": [{"features": ILL}]})
    (problem,) = refused.json()["error"]["problems"]
    assert (refused.status_code, problem["field"]) == (422, "horizon")
    assert problem["message"].endswith("its horizons in years are 0.5, 2, 4")


def test_a_models_description_is_of_one_horizon(served):
    server, client = served
    usual, short = client.model("memory"), client.model("memory", horizon=0.5)
    assert usual.horizons == short.horizons == client.models()[0].horizons == (4, 0.5, 2)
    assert short.horizon == 0.5 < usual.horizon
    assert short.incidence.event < usual.incidence.event
    assert server.client.get("/models/memory/validation?horizon=7").status_code == 422


def test_an_outcome_with_a_date_is_recorded(served):
    _, client = served
    (made,) = client.predict([ILL], as_of=["2020-01-01"]).predictions
    (receipt,) = client.report_outcomes({made.prediction_id: ("competing", date(2022, 3, 1))})
    found = client.record(made.prediction_id)
    assert (receipt.status, found.outcome) == ("recorded", "competing")
    assert found.outcome_date == found.outcome_history[0].date == date(2022, 3, 1)
    assert client.monitoring("memory").accuracy[0].classes["converter"].accuracy == 0


def test_files_say_which_horizon_they_are_for(served, folder, tmp_path):
    table = write_csv(tmp_path / "new.csv", [ILL])
    (row,) = parse_csv(run("predict", folder / "models/memory", table, "--horizon", 2).stdout)
    (sent,) = parse_csv(
        served[0].client.post("/predict/table?horizon=2", content=as_csv([ILL])).text
    )
    risk = served[1].predict([ILL]).predictions[0].risks[1]
    assert list(sent)[-3:] == ["prediction_id", "horizon", "competing_risk"]
    assert row.items() <= sent.items()
    assert [float(row[name]) for name in ("horizon", "risk", "competing_risk")] == [
        2, risk.probability, risk.competing,
    ]  # fmt: skip


def test_the_card_and_the_risk_assessment_tell_every_horizon(served):
    server, client = served
    risks = client.predict([ILL]).predictions[0].risks
    card = card_from(server, charts.call(*charts.person()))
    assert f"dementia within 4 years: {percent(risks[2].probability)}" in card["summary"]
    for risk in risks:
        line = f"within {span_of(risk.horizon)}: {percent(risk.probability)}. Of a competing event"
        assert f"{line} (death) first: {percent(risk.competing)}." in card["detail"].replace(
            "\\", ""
        )
    found = assessment_from(server, charts.bundle(*charts.person()), horizon=2, threshold=0.6)
    periods = [
        [date.fromisoformat(d) for d in p["whenPeriod"].values()] for p in found["prediction"]
    ]
    assert [round((end - start).days / 365.25, 1) for start, end in periods] == [2, 0.5, 4]
    assert [p["probabilityDecimal"] for p in found["prediction"]] == pytest.approx(
        [100 * risks[n].probability for n in (1, 0, 2)], abs=1e-4
    )


def test_the_page_draws_the_curve_and_changes_horizon(served, page):
    server, client = served
    risks, faults = client.predict([ILL]).predictions[0].risks, []
    page.on("pageerror", faults.append)
    page.goto(str(server.client.base_url))
    for label, name in (("age", "age"), ("MMSE", "mmse"), ("tau", "tau")):
        page.get_by_label(label).first.fill(str(ILL[name]))
    page.get_by_label("sex").select_option("female")
    page.get_by_role("button", name="Predict", exact=True).click()
    course = page.get_by_role("region", name="Risk over time")
    expect(course.locator("circle.event")).to_have_count(3)
    heights = [float(c.get_attribute("cy")) for c in course.locator("circle.event").all()]
    assert heights == sorted(heights, reverse=True)
    for row, risk in zip(course.locator("tbody tr").all(), risks, strict=True):
        cells = row.locator("th, td").all_inner_texts()
        assert cells[:2] == [span_of(risk.horizon), percent(risk.probability)]
        assert cells[3].startswith(f"{percent(risk.competing)} (")
        assert cells[3].endswith(f"{percent(risk.competing_high)})")
    page.get_by_label("Horizon").select_option(label="6 months")
    expect(course).to_have_count(0)
    expect(page.get_by_label("MMSE")).to_have_value("21")
    page.get_by_role("button", name="Predict", exact=True).click()
    said = f"Risk of dementia within 6 months: {percent(risks[0].probability)}."
    expect(page.get_by_role("region", name="Answer")).to_contain_text(said)
    assert faults == []


def test_the_page_gives_no_estimate_as_a_count(served, page):
    page.goto(str(served[0].client.base_url))
    page.get_by_role("link", name="The model").click()
    shown = page.get_by_role("main")
    expect(shown).to_contain_text(re.compile(r"% \(estimated, of \d+\)"))
    expect(shown).not_to_contain_text(re.compile(r"\(\d+ of \d+\)"))


@pytest.mark.slow
def test_validation_counts_every_patient_beside_cox(folder, tmp_path):
    records = [
        {("weeks" if name == "years" else name): value for name, value in row.items()}
        | {
            "weeks": 52.18 * min(row["years"], 3),
            "outcome": row["outcome"] if row["years"] < 3 else "stable",
        }
        for row in followed(500, 1)
    ]
    flags = [folder / "models/memory", write_csv(tmp_path / "site.csv", records)]
    flags += ["--follow-up", "weeks", "--time-unit", "weeks", "--out", tmp_path / "report"]
    assert "The longest that it can is 3 years." in run("validate", *flags, status=1).stderr
    said = run("validate", *flags, "--horizon", 2).stdout
    assert "Horizon: 2 years." in said
    assert "Within 4 years: not assessed." in said
    sheets = {path.name: parse_csv(path.read_text()) for path in tmp_path.glob("report/*.csv")}
    assert all(row["horizon"] for rows in sheets.values() for row in rows)
    assert sheets["flow.csv"][-1]["rows"] == "500"
    rows = {(row["model"], f"{float(row['horizon']):g}"): row for row in sheets["risks.csv"]}
    assert list(rows) == [
        ("blend", "2"),
        ("ridge", "2"),
        ("cox", "2"),
        ("blend", "0.5"),
        ("cox", "0.5"),
    ]
    for row in rows.values():
        assert float(row["observed_over_expected"]) == pytest.approx(1, abs=0.2)
        assert float(row["concordance_low"]) < float(row["concordance"]) > 0.75
    assert (
        "Risks against the follow-up within 6 months"
        in (tmp_path / "report/report.html").read_text()
    )


def assess(running, patient, *years):
    for year, horizon in zip(years, (4, 2, 0.5), strict=False):
        patients = [{"id": patient, "as_of": f"{year}-01-10", "features": ILL}]
        running.client.post("/predict", json={"horizon": horizon, "patients": patients})


def test_an_outcome_may_name_the_patient(served):
    running, client = served
    assess(running, 7001, 2018, 2019, 2022)
    (receipt,) = client.report_patients({7001: ("event", "2020-03-01")})
    assert (receipt.status, receipt.model, receipt.predictions) == ("recorded", "memory", 2)
    found = [(r.horizon, r.outcome, r.outcome_source) for r in client.records(patient="7001")]
    assert found == [(4, "event", "person"), (2, "event", "person"), (0.5, None, None)]
    with pytest.raises(ServiceError, match="a death, but the patient was assessed on a later day"):
        client.report_patients({7001: ("competing", "2019-03-01")})
    for wrong, status in [
        ({}, 422),
        ({"patient": ""}, 422),
        ({"patient": "7001", "prediction_id": "x"}, 422),
        ({"patient": "7001", "model": "other"}, 404),
    ]:
        body = {"outcomes": [{"outcome": None, **wrong}]}
        assert running.client.post("/outcomes", json=body).status_code == status
    table = "mrn,outcome,outcome_date\n7001,event,2018-05-01\n"
    uploaded = running.client.post("/outcomes/table?patient_column=mrn", content=table).json()
    assert uploaded["statuses"]["corrected"] == 1
    assert [r.outcome for r in client.records(patient="7001")] == ["event", None, None]


def test_the_page_shows_a_charts_outcome_and_takes_a_patients(page, served, folder):
    running, _ = served
    assess(running, "7002", 2018, 2019)
    with Store(folder / "records/records.db", create=False) as store:
        found = ChartOutcome("7002", "event", date(2021, 3, 1), "Condition/<b>12")
        report_charts(
            store, "memory", [found._replace(censored_on=date(2020, 2, 1))], "hook", "ehr"
        )
    visit(page, running, "memory")
    go(page, "Look up")
    box(page, "Id to look up").fill("7002")
    press(page, "Find")
    expect(page.get_by_role("cell", name="(from the chart)")).to_have_count(2)
    page.get_by_text("memory: what happened").click()
    form = page.get_by_role("form", name="All predictions by memory")
    expect(form).to_contain_text("from the chart opened in the EHR (Condition/<b>12)")
    expect(form).to_contain_text("Monitoring counts only up to Feb 1, 2020.")
    form.get_by_label("The patient's outcome").select_option("last_contact")
    form.get_by_label("Its date").fill("2022-05-01")
    press(page, "Save the outcome")
    expect(form).to_contain_text("An earlier report stands.")
    press(page, "Replace it")
    expect(form).to_contain_text("It is about 2 predictions.")
    expect(page.get_by_role("cell", name="2022")).to_have_count(2)
    assert_accessible(page)


def test_safety_has_the_chosen_horizons_figures_and_every_horizons_alarms(page, folder, tmp_path):
    with serving(tmp_path, "serve", "--models", folder / "models") as server:
        # Every answer at two years is wrong. Twenty patients were first asked about four.
        for years, count, ago in ((4, 20, 1), (2, 120, 3)):
            as_of = str(now().date() - timedelta(days=366 * ago))
            sent = [
                {"id": p["id"], "as_of": as_of, "features": features_of(p)}
                for p in newcomers(count, 1)
            ]
            asked = {"patients": sent, "horizon": years}
            given = server.client.post("/predict", json=asked).json()["predictions"]
        opposite = {"stable": "converter", "converter": "stable"}
        wrong = [
            {"prediction_id": each["prediction_id"], "outcome": opposite[each["predicted_class"]]}
            for each in given
            if each["predicted_class"] in opposite
        ]
        server.client.post("/outcomes", json={"outcomes": wrong}).raise_for_status()
        with reticent.Client(str(server.client.base_url)) as client:
            whole, four, two = (client.monitoring("memory", horizon=h) for h in (None, 4, 2))
            with pytest.raises(ServiceError, match="no such horizon"):
                client.monitoring("memory", horizon=3)
        assert [(r.horizon, r.predictions) for r in (whole, four, two)] == [
            (4, 140),
            (4, 20),
            (2, 120),
        ]
        assert (four.outcomes.waiting, four.accuracy, four.zones, four.calibration) == (
            20,
            [],
            None,
            [],
        )
        assert (two.accuracy, two.outcomes.counted) == (whole.accuracy, len(wrong))
        assert two.zones.sensitivity.value == 0
        assert sum(group.patients for group in two.calibration) == len(wrong)
        assert four.alarms.accuracy == two.alarms.accuracy == whole.alarms.accuracy
        assert whole.alarms.accuracy.raised
        flags = "--records", tmp_path / "records/records.db", "--horizon", 4, "--fail-on-alarm"
        printed = run("monitor", folder / "models/memory", *flags, status=3).stdout
        assert "20 predictions for 20 patients within 4 years" in printed

        visit(page, server, "memory")
        go(page, "Safety")
        box(page, "What was found or done").first.fill("Asked the registry.")
        for years, count in ((4, 20), (2, 120)):
            page.get_by_label("Horizon").select_option(str(years))
            figures = page.get_by_role("region", name=f"Monitoring within {years} years")
            expect(figures).to_contain_text(f"{count} predictions for {count} patients")
            expect(figures).to_contain_text("Alarm: answers are wrong too often")
            expect(
                page.get_by_role("region", name=f"Calibration within {years} years")
            ).to_be_visible()
            expect(box(page, "What was found or done").first).to_have_value("Asked the registry.")
