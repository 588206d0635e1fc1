"""From a simulated export to a model, and back to monitoring, with nothing typed by hand."""

from dataclasses import replace
from datetime import UTC, date, datetime, timedelta

import numpy as np
import orjson
import pytest

from tests.ehr.conformance import checked_assessment, tags
from tests.simulations.exports import STUDY, Population, Visit, simulate
from tests.support import QUICK_RULE, run, serving

SCORED, LATER = date(2018, 1, 1), date(2022, 7, 1)
DUE = SCORED + timedelta(days=round(3 * 365.25))


def eligible(person):
    is_of_age = person.born <= SCORED.replace(year=SCORED.year - 60)
    return is_of_age and min(person.dementia or date.max, person.death) > SCORED


def seen_this_week(person):
    today = datetime.now(UTC).date()
    visits = [Visit(today - timedelta(days=2 + 365 * n), 22 + 2 * n, 1.0) for n in (2, 1, 0)]
    well = {"dementia": None, "death": date.max, "diabetes": None, "metformin": None}
    born = today - timedelta(days=75 * 365)
    return replace(person, id="today", number="TODAY", born=born, visits=visits, **well).bundle(
        today
    )


@pytest.mark.slow
def test_monitoring_agrees_with_the_truth_after_cohort_training_and_two_exports(tmp_path):
    (study := tmp_path / "study.toml").write_text(STUDY)
    model, records = tmp_path / "models/dementia", ("--records", tmp_path / "records.db")
    # As in a hospital, the patients who are scored are among those who were trained on.
    everyone = simulate(1100, seed=2)
    past = everyone.write_export(tmp_path / "past", SCORED)
    population = Population([person for person in everyone.people if person.lost > SCORED])
    run("charts", "cohort", study, past, "--out", tmp_path / "cohort.csv")
    run("train", tmp_path / "cohort.toml", "--rule", QUICK_RULE, "--threshold", 0.8, "--out", model)

    def score(day):
        export, out = population.write_export(tmp_path / str(day), day), tmp_path / "risks.ndjson"
        run("charts", "score", model, export, "--out", out, *records)
        written = map(orjson.loads, out.read_bytes().splitlines())
        return {
            r["subject"]["reference"].removeprefix("Patient/"): tags(r, "class") for r in written
        }

    with serving(tmp_path, "serve", "--models", model.parent, *records) as server:
        answers = score(SCORED)
        score(LATER)
        report = server.client.get("/models/dementia/monitoring").json()
        served = server.client.post("/fhir/dementia", json=seen_this_week(population.people[0]))
        recorded = server.client.get("/predictions", params={"patient": "TODAY"}).json()
    (record,) = recorded["predictions"]
    assert record["prediction_id"] == checked_assessment(served.json())["identifier"][0]["value"]
    assert record["features"]["mmse"] == 22

    # The truth includes the dementia of those who stopped coming, which no chart shows.
    truth = {p.id: (p.dementia or date.max) <= DUE for p in population.people if eligible(p)}
    assert answers.keys() == truth.keys()
    assert report["charts"] == {"counted_until": str(LATER), "waiting": 0}
    assert report["outcomes"]["counted"] > 0.95 * len(truth)
    (period,) = report["periods"]
    assert period["observed"]["value"] == pytest.approx(np.mean([*truth.values()]), abs=0.015)
    # The model's own error: 1,100 patients fix its mean risk to about 0.015.
    risks = [person.true_risk(3) for person in population.people if eligible(person)]
    assert period["risk"] == pytest.approx(np.mean(risks), abs=0.03)
    right = [not truth[name] for name, answer in answers.items() if answer == ["stable"]]
    assert len(right) > 200
    (accuracy,) = report["accuracy"]
    assert accuracy["classes"]["stable"]["accuracy"] == pytest.approx(np.mean(right), abs=0.015)
    assert [report["alarms"][kind]["raised"] for kind in ("drift", "accuracy")] == [False, False]
