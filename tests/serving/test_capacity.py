"""What one patient's prediction or chart keeps, whatever else a worker is asked to do."""

import asyncio
import threading
import time
from contextlib import contextmanager
from functools import partial

import pytest
from anyio.to_thread import run_sync
from fastapi import Request

from reticent.api import body
from reticent.records.audit.entries import Batch
from reticent.serving.errors import ApiError
from reticent.serving.predict import capacity
from reticent.serving.predict.batching import _next_group
from reticent.serving.predict.capacity import Capacity, Share
from tests.ehr.charts import STUDY
from tests.support import ask, eventually, in_process, make_records

ONE = {"features": {"age": 80, "mmse": 18}}


@pytest.fixture(scope="module")
def client(tmp_path_factory, train_once):
    folder = tmp_path_factory.mktemp("capacity")
    train_once("ehr-memory", make_records(300), **STUDY).save(folder / "models/clinic")
    with in_process(folder) as running:
        yield running


def bedside_statuses(client):
    call, bundle = (client.get(f"/{at}/clinic/example").json() for at in ("cds-services", "fhir"))
    replies = (
        ask(client),
        client.post("/predict", json={"patients": [ONE], "record": "new", "words": True}),
        client.post("/cds-services/clinic", json=call),
        client.post("/fhir/clinic", json=bundle),
        client.get("/health/ready"),
    )
    return [reply.status_code for reply in replies]


@contextmanager
def threads_stuck(client, starters, count):
    release, stuck = threading.Event(), []

    def wait():
        stuck.append(True)
        release.wait(60)

    for start in starters:
        client.portal.start_task_soon(start, wait)
    try:
        eventually(lambda: len(stuck) >= count)
        yield
    finally:
        release.set()


def test_a_full_general_lane_refuses_all_but_the_bedside(client, monkeypatch):
    general = client.app.state.service.capacity.general
    monkeypatch.setattr(general, "requests", general.most_requests)
    monkeypatch.setattr(general, "bytes", general.most_bytes)
    assert bedside_statuses(client) == [200] * 5
    others = (
        client.post("/predict", json={"patients": [ONE, ONE]}),
        client.post("/predict", json={"patients": [ONE], "explain": True}),
        client.post("/predict/table", content="age\n70\n"),
        client.post("/outcomes/table", content="prediction_id,outcome\n"),
        client.get("/predictions.csv"),
    )
    assert {reply.json()["error"]["code"] for reply in others} == {"overloaded"}


def test_the_bedside_needs_none_of_the_shared_threads(client, monkeypatch):
    work = client.app.state.service.capacity.work
    monkeypatch.setattr("reticent.api.auth.authenticator.KEYS_CACHED_SECONDS", 0)
    waiting = [work] * 4 + [run_sync] * 50 + [asyncio.to_thread] * 50
    statuses = []
    with threads_stuck(client, waiting, capacity._THREADS + 5):
        caller = threading.Thread(target=lambda: statuses.extend(bedside_statuses(client)))
        caller.start()
        caller.join(30)
        assert statuses == [200] * 5
    eventually(lambda: client.get("/models/clinic").is_success)


def test_a_worker_that_cannot_serve_the_bedside_is_not_ready(client, monkeypatch):
    bedside = client.app.state.service.capacity.bedside
    with monkeypatch.context() as patch:
        patch.setattr(bedside, "requests", bedside.most_requests)
        assert ask(client).status_code == client.get("/health/ready").status_code == 503
    starters = [partial(run_sync, limiter=bedside.threads)] * capacity._THREADS
    with monkeypatch.context() as patch, threads_stuck(client, starters, len(starters)):
        patch.setattr(capacity, "_PROBE_SECONDS", 0.05)
        assert client.get("/health/ready").json()["error"]["code"] == "overloaded"
    assert client.get("/health/ready").is_success
    assert (bedside.requests, bedside.bytes) == (0, 0)


async def read(room, *chunks, ends):
    queue = asyncio.Queue()
    for chunk in chunks:
        queue.put_nowait({"type": "http.request", "body": chunk, "more_body": True})
    if ends:
        queue.put_nowait({"type": "http.request", "body": b""})
    with Share(room, bedside_bytes=100) as share:
        request = Request({"type": "http", "headers": [], "state": {"share": share}}, queue.get)
        await body.read_raw_body(request, 1000)
        return share.lane


def test_slow_bodies_hold_no_place_and_the_slowest_gives_way():
    async def bodies():
        room = Capacity(1, 200)
        slow = [asyncio.create_task(read(room, b" " * 90, ends=False)) for _ in range(2)]
        await asyncio.sleep(0.01)
        assert await read(room, b" " * 30, ends=True) is room.bedside
        with pytest.raises(ApiError, match="The body arrived too slowly"):
            await asyncio.wait_for(slow[0], 30)
        assert not slow[1].done()
        assert await read(room, b" " * 60, b" " * 60, ends=True) is room.general

    asyncio.run(bodies())


def test_a_body_that_stalls_is_given_up_on(monkeypatch):
    monkeypatch.setattr(body, "_READ_SECONDS", 0.01)

    async def stall():
        await asyncio.wait_for(read(Capacity(1, 200), b"{", ends=False), 30)

    with pytest.raises(ApiError) as refusal:
        asyncio.run(stall())
    assert refusal.value.status == 408


def test_a_single_patient_is_committed_before_a_queue_of_batches():
    waiting = [(Batch([None] * size, None), size) for size in (900, 800, 700, 1, 600, 1)]
    now, later = ([size for _, size in part] for part in _next_group(waiting))
    assert (now, later) == ([900, 800, 1, 1], [700, 600])


def test_exports_take_turns_on_one_thread():
    at_once, lock = [], threading.Lock()

    def pieces():
        for piece in "ab":
            at_once.append(lock.locked())
            with lock:
                time.sleep(0.01)
            yield piece

    async def exports():
        async def export():
            return [piece async for piece in room.export_each(pieces())]

        room = Capacity(1, 200)
        return await asyncio.gather(export(), export(), export())

    assert (asyncio.run(exports()), any(at_once)) == ([["a", "b"]] * 3, False)
