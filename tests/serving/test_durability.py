"""Nothing acknowledged is lost, and nothing is answered unrecorded."""

import asyncio
import random
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import httpx
import pytest

from reticent.records.audit.entries import Batch
from reticent.records.audit.lookup import Selection, pages
from reticent.records.db.store import Store
from reticent.serving.predict import batching
from tests.postgres import PASSWORD
from tests.support import eventually, serving

REQUEST = {
    "model": "clinic",
    "patients": [{"id": "SECRET", "features": {"age": 80, "mmse": 18, "sex": "male"}}],
}


def load(client, predicted, reported):
    """Predict and report until the server is gone."""
    with suppress(httpx.TransportError):
        while True:
            prediction = client.post("/predict", json=REQUEST).json()["predictions"][0][
                "prediction_id"
            ]
            predicted.add(prediction)
            outcome = {"prediction_id": prediction, "outcome": "stable"}
            client.post("/outcomes", json={"outcomes": [outcome]}).raise_for_status()
            reported.add(prediction)


@pytest.mark.slow
def test_twenty_kills_under_load_lose_nothing(tmp_path, clinic):
    clinic.save(tmp_path / "models/clinic")
    predicted, reported, chance = set(), set(), random.Random(0)
    for _ in range(20):
        with serving(tmp_path, "serve") as server, ThreadPoolExecutor(6) as pool:
            enough = len(reported) + 20
            callers = [pool.submit(load, server.client, predicted, reported) for _ in range(6)]
            try:
                eventually(lambda enough=enough: len(reported) >= enough)
                time.sleep(chance.random() / 10)
            finally:
                server.process.kill()
            for caller in callers:
                caller.result()
    with Store(tmp_path / "records/records.db") as store:
        stored = {
            r.prediction_id: r.outcome for p in pages(store, Selection()) for r in p.predictions
        }
    assert predicted <= stored.keys()
    assert {stored[prediction] for prediction in reported} == {"stable"}


def assert_unavailable(server):
    reply = server.client.post("/predict", json=REQUEST)
    assert (reply.status_code, reply.json()["error"]["code"]) == (503, "records_unavailable")
    assert reply.headers["retry-after"]
    assert "Cannot use the records" in server.log.read_text()
    assert "SECRET" not in server.log.read_text()


def test_two_servers_recover_when_postgres_restarts(tmp_path, models, postgres):
    arguments = ("serve", "--models", models, "--records", postgres.new_database())
    with serving(tmp_path, *arguments) as one, serving(tmp_path, *arguments) as other:
        for server in (one, other):
            assert server.client.post("/predict", json=REQUEST).status_code == 200
        postgres.stop("immediate")
        try:
            assert_unavailable(one)  # the other sleeps through it, and wakes to dead connections
            assert one.client.get("/health/ready").status_code == 503
            assert one.client.get("/predictions.csv").status_code == 503
            assert "reticent_records_up 0.0" in one.client.get("/metrics").text
        finally:
            postgres.start()
        for server in (one, other):
            assert server.client.post("/predict", json=REQUEST).status_code == 200
        assert len(other.client.get("/predictions").json()["predictions"]) == 4
    assert PASSWORD not in one.log.read_text()


def test_a_locked_or_deleted_file_is_a_503(tmp_path, models):
    file = tmp_path / "records/records.db"
    with serving(tmp_path, "serve", "--models", models) as server:
        with closing(sqlite3.connect(file)) as other:
            other.execute("BEGIN IMMEDIATE")
            assert_unavailable(server)
        assert server.client.post("/predict", json=REQUEST).status_code == 200
        assert len(server.client.get("/predictions").json()["predictions"]) == 1
        file.unlink()
        assert_unavailable(server)


def test_requests_that_arrive_together_share_a_commit(monkeypatch):
    commits = []
    monkeypatch.setattr(
        batching, "add_batches", lambda store, group: commits.append(group) or group
    )

    async def write_all():
        with closing(batching.AuditWriter(None)) as book:
            await asyncio.gather(*(book.write(Batch([n])) for n in range(50)))

    asyncio.run(write_all())
    assert commits == [[Batch([n]) for n in range(50)]]


def test_a_store_that_hangs_fails_its_requests(monkeypatch, tmp_path):
    monkeypatch.setattr(batching, "add_batches", lambda store, group: time.sleep(0.5))
    monkeypatch.setattr(batching, "_PATIENCE_SECONDS", 0.01)
    with (
        Store(tmp_path / "r.db") as store,
        closing(batching.AuditWriter(store)) as book,
        pytest.raises(batching.StoreError, match="do not answer"),
    ):
        asyncio.run(book.write(Batch([1])))


def test_those_behind_a_commit_that_hangs_fail_with_it(monkeypatch, tmp_path):
    monkeypatch.setattr(batching, "add_batches", lambda store, group: time.sleep(0.5))
    monkeypatch.setattr(batching, "_PATIENCE_SECONDS", 0.1)

    async def write_two(book):
        first = asyncio.create_task(book.write(Batch([1])))
        while book.under_way is None:
            await asyncio.sleep(0)
        second = asyncio.create_task(book.write(Batch([2])))
        await asyncio.wait([first])
        return [type(task.exception()) for task in (first, second)]

    with Store(tmp_path / "r.db") as store, closing(batching.AuditWriter(store)) as book:
        assert asyncio.run(write_two(book)) == [batching.StoreError] * 2


def test_a_server_removes_what_is_past_retention(tmp_path, models):
    short = {"RETICENT_RETENTION": "1s"}
    with serving(tmp_path, "serve", "--models", models, environment=short) as server:
        (answer,) = server.client.post("/predict", json=REQUEST).json()["predictions"]
        eventually(
            lambda: server.client.get(f"/predictions/{answer['prediction_id']}").status_code == 404
        )
