"""Callers who are slow, silent or too many, on real connections with shortened deadlines."""

import asyncio
import socket
import threading
import time
from contextlib import ExitStack, suppress

import httpx
import pytest
import uvicorn
from fastapi import FastAPI, Request, Response

from reticent.api import protocol
from reticent.api.routing import Admission, new_router
from reticent.serving.predict.capacity import Capacity
from tests.support import eventually

GET = b"GET /small HTTP/1.1\r\nHost: localhost\r\n\r\n"
LARGE = bytes(range(256)) * 2**17


class Worker:
    """The protocol and the routes' base class, around routes that do nothing else."""

    def __init__(self):
        router = new_router("Test")
        router.get("/small")(lambda: "small")
        router.get("/large")(lambda: Response(LARGE))
        router.post("/headers")(self.headers)
        app = FastAPI(routes=router.routes)
        app.state.service = self
        config = uvicorn.Config(app, http=protocol.LimitedProtocol, log_config=None, lifespan="off")
        self.server, self.listener = uvicorn.Server(config), socket.create_server(("127.0.0.1", 0))
        self.address = self.listener.getsockname()

    @staticmethod
    async def headers(request: Request):
        await request.body()
        return [name.decode() for name, _ in request.scope["headers"]]

    async def serve(self):
        self.capacity = Capacity(8, 2**20)
        await self.server.serve([self.listener])

    def connect(self, sent=b""):
        connection = socket.create_connection(self.address, timeout=30)
        connection.sendall(sent)
        return connection


@pytest.fixture
def worker(monkeypatch):
    async def anyone(self, request: Request):
        request.state.share.use_general_lane()

    monkeypatch.setattr(Admission, "__call__", anyone)
    monkeypatch.setattr(protocol, "_CHECK_SECONDS", 0.02)
    made = Worker()
    thread = threading.Thread(target=asyncio.run, args=(made.serve(),))
    thread.start()
    eventually(lambda: made.server.started)
    yield made
    made.server.should_exit = True
    thread.join()


def rest_of(connection):
    """It times out unless the server ends the connection."""
    received = bytearray()
    with suppress(ConnectionError):
        while piece := connection.recv(2**20):
            received += piece
    return bytes(received)


@pytest.mark.parametrize(
    ("start", "drip"),
    [
        (b"", b""),
        (b"GET /small HTTP/1.1\r\nOne: ", b"a"),
        (GET + b"GET /small HTTP/1.1\r\nOne: ", b"a"),
        (b"POST /nowhere HTTP/1.1\r\nContent-Length: 999999\r\n\r\n", b"a"),
    ],
    ids=["silent", "head", "second head", "body after its refusal"],
)
def test_a_caller_who_owes_a_request_is_dropped(worker, monkeypatch, start, drip):
    monkeypatch.setattr(protocol, "_HEAD_SECONDS", 0.1)
    connections = worker.server.server_state.connections

    def is_dropped():
        with suppress(ConnectionError):
            connection.sendall(drip)
        return not connections

    with worker.connect(start) as connection:
        eventually(is_dropped, 4)
        rest_of(connection)


def test_an_idle_connection_and_a_slow_body_outlast_that_deadline(worker, monkeypatch):
    with worker.connect(GET) as connection:
        assert connection.recv(12) == b"HTTP/1.1 200"
        monkeypatch.setattr(protocol, "_HEAD_SECONDS", 0.05)
        for piece in (b"POST /headers HTTP/1.0\r\nContent-Length: 1\r\n\r\n", b"a"):
            time.sleep(0.2)
            connection.sendall(piece)
        assert rest_of(connection).endswith(b'["content-length"]')


def test_trailers_never_become_headers(worker):
    head = b"POST /headers HTTP/1.1\r\nTransfer-Encoding: chunked\r\nConnection: close\r\n\r\n"
    with worker.connect(head + b"1\r\na\r\n0\r\nAuthorization: late\r\n\r\n") as connection:
        assert rest_of(connection).endswith(b'["transfer-encoding","connection"]')


def test_requests_cannot_pile_up_on_one_connection(worker):
    with worker.connect(GET * 1000) as connection:
        assert rest_of(connection).startswith(b"HTTP/1.1 400")


def test_a_reply_counts_until_it_is_read_or_given_up(worker, monkeypatch):
    with httpx.Client(base_url="http://{}:{}".format(*worker.address), trust_env=False) as client:
        assert client.get("/large").content == LARGE
        eventually(lambda: not worker.capacity.general.bytes)
        with worker.connect(GET.replace(b"small", b"large")) as connection:
            eventually(lambda: worker.capacity.general.is_full)
            monkeypatch.setattr(protocol, "_REPLY_SECONDS", 0.05)
            eventually(lambda: not worker.capacity.general.is_full, 10)
            assert len(rest_of(connection)) < len(LARGE)


def test_the_longest_silent_connection_makes_room_for_a_new_one(worker, monkeypatch):
    monkeypatch.setattr(protocol, "MOST_CONNECTIONS", 2)
    monkeypatch.setattr(protocol, "_HEAD_SECONDS", 600)
    connections = worker.server.server_state.connections
    with ExitStack() as stack:
        oldest = stack.enter_context(worker.connect())
        eventually(lambda: len(connections) == 1)
        stack.enter_context(worker.connect())
        eventually(lambda: len(connections) == 2)
        assert stack.enter_context(worker.connect(GET)).recv(12) == b"HTTP/1.1 200"
        assert (rest_of(oldest), len(connections)) == (b"", 2)
