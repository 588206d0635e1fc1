"""Thresholds by class and next tests, through every way in: JSON, a table, FHIR and the page."""

from dataclasses import asdict

import pytest
from playwright.sync_api import expect

import reticent
from tests.ehr.charts import bundle, mmse, patient, person
from tests.ehr.conformance import notes
from tests.support import as_csv, features_of, parse_csv, rare_records, without_id

NEW = [p | ({"tau": None} if n % 2 else {}) for n, p in enumerate(rare_records(40, seed=1))]
PATIENTS = [{"id": p["id"], "features": features_of(p)} for p in NEW]
BY_CLASS = {"stable": 0.95, "converter": 0.2}
RULED_IN = {"age": 75, "mmse": 23, "tau": 3.8, "sex": "female"}


def post(server, **request):
    return server.client.post("/predict", json={"model": "zoned", "patients": PATIENTS} | request)


@pytest.mark.parametrize("threshold", [None, 0.93, BY_CLASS, {"converter": 0.3}])
def test_json_gives_the_librarys_answers_and_records_each_classs_threshold(
    zoned_server, zoned, threshold
):
    reply = post(zoned_server, threshold=threshold, suggest=True).json()
    made = zoned.predict(NEW, threshold=threshold, suggest=True)
    assert list(map(without_id, reply["predictions"])) == list(map(asdict, made))
    assert any(p.next_tests for p in made)
    single = isinstance(threshold, float)
    levels = dict.fromkeys(BY_CLASS, threshold) if single else zoned.thresholds | (threshold or {})
    stored = zoned_server.client.get(f"/predictions/{reply['predictions'][0]['prediction_id']}")
    for told in (reply, stored.json()):
        assert (told["threshold"], told["thresholds"]) == (threshold if single else None, levels)


@pytest.mark.parametrize(
    "threshold",
    [
        {"stable": 0.5, "converter": 0.4},
        {"SECRET": 0.9},
        {},
        {"stable": 7},
        {"stable": True},
        "0.9",
    ],
)
def test_a_bad_threshold_is_a_422_that_repeats_nothing(zoned_server, threshold):
    reply = post(zoned_server, threshold=threshold)
    assert (reply.status_code, reply.json()["error"]["problems"][0]["field"]) == (422, "threshold")
    assert "SECRET" not in reply.text


def test_a_table_takes_thresholds_by_class_and_gives_next_tests(zoned_server, zoned):
    def send(*thresholds, **more):
        query = {"model": "zoned", "threshold": thresholds} | more
        return zoned_server.client.post("/predict/table", params=query, content=as_csv(NEW))

    rows = parse_csv(send("stable=0.95", "converter=0.2", suggest=True).text)
    for row, made in zip(rows, zoned.predict(NEW, threshold=BY_CLASS, suggest=True), strict=True):
        assert row["predicted_class"] == made.predicted_class
        assert row["next_tests"] == " | ".join(
            f"tau={t.chance_of_answer:g}" for t in made.next_tests
        )
    exported = parse_csv(zoned_server.client.get("/predictions.csv").text)[-1]
    levels = [exported[f"{side}threshold"] for side in ("", "negative_", "positive_")]
    assert levels == ["", "0.95", "0.2"]
    assert [send(text).status_code for text in ("0.8", "1.5", "nan", "x=0.5", "high")] == [
        200,
        *[422] * 4,
    ]


def test_next_tests_are_bounded_and_a_rule_without_them_says_so(zoned_server):
    assert post(zoned_server, patients=PATIENTS * 3, suggest=True).status_code == 413
    reply = post(zoned_server, model="voting", suggest=True).json()
    assert {p["next_tests"] for p in reply["predictions"]} == {None}
    assert "suggests no next tests" in reply["warnings"][0]


def test_the_client_takes_thresholds_by_class_and_reads_the_zones(zoned_server, zoned):
    with reticent.Client(f"http://127.0.0.1:{zoned_server.port}") as client:
        reply = client.predict(
            map(features_of, NEW), model="zoned", threshold=BY_CLASS, suggest=True
        )
        model = client.model("zoned")
    assert (reply.threshold, reply.thresholds) == (None, BY_CLASS)
    made = zoned.predict(NEW, threshold=BY_CLASS, suggest=True)
    assert [p.next_tests for p in reply.predictions] == [p.next_tests for p in made]
    assert (model.threshold, model.thresholds, model.zones) == (None, zoned.thresholds, zoned.zones)


def test_a_rule_in_answer_is_higher_risk_and_never_likely(zoned_server, zoned):
    def told(*resources, query=""):
        return notes(
            zoned_server.client.post(f"/fhir/zoned{query}", json=bundle(*resources)).json()
        )

    (made,) = zoned.predict([RULED_IN])
    assert made.predicted_class == "converter"
    assert made.risk.probability < 0.5
    high, low = told(*person(75, 23, 3.8)), told(*person(58, 30, 1.8))
    assert high.startswith("Higher risk. Risk of dementia within 4 years")
    assert low.startswith("Lower risk.")
    assert "Likely" not in high + low
    assert "favours the other class" not in high
    assert told(*person(58, 30, 1.8), query="?threshold=0.9").startswith("Likely to stay stable.")
    assert "chance of an answer once it is known" in told(patient(72), mmse(25))


def test_the_page_says_higher_risk_and_names_the_next_test(page, zoned_server, zoned):
    errors = []
    page.on("pageerror", errors.append)
    page.goto(f"http://127.0.0.1:{zoned_server.port}/?model=zoned")
    answer = page.get_by_role("region", name="Answer")

    def predict(**values):
        for name, text in values.items():
            page.get_by_role("textbox", name=name).fill(str(text))
        page.get_by_role("button", name="Predict", exact=True).click()

    page.get_by_label("sex").select_option("female")
    predict(age=75, MMSE=23, tau=3.8)
    expect(answer.get_by_role("heading").first).to_contain_text("% risk of dementia within 4 years")
    expect(answer).to_contain_text("Higher risk of dementia")
    events = zoned.zones.rule_in.events
    expect(answer).to_contain_text(f"right {events.count} times in {events.total}")
    expect(answer).not_to_contain_text("Likely")
    predict(age=72, MMSE=25, tau="")
    expect(answer).to_contain_text("% chance of an answer")
    predict(**{"Threshold for no dementia": 0.5})
    expect(page.locator(".error", has_text="must sum to at least 1")).to_be_visible()
    page.get_by_role("link", name="The model").click()
    expect(page.get_by_role("region", name="Validation")).to_contain_text("Rule-in (dementia)")
    page.get_by_role("link", name="Safety").click()
    expect(page.get_by_role("heading", name="No accuracy alarm")).to_be_visible()
    assert errors == []
