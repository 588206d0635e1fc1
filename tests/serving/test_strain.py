"""A live server under hostile sizes, overload, a signal and a full disk."""

import gzip
import json
import re
import resource
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from reticent.records.audit.lookup import find_record
from reticent.records.db.store import Store
from tests.hostile import begin
from tests.support import eventually, features_of, make_records, serving, without_id

JSON = {"Content-Type": "application/json"}
PATIENTS = [{"id": record["id"], "features": features_of(record)} for record in make_records(60, 2)]
BODY = json.dumps({"model": "clinic", "patients": PATIENTS[:1]}).encode()
MIB = 2**20


def peak_mib(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024


@pytest.mark.slow
def test_hostile_bodies_are_refused_in_little_memory(tmp_path, models):
    unknown = b",".join(b'"%d":0' % number for number in range(300_000))
    hostile = [
        (b"[" * 30 * MIB, {}, 413),
        (b'{"patients":[' + b"{}," * 10 * MIB + b"{}]}", {}, 413),
        (b'{"patients":[{"features":{"age":[' + b"0," * 15 * MIB + b"0]}}]}", {}, 413),
        (b'{"patients":[{"features":{"age":' + b"[" * 50_000 + b"]" * 50_000 + b"}}]}", {}, 422),
        (b'{"patients":[{"features":{"age":' + b"9" * 20 * MIB + b"}}]}", {}, 422),
        (b"{" + unknown + b"}", {}, 422),
        (gzip.compress(b" " * 100 * MIB, 1), {"Content-Encoding": "gzip"}, 415),
        ((b" " * MIB for _ in range(40)), {}, 413),
    ]
    with serving(tmp_path, "serve", "--models", models) as server:
        before = peak_mib(server)
        for content, headers, status in hostile:
            reply = server.client.post("/predict", content=content, headers=JSON | headers)
            assert (reply.status_code, len(reply.content) < 10_000) == (status, True)
        assert peak_mib(server) - before < 250
        assert server.client.post("/predict", content=BODY).status_code == 200
    assert "Traceback" not in server.log.read_text()


@pytest.mark.slow
def test_a_full_worker_says_503_and_recovers(tmp_path, models):
    limits = {"RETICENT_MAX_REQUESTS": "5", "RETICENT_MAX_BODY_BYTES": "100000"}
    with serving(tmp_path, "serve", "--models", models, environment=limits) as server:

        def status(padding=0):
            batch = json.dumps({"model": "clinic", "patients": PATIENTS[:2]})
            return server.client.post("/predict", content=batch + " " * padding).status_code

        with ExitStack() as stalled:
            for _ in range(3):
                stalled.enter_context(begin(server.port, "/predict/table", 100_000, b" " * 90_000))
            time.sleep(1)  # or the next request could take the room of one of those
            eventually(lambda: status(90_000) == 503)
            assert status() == 200  # a small batch passes the large ones
            for _ in range(2):
                stalled.enter_context(begin(server.port, "/predict/table", 100, b" "))
            time.sleep(1)
            eventually(lambda: status() == 503)
            reply = server.client.get("/models")
            assert (reply.json()["error"]["code"], reply.headers["retry-after"]) == (
                "overloaded",
                "1",
            )
            assert server.client.post("/predict", content=BODY).status_code == 200
            assert server.client.get("/health/ready").status_code == 200
        eventually(lambda: status(90_000) == 200)


@pytest.mark.slow
@pytest.mark.parametrize("workers", [1, 2])
def test_sigterm_finishes_a_request_in_flight(tmp_path, models, workers):
    with serving(tmp_path, "serve", "--models", models, "--workers", workers) as server:
        eventually(lambda: server.log.read_text().count("startup complete") == workers)
        head = f"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(BODY)}\r\n"
        with socket.create_connection(("127.0.0.1", server.port), timeout=60) as connection:
            connection.sendall(f"{head}Expect: 100-continue\r\n\r\n".encode())
            assert connection.recv(100).startswith(b"HTTP/1.1 100")
            server.process.terminate()
            eventually(lambda: "Waiting for connections to close" in server.log.read_text())
            connection.sendall(BODY)
            with connection.makefile("rb") as reply:
                (answer,) = json.loads(reply.read().partition(b"\r\n\r\n")[2])["predictions"]
        server.process.join(60)
        assert server.process.exitcode in (0, -signal.SIGTERM)
    with Store(tmp_path / "records/records.db") as store:
        assert find_record(store, answer["prediction_id"]).result == without_id(answer)


def test_a_store_that_cannot_grow_is_a_503_until_it_can(tmp_path, models):
    with serving(tmp_path, "serve", "--models", models) as server:
        unlimited = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (200_000, unlimited[1]))
        statuses = [server.client.post("/predict", content=BODY).status_code for _ in range(60)]
        assert (statuses[0], statuses[-1]) == (200, 503)
        assert "Cannot use the records" in server.log.read_text()
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, unlimited)
        assert server.client.post("/predict", content=BODY).status_code == 200
        assert (
            len(server.client.get("/predictions").json()["predictions"]) == statuses.count(200) + 1
        )


def test_requests_scored_together_get_their_own_answers(server):
    def ask(number):
        options = {
            "model": ("clinic", "paper")[number % 2],
            "threshold": (0.6, 0.9, 0.95)[number % 3],
        }
        patients = [{"features": p["features"]} for p in PATIENTS[number : number + 1 + number % 4]]
        reply = server.client.post("/predict", json=options | {"patients": patients})
        return list(map(without_id, reply.json()["predictions"]))

    with ThreadPoolExecutor(24) as pool:
        together = list(pool.map(ask, list(range(60)) * 3))
    assert together == list(map(ask, range(60))) * 3


CHUNKED = b"POST /predict HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n"


@pytest.mark.parametrize(
    ("start", "piece"),
    [
        (b"GET /health/live HTTP/1.1\r\n", b"a: b\r\n"),
        (b"GET /health/live HTTP/1.1\r\nOne: ", b"a"),
        (b"GET /health/live?", b"a"),
        (CHUNKED + b"0\r\n", b"a: b\r\n"),
    ],
    ids=["headers", "one header", "address", "trailers"],
)
def test_a_head_without_end_is_cut_off(server, start, piece):
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=60)
    with connection, pytest.raises(ConnectionError):
        connection.sendall(start + piece * (64 * MIB // len(piece)))
    assert server.client.get("/health/live").is_success


def test_the_limit_on_a_head_is_stated_and_counts_each_request_alone(server):
    for _ in range(3):
        assert server.client.post("/predict", content=BODY, headers={"A": "a" * 60_000}).is_success
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as connection:
        connection.sendall(b"GET /health/live HTTP/1.1\r\nOne: ".ljust(2**16, b"a"))
        head, _, content = connection.makefile("rb").read().partition(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 431")
    assert json.loads(content)["error"]["code"] == "headers_too_large"
