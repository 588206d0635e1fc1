"""With record=new, an assessment that is sent again keeps its record."""

import io
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from unittest import mock

import openpyxl
import pytest

from reticent.records import Permission
from reticent.records.access.credentials import create_key
from reticent.records.audit.withdrawals import withdraw
from reticent.records.db.store import Store
from reticent.schemas.times import now
from reticent.serving.uploads.workbook import MEDIA_TYPE
from tests.postgres import DATABASES
from tests.support import OPERATOR, bearer, eventually, in_process, parse_csv

HEADER = "id,as_of,age,mmse,tau,sex"
A, B = "a,2021-03-04,70,25,3,", "b,2021-03-05,80,18,4,"


@pytest.fixture(params=DATABASES)
def location(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("postgres").new_database()
    return str(tmp_path / "records.db")


@pytest.fixture
def store(location):
    with Store(location) as opened:
        yield opened


@pytest.fixture
def client(location, store, models, tmp_path):
    key = create_key(store, "ward", list(Permission), OPERATOR)
    with in_process(tmp_path, models=models, records=location) as client:
        client.headers.update(bearer(key))
        yield client


def post(client, body, headers=(), **options):
    params = {"model": "clinic", "record": "new"} | options
    headers = {"Accept": "application/json", **dict(headers)}
    return client.post("/predict/table", content=body, params=params, headers=headers)


def upload(client, *rows, **options):
    """Return the predictions' ids, and how many of them are earlier ones."""
    reply = post(client, "\n".join([HEADER, *rows]), **options).raise_for_status().json()
    return [row["prediction_id"] for row in reply["rows"]], len(reply["reused"])


def later(hours):
    return mock.patch(
        "reticent.serving.predict.repeats.now", return_value=now() + timedelta(hours=hours)
    )


def test_only_new_assessments_are_recorded(client, store):
    with ThreadPoolExecutor(4) as tabs:
        replies = list(tabs.map(lambda _: upload(client, A, B), range(4)))
    (a, b), _ = replies[0]
    assert sorted(replies) == [([a, b], 0), *[([a, b], 2)] * 3]
    assert len(client.get("/predictions").json()["predictions"]) == 2

    for other in (A.replace("25", "24"), A.replace("2021", "2022"), A.replace("a", "c")):
        (kept, _), reused = upload(client, B, other)
        assert (kept, reused) == (b, 1)
    assert upload(client, A, threshold=0.7)[1] == 0
    with later(1000):
        assert upload(client, A) == ([a], 1)

    (again,), reused = upload(client, A, record="all")
    assert (reused, upload(client, A, record="none")) == (0, ([again], 1))
    withdraw(store, b, "Wrong patient", OPERATOR)
    assert post(client, f"{HEADER}\n{B}", record="none").json()["error"]["code"] == "not_recorded"
    assert upload(client, A, B)[1] == 1
    client.delete("/predictions?patient=b").raise_for_status()
    assert [upload(client, A, B)[1] for _ in range(2)] == [1, 2]


def test_without_an_id_or_a_date_less_counts_as_a_repeat(client, store):
    nurse = bearer(create_key(store, "nurse", [Permission.PREDICT], OPERATOR))
    undated, unnamed = "a,,70,25,3,", ",,70,25,3,"
    assert [upload(client, undated)[1] for _ in range(2)] == [0, 1]
    with later(13):
        assert upload(client, undated)[1] == 0
    twins, _ = upload(client, unnamed, unnamed)
    assert upload(client, unnamed, unnamed) == (twins, 2)
    assert upload(client, unnamed, ",,71,25,3,")[1] == 0
    others = ",,72,25,3,", ",,73,25,3,"
    (wrong, right), _ = upload(client, *others)
    withdraw(store, wrong, "Wrong patient", OPERATOR)
    (anew, kept), reused = upload(client, *others)
    assert (anew != wrong, kept, reused) == (True, right, 1)

    upload(client, A)
    eventually(lambda: client.get("/me", headers=nurse).is_success)
    assert [upload(client, A, headers=nurse)[1] for _ in range(2)] == [0, 1]
    with later(25):  # when they could no longer open it
        assert upload(client, A, headers=nurse)[1] == 0


def test_a_workbook_s_dates_are_recorded_and_any_other_form_repeats_them(client):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Patient ID", "Visit date", "age", "mmse", "tau", "sex"])
    book.active.append(["a", datetime.fromisoformat("2021-03-04"), 70, 25, 3, None])
    book.save(file)
    assert "seems to be a workbook" in post(client, file.getvalue()).json()["error"]["message"]
    reply = post(client, file.getvalue(), filename=".xlsx").json()
    (row,) = parse_csv(reply["csv"])
    made = row["prediction_id"]
    record = client.get(f"/predictions/{made}").json()
    assert (row["as_of"], record["patient"]) == ("2021-03-04", "a")
    assert record["as_of"].startswith("2021-03-04T00:00:00")

    saved = post(client, f"{HEADER}\n{A}", {"Accept": MEDIA_TYPE}, record="none").content
    cells = dict(zip(*openpyxl.load_workbook(io.BytesIO(saved)).active.values, strict=True))
    assert (cells["prediction_id"], str(cells["as_of"])[:10]) == (made, "2021-03-04")
    patient = {"id": "a", "as_of": "2021-03-04", "features": {"age": 70, "mmse": 25, "tau": 3}}
    asked = {"model": "clinic", "record": "new", "patients": [patient]}
    assert client.post("/predict", json=asked).json()["reused"] == [made]
