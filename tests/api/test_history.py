"""A patient's earlier visits, by every route that takes them. The patients are simulated."""

import asyncio
import random
from dataclasses import asdict, replace

import pandas as pd
import pytest

import reticent
from reticent.persistence.storage import load_model
from reticent.records.audit.entries import Subject
from reticent.records.db.store import Store
from reticent.schemas.history import MOST_VISITS
from reticent.schemas.times import read_time
from reticent.serving.predict.batching import AuditWriter, MicroBatcher
from reticent.serving.predict.job import PredictionJob
from tests.simulations.visits import STUDY, visit_records
from tests.support import (
    as_csv,
    codes,
    make_records,
    parse_csv,
    run,
    serving,
    train,
    without_id,
    write_csv,
)

ROWS = visit_records(8, seed=5)
random.Random(0).shuffle(ROWS)
MOST_IN_ALL = 500
NO_RISK = -1
NOW = {"age": 76, "mmse": 24, "fluency": 20, "sex": "f"}


def as_visit(row):
    return {"as_of": row["date"], "features": {name: row[name] for name in STUDY["features"]}}


def as_patient(row):
    earlier = [as_visit(r) for r in ROWS if r["id"] == row["id"] and r["date"] < row["date"]]
    return {"id": row["id"], **as_visit(row), "history": earlier}


PATIENTS = list(map(as_patient, ROWS))
LONGEST = max(PATIENTS, key=lambda patient: len(patient["history"]))


@pytest.fixture(scope="module")
def folder(tmp_path_factory, followed):
    folder = tmp_path_factory.mktemp("history")
    followed.save(folder / "models/followed")
    train(make_records(40)).save(folder / "models/voting")
    train(make_records(40), rule="ridge:cp_fp", framework="transductive").save(
        folder / "models/refits"
    )
    write_csv(folder / "visits.csv", ROWS)
    return folder


@pytest.fixture(scope="module")
def http(folder):
    limit = {"RETICENT_MAX_HISTORY": str(MOST_IN_ALL * len(NOW))}
    with serving(folder, "serve", environment=limit) as server:
        yield server.client


def post(http, patients, model="followed", headers=None, **asked):
    body = {"model": model, "patients": patients, **asked}
    return http.post("/predict", json=body, headers=headers)


def answers(http, patients, **asked):
    reply = post(http, patients, **asked).raise_for_status()
    return list(map(without_id, reply.json()["predictions"]))


def risk_of(answer):
    return answer["risk"]["probability"] if answer["risk"] else NO_RISK


def upload(http, rows, **query):
    query = {"model": "followed", "history": True} | query
    headers = {"Accept": "application/json"}
    return http.post("/predict/table", params=query, content=as_csv(rows), headers=headers)


def test_the_same_history_gives_the_same_answer_by_every_route(http, folder, followed):
    expected, table = answers(http, PATIENTS), folder / "visits.csv"
    assert max(answer["visits_used"] for answer in expected) > 2
    assert [answers(http, [patient])[0] for patient in PATIENTS] == expected
    for made in (
        followed.predict(PATIENTS),
        followed.predict(table, history=True),
        followed.predict(pd.read_csv(table, parse_dates=["date"]), history=True),
    ):
        assert list(map(asdict, made)) == expected
    with reticent.Client(str(http.base_url)) as client:
        sent = client.predict(PATIENTS, model="followed").predictions
        uploaded = client.predict_table(table, model="followed", history=True)
    assert [without_id(asdict(each)) for each in sent] == expected

    written = parse_csv(run("predict", folder / "models/followed", table, "--history").stdout)
    assert list(map(without_id, parse_csv(uploaded.csv))) == written
    figures = [(a["id"], risk_of(a), a["visits_used"]) for a in expected]
    assert [
        (r["id"], float(r["risk"] or NO_RISK), int(r["visits_used"])) for r in written
    ] == figures
    frame = followed.decide(ROWS, history=True).fillna({"risk": NO_RISK})
    assert list(zip(frame["id"], frame["risk"], frame["visits_used"], strict=True)) == figures
    assert list(frame) == list(written[0])
    assert list(frame)[-4:] == ["horizon", "competing_risk", "visits_used", "as_of"]


def test_a_later_visit_changes_no_earlier_prediction(followed):
    days = sorted(visit["as_of"] for visit in LONGEST["history"])
    rows = sorted((row for row in ROWS if row["id"] == LONGEST["id"]), key=lambda r: r["date"])
    changed = [row | {"mmse": row["mmse"] - 4} if row["date"] == days[-1] else row for row in rows]
    before, after = (followed.predict(table, history=True) for table in (rows, changed))
    assert after[:-2] == before[:-2] != []
    assert after[-2].risk != before[-2].risk
    assert after[-1].risk != before[-1].risk


def test_an_empty_history_is_a_first_visit_and_none_is_unknown(http):
    given = [{}, {"history": None}, {"history": []}]
    absent, null, first = answers(http, [{"id": "a", "features": NOW} | more for more in given])
    assert absent == null == answers(http, [{"id": "a", "features": NOW}])[0]
    assert (absent["warning_codes"], first["warning_codes"]) == (["history_unknown"], [])
    assert absent["visits_used"] == first["visits_used"] == 1


def test_requests_that_are_batched_keep_their_own_histories(folder, tmp_path):
    saved = load_model(folder / "models/followed")
    inputs, jobs = saved.model.inputs, []
    for number, patient in enumerate(PATIENTS[:9]):
        values = inputs.read([patient["features"]])
        job = PredictionJob(saved, values, [Subject("a")], saved.model.thresholds(None))
        visits = [(read_time(v["as_of"]), v["features"]) for v in patient["history"]]
        histories = inputs.read_histories(values, [read_time(patient["as_of"])], [visits])
        jobs.append(replace(job, histories=histories) if number % 3 else job)

    async def together(store):
        batcher = MicroBatcher(AuditWriter(store))
        return await asyncio.gather(*map(batcher.predict, jobs))

    with Store(tmp_path / "records.db") as store:
        assert asyncio.run(together(store)) == [job.predict() for job in jobs]


def test_a_retry_and_a_review_give_the_answer_again(http):
    key, asked = {"Idempotency-Key": "history"}, {"explain": True}
    first, again = (post(http, [LONGEST], headers=key, **asked).json() for _ in range(2))
    assert again == first
    assert post(http, [LONGEST | {"history": []}], headers=key, **asked).status_code == 409
    (made,) = first["predictions"]
    review = http.get(f"/predictions/{made['prediction_id']}/review").json()
    (reviewed,) = review["reply"]["predictions"]
    same = ("risk", "visits_used", "explanation", "warnings")
    assert [reviewed[name] for name in same] == [made[name] for name in same]


def test_an_uploaded_row_is_recorded_with_its_date_and_history(http):
    row = upload(http, ROWS).json()["rows"][PATIENTS.index(LONGEST)]
    record = http.get(f"/predictions/{row['prediction_id']}").json()
    visits = [{"as_of": v["as_of"][:10], "features": v["features"]} for v in record["history"]]
    assert record["as_of"][:10] == LONGEST["as_of"]
    assert visits == sorted(LONGEST["history"], key=lambda visit: visit["as_of"])


@pytest.mark.parametrize("model", ["voting", "refits"])
def test_a_model_without_history_says_that_it_ignored_one(http, model):
    patient = {"features": {"age": 70, "mmse": 24, "tau": 3, "sex": "male"}}
    history = [{"as_of": "2020-01-20", "features": {"mmse": 30}}]
    (plain,), (given,) = (
        answers(http, [patient | more], model=model) for more in ({}, {"history": history})
    )
    assert given["warning_codes"] == [*plain["warning_codes"], "history_ignored"]
    assert (given["risk"], given["visits_used"]) == (plain["risk"], None)
    assert http.get(f"/models/{model}").json()["history"] is None


def test_repeated_ids_without_history_stand_alone_and_are_offered_it(http, folder, followed):
    alone = answers(http, [patient | {"history": None} for patient in PATIENTS])
    done = run("predict", folder / "models/followed", folder / "visits.csv")
    assert done.stderr.count("--history") == 1
    risks = [float(row["risk"] or NO_RISK) for row in parse_csv(done.stdout)]
    assert risks == list(map(risk_of, alone))
    with pytest.warns(UserWarning, match="Some ids repeat"):
        assert list(map(asdict, followed.predict(ROWS))) == alone
    with reticent.Client(str(http.base_url)) as client:
        uploaded = client.predict_table(folder / "visits.csv", model="followed")
    assert "history_offered" in codes(uploaded.warnings)
    assert "history_offered" not in upload(http, ROWS[:1], history=False).text


GOOD = {"as_of": "2020-01-20", "features": {"mmse": 29}}


@pytest.mark.parametrize(
    ("as_of", "history", "location"),
    [
        ("2021-01-20", [GOOD, GOOD | {"as_of": "2021-07-17"}], "[1].as_of"),
        (None, [GOOD, GOOD | {"as_of": "2717-01-20"}], "[1].as_of"),
        (None, [GOOD, {"features": {}}], "[1].as_of"),
        (None, [GOOD, GOOD | {"as_of": None}], "[1].as_of"),
        (None, [GOOD, GOOD | {"as_of": "17/01/2020"}], "[1].as_of"),
        (None, [GOOD, GOOD | {"features": {"mmse": 1717}}], "[1].features.mmse"),
        (None, [GOOD, GOOD | {"features": {"tau": 17}}], "[1].features.tau"),
        (None, [GOOD] * (MOST_VISITS + 1), ""),
    ],
)
def test_a_bad_history_is_refused_by_its_place_and_not_its_value(http, as_of, history, location):
    patients = [{"features": NOW}, {"features": NOW, "as_of": as_of, "history": history}]
    reply = post(http, patients)
    (problem,) = reply.json()["error"]["problems"]
    assert (reply.status_code, problem["patient"]) == (422, 1)
    assert problem["location"] == f"patients[1].history{location}"
    assert "17" not in reply.text


def test_the_client_names_the_bad_visit(http):
    patient = NOW | {"history": [{"as_of": "2020-01-20"}, {"as_of": "2021-01-20", "mmse": 31}]}
    with reticent.Client(str(http.base_url)) as client, pytest.raises(reticent.ServiceError) as bad:
        client.predict([patient], model="followed")
    assert [(p.patient, p.visit, p.field) for p in bad.value.problems] == [(0, 1, "mmse")]


def test_the_visits_of_a_whole_request_are_limited(http):
    patient = {"features": NOW, "history": [GOOD] * (MOST_IN_ALL // 5)}
    assert post(http, [patient] * 5).status_code == 200
    yearly = [ROWS[0] | {"date": f"{year}-01-20"} for year in range(1980, 2020)]
    for refusal in (post(http, [patient] * 6), upload(http, yearly)):
        assert (refusal.status_code, refusal.json()["error"]["code"]) == (413, "too_many_visits")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"date": "2417-01-20"}, "The table, row 3, column 'date': this date is in the future"),
        ({"date": "17 Smith St"}, "The table, row 3, column 'date': expected a date written like"),
        ({"id": ""}, "The table, row 3, column 'id': the id is missing"),
    ],
)
def test_an_upload_with_a_bad_visit_is_refused(http, change, message):
    refusal = upload(http, [ROWS[0], ROWS[1] | change])
    assert refusal.status_code == 422
    assert refusal.json()["error"]["message"].startswith(message)
    assert "17" not in refusal.text


def test_the_model_describes_its_history_and_its_example_has_one(http):
    assert "mmse" in http.get("/models/followed").json()["history"]["features"]
    body = http.get("/openapi.json").json()["paths"]["/predict"]["post"]["requestBody"]
    example = body["content"]["application/json"]["examples"]["followed"]["value"]
    assert http.post("/predict", json=example).json()["predictions"][1]["visits_used"] == 3
