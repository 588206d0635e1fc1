"""The audit trail through two live servers that share one store, of each kind."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import pytest

from tests.postgres import DATABASES
from tests.support import features_of, make_records, parse_csv, serving, without_id

SURE = {"age": 80, "mmse": 18, "tau": None, "sex": "FEMALE"}


@pytest.fixture(scope="module", params=DATABASES)
def clients(request, models, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    records = folder / "shared.db"
    if request.param == "postgres":
        records = request.getfixturevalue("postgres").new_database()
    arguments = ("serve", "--models", models, "--records", records)
    with ExitStack() as stack, ThreadPoolExecutor() as pool:
        # Together, as replicas start, so that both find the database empty.
        servers = pool.map(stack.enter_context, [serving(folder, *arguments) for _ in range(2)])
        yield [server.client for server in servers]


@pytest.fixture
def patient():
    return uuid.uuid4().hex


def predict(client, *patients, **options):
    reply = client.post("/predict", json={"model": "clinic", "patients": patients, **options})
    assert reply.status_code == 200, reply.text
    return reply.json()["predictions"]


def one_prediction(client, patient):
    return predict(client, {"id": patient, "features": SURE})[0]["prediction_id"]


def report(client, prediction_id, outcome, **more):
    body = {"outcomes": [{"prediction_id": prediction_id, "outcome": outcome, **more}]}
    return client.post("/outcomes", json=body).json()["outcomes"][0]["status"]


def test_a_prediction_is_whole_in_the_store_when_the_reply_arrives(clients, patient):
    one, other = clients
    sent = {"id": patient, "features": SURE, "as_of": "2020-03-01T01:30:00+02:00"}
    (answer,) = predict(one, sent, threshold=0.8, details=True)
    stored = other.get(f"/predictions/{answer['prediction_id'].upper()}").json()
    age = datetime.now(UTC) - datetime.fromisoformat(stored.pop("time"))
    assert timedelta() < age < timedelta(minutes=10)
    assert uuid.UUID(answer["prediction_id"]).version == 7
    assert stored == {
        "prediction_id": answer["prediction_id"],
        "as_of": "2020-02-29T23:30:00Z",
        "caller": "anonymous",
        "model": "clinic",
        "version": one.get("/models/clinic").json()["version"],
        "threshold": 0.8,
        "thresholds": {"stable": 0.8, "converter": 0.8},
        "positive_class": "converter",
        "patient": patient,
        "features": SURE | {"sex": "female"},
        "result": without_id(answer),
        "outcome": None,
        "outcome_history": [],
        "context": None,
        "feedback": [],
        "horizon": None,
        "outcome_date": None,
        "outcome_source": None,
        "outcome_resource": None,
        "outcome_waiting": False,
        "withdrawn": False,
        "withdrawals": [],
        "example": False,
        "wording": None,
        "history": None,
    }


def test_concurrent_requests_are_all_kept_and_paged_once_each(clients, patient):
    with ThreadPoolExecutor(16) as pool:
        ids = list(pool.map(lambda n: one_prediction(clients[n % 2], patient), range(101)))
    seen, query = [], {"patient": patient, "limit": 25}
    for size in (25, 25, 25, 25, 1):
        page = clients[0].get("/predictions", params=query).json()
        assert len(page["predictions"]) == size
        seen += [record["prediction_id"] for record in page["predictions"]]
        query["after"] = page["next"]
    assert seen == sorted(ids)
    assert page["next"] is None


def test_records_can_be_selected_by_time_and_model(clients, patient):
    one_prediction(clients[0], patient)
    today = datetime.now(UTC).date()
    soon, lately = (str(today + timedelta(days)) for days in (2, -1))
    for query, count in (
        ({"since": lately, "before": soon, "model": "clinic"}, 1),
        ({"since": soon}, 0),
        ({"before": lately}, 0),
        ({"model": "paper"}, 0),
        ({"version": "1"}, 1),
        ({"version": "0009-00000000"}, 0),
    ):
        page = clients[1].get("/predictions", params={"patient": patient} | query).json()
        assert len(page["predictions"]) == count


def test_a_position_is_not_stored_as_a_patients_id(clients):
    (answer,) = predict(clients[0], {"features": SURE})
    assert answer["id"] == "1"
    assert clients[0].get(f"/predictions/{answer['prediction_id']}").json()["patient"] is None


def test_repeats_are_harmless_and_corrections_are_kept(clients, patient):
    one, other = clients
    prediction = one_prediction(one, patient)
    assert report(one, prediction, "Stable ") == "recorded"
    assert report(other, prediction, "stable") == "unchanged"
    assert report(one, prediction, "converter") == "corrected"
    assert report(other, prediction, "stable") == "superseded"
    assert one.get(f"/predictions/{prediction}").json()["outcome"] == "converter"
    assert report(other, prediction, "stable", correction=True) == "corrected"
    assert report(one, prediction, None) == "corrected"
    stored = one.get(f"/predictions/{prediction}").json()
    history = [entry["outcome"] for entry in stored["outcome_history"]]
    assert (stored["outcome"], history) == (None, ["stable", "converter", "stable", None])


def test_the_same_report_at_once_is_recorded_once(clients, patient):
    prediction = one_prediction(clients[0], patient)
    with ThreadPoolExecutor(12) as pool:
        statuses = pool.map(lambda n: report(clients[n % 2], prediction, "stable"), range(24))
    assert sorted(statuses) == ["recorded"] + ["unchanged"] * 23


@pytest.mark.parametrize(
    ("bad", "status", "message"),
    [
        ({"outcome": "SECRET"}, 422, "outcome: expected one of 'stable', 'converter'."),
        (
            {"outcome": "converter"},
            422,
            "outcome: this prediction is listed earlier with another outcome.",
        ),
        ({"prediction_id": "SECRET\0"}, 404, "prediction_id: no prediction has this id."),
        (
            {"prediction_id": str(uuid.UUID(int=1))},
            404,
            "prediction_id: no prediction has this id.",
        ),
    ],
)
def test_one_bad_report_stores_none(clients, patient, bad, status, message):
    good = {"prediction_id": one_prediction(clients[0], patient), "outcome": "stable"}
    reply = clients[0].post("/outcomes", json={"outcomes": [good, good | bad]})
    assert (reply.status_code, reply.json()["error"]["message"]) == (
        status,
        f"outcomes[1].{message}",
    )
    assert clients[0].get(f"/predictions/{good['prediction_id']}").json()["outcome"] is None


def test_a_full_batch_and_its_outcomes(clients, patient):
    people = make_records(4_100, seed=5)
    answers = predict(clients[0], *({"id": patient, "features": features_of(p)} for p in people))
    outcomes = [
        {"prediction_id": answer["prediction_id"], "outcome": person["outcome"]}
        for answer, person in zip(answers, people, strict=True)
    ]
    assert clients[1].post("/outcomes", json={"outcomes": outcomes}).status_code == 200
    rows = parse_csv(clients[0].get("/predictions.csv", params={"patient": patient}).text)
    assert [(float(row["input.age"]), row["outcome"]) for row in rows] == [
        (person["age"], person["outcome"]) for person in people
    ]
    assert clients[1].delete("/predictions", params={"patient": patient}).json()["erased"] == 4_100


@pytest.mark.parametrize("text", ["=1+1", " @SUM(A1)", "+cmd|' /C calc'!A0", "-2+3", "\t=1"])
def test_an_export_holds_no_formula(clients, patient, text):
    one_prediction(clients[0], text + patient)
    (row,) = parse_csv(clients[0].get("/predictions.csv", params={"patient": text + patient}).text)
    assert row["patient"] == "'" + text + patient
    assert (row["predicted_class"], row["input.mmse"], row["input.tau"]) == ("converter", "18", "")


def test_erasure_takes_one_patient_and_an_id_is_only_text(clients, patient):
    odd = f"{patient}' OR '1'='1 %s ? \"µ\n"
    gone, kept = one_prediction(clients[0], odd), one_prediction(clients[0], patient)
    report(clients[0], gone, "stable")
    assert clients[1].delete("/predictions", params={"patient": "%"}).json()["erased"] == 0
    assert clients[1].delete("/predictions").status_code == 422
    assert clients[1].delete("/predictions", params={"patient": odd}).json()["erased"] == 1
    assert clients[0].get(f"/predictions/{gone}").status_code == 404
    assert clients[0].get(f"/predictions/{kept}").status_code == 200


@pytest.mark.parametrize(
    "patient_fields",
    [
        {"id": "SECRET\0"},
        {"as_of": "SECRET"},
        {"as_of": "2999-01-01"},
        {"as_of": 5},
        {"as_of": "0001-01-01T00:00+05:00"},
    ],
)
def test_what_cannot_be_stored_is_refused(clients, patient_fields):
    body = {"model": "clinic", "patients": [{"features": SURE} | patient_fields]}
    reply = clients[0].post("/predict", json=body)
    assert reply.status_code == 422
    assert reply.json()["error"]["problems"][0]["field"] == next(iter(patient_fields))
    assert "SECRET" not in reply.text


@pytest.mark.parametrize(
    "query",
    [
        "limit=SECRET",
        "limit=1001",
        "since=SECRET",
        "patient=SECRET%00",
        "patient_id=SECRET",
        "after=SECRET",
    ],
)
def test_a_bad_query_is_named_and_not_repeated(clients, query):
    reply = clients[0].get(f"/predictions?{query}")
    assert reply.status_code == 422
    assert reply.json()["error"]["problems"][0]["field"] == query.partition("=")[0]
    assert "SECRET" not in reply.text


def test_monitoring_is_the_same_from_either_server(clients):
    patients = [
        {"id": f"m{n % 30}", "features": features_of(p)} for n, p in enumerate(make_records(90))
    ]
    answers = predict(clients[0], *patients, model="paper")
    for answer in answers[:40]:
        report(clients[1], answer["prediction_id"], "stable")
    one, other = (client.get("/models/paper/monitoring").json() for client in clients)
    assert one == other
    assert (one["predictions"], one["patients"], one["outcomes"]["counted"]) == (90, 30, 30)
