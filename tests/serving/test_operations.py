"""What an operator relies on: truthful health, a clean end, logs, and a place behind a proxy."""

import json
import logging
import os
import re
import resource
import signal
import socket
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, nullcontext, suppress
from logging.config import DictConfigurator

import psutil
import pytest

from reticent.api import logs
from reticent.errors import StoreError
from reticent.persistence.storage import load_model
from reticent.records.db.store import Store
from reticent.records.maintenance.health import try_writing
from reticent.serving.background import monitoring
from tests.postgres import PASSWORD, execute, pooled, set_read_only
from tests.support import ask, eventually, in_process, newcomers, record, run, serving


def health(client):
    up = re.search(r"^reticent_records_up (\d)", client.get("/metrics").text, re.M)[1]
    return ask(client).status_code, client.get("/health/ready").status_code, int(up)


def test_a_disk_that_takes_no_more_is_not_ready(tmp_path, models):
    with serving(tmp_path, "serve", "--models", models) as server:
        assert health(server.client) == (200, 200, 1)
        size, unlimited = (
            (tmp_path / "records/records.db-wal").stat().st_size,
            resource.RLIM_INFINITY,
        )
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (size + 5000, unlimited))
        assert health(server.client) == (503, 503, 0)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
        assert health(server.client) == (200, 200, 1)
        assert len(server.client.get("/predictions").json()["predictions"]) == 2


@pytest.mark.parametrize("through_pooler", [False, True])
def test_a_read_only_database_is_not_ready_until_it_is_reset(
    tmp_path, models, postgres, through_pooler
):
    location = postgres.new_database()
    with (
        pooled(postgres, location) if through_pooler else nullcontext(location) as records,
        in_process(tmp_path, models=models, records=records) as client,
    ):
        assert health(client) == (200, 200, 1)
        set_read_only(postgres, location, "on")
        execute(
            location,
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
            "WHERE datname = current_database() AND pid != pg_backend_pid()",
        )
        assert health(client) == (503, 503, 0)
        assert client.get("/models").status_code == 200  # which leaves a read-only session idle
        set_read_only(postgres, location, "off")
        # Each session that is still read-only refuses one write, and is dropped for it.
        assert 200 in (ask(client).status_code for _ in range(6))
        eventually(lambda: health(client) == (200, 200, 1), 1)


def test_a_frozen_database_hangs_nothing(tmp_path, models, postgres):
    """Nothing is timed: the database stays frozen until every caller has had an answer."""
    location = postgres.new_database()
    with (
        serving(tmp_path, "serve", "--models", models, "--records", location) as server,
        Store(location, patience=0.2) as store,
        ThreadPoolExecutor(8) as pool,
    ):
        client = server.client
        assert health(client) == (200, 200, 1)
        paths = ("/health/ready", "/predictions", "/models/clinic/monitoring", "/metrics")
        with ExitStack() as stack:
            reading = stack.enter_context(pytest.raises(StoreError, match="no answer came"))
            connection = stack.enter_context(store.reading())
            stack.enter_context(postgres.frozen())
            calls = [pool.submit(ask, client), *(pool.submit(client.get, path) for path in paths)]
            *refused, metrics = (call.result() for call in calls)
            connection.exec_driver_sql("SELECT 1")
        assert reading.value
        assert {reply.json()["error"]["code"] for reply in refused} == {"records_unavailable"}
        assert "reticent_records_up 0.0" in metrics.text
        assert 'reticent_alarm{alarm="drift",model="clinic"' in metrics.text
        eventually(lambda: health(client) == (200, 200, 1))


def test_the_probe_leaves_no_record(store):
    try_writing(store)
    with store.reading() as connection:
        assert connection.exec_driver_sql("SELECT count(*) FROM predictions").scalar() == 0


def test_workers_end_with_their_parent_and_never_hold_its_secret(tmp_path, models, postgres):
    (tmp_path / "secret").write_text(postgres.new_database())
    secret = {"RETICENT_RECORDS_FILE": str(tmp_path / "secret"), "RETICENT_RECORDS": "other.db"}
    with serving(
        tmp_path, "serve", "--models", models, "--workers", 2, environment=secret
    ) as server:
        eventually(lambda: server.log.read_text().count("startup complete") == 2)
        assert server.log.read_text().count("Keeping records at postgresql") == 1
        assert not (tmp_path / "other.db").exists()
        workers = psutil.Process(server.process.pid).children()
        assert not any(PASSWORD in str(worker.environ()) for worker in workers)

        def port_is_free():
            with suppress(OSError), socket.create_server(("127.0.0.1", server.port)):
                return True

        os.kill(server.process.pid, signal.SIGKILL)
        try:
            eventually(port_is_free, 20)
        finally:
            for worker in workers:
                with suppress(psutil.NoSuchProcess):
                    worker.kill()


@pytest.mark.parametrize("lost", ["models/clinic", "models"])
def test_a_model_outlasts_its_folder_until_it_is_retired(tmp_path, clinic, lost):
    clinic.save(tmp_path / "models/clinic")
    with in_process(tmp_path) as client:
        reload = client.app.state.service.registry.reload
        (tmp_path / lost).rename(tmp_path / "away")
        reload()
        assert ask(client).status_code == 200
        assert "is gone" in client.get("/models").json()["refused"][0]["reason"]
        assert "reticent_models_refused 1.0" in client.get("/metrics").text
        (tmp_path / "away").rename(tmp_path / lost)
        for flags, status in (((), 503), (("--undo",), 200)):
            run("retire", tmp_path / "models/clinic", *flags)
            reload()
            assert (ask(client).status_code, client.get("/models").json()["refused"]) == (
                status,
                [],
            )


def test_metrics_are_answered_while_the_worker_is_full(tmp_path, models):
    with (
        serving(
            tmp_path, "serve", "--models", models, environment={"RETICENT_MAX_REQUESTS": "1"}
        ) as server,
        socket.create_connection(("127.0.0.1", server.port)) as held,
    ):
        held.sendall(b"POST /outcomes HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{")
        eventually(lambda: server.client.get("/models").status_code == 503)
        assert server.client.get("/metrics").status_code == 200


def test_alarms_are_there_from_the_first_scrape_after_a_restart(tmp_path, models, monkeypatch):
    raised = re.compile(r'reticent_alarm\{alarm="drift",model="clinic".* 1\.0')
    monkeypatch.setattr(monitoring, "_FEW_RECORDS", 10)  # so that the helper process is used
    with Store(tmp_path / "records.db") as store:
        old = [patient | {"age": 95} for patient in newcomers(200, 1)]
        record(store, load_model(models / "clinic"), old, report=False)
    with in_process(tmp_path, models=models) as client:
        first = client.get("/models/clinic/monitoring").json()
        ask(client)
        assert client.get("/models/clinic/monitoring").json()["patients"] == first["patients"] + 1

    async def for_ever(*_):
        await monitoring.asyncio.Event().wait()

    monkeypatch.setattr(monitoring.HelperProcess, "run", for_ever)
    monkeypatch.setattr(monitoring, "_WORTH_WAITING_FOR", 10)
    with in_process(tmp_path, models=models) as client:
        assert raised.search(client.get("/metrics").text)
        report = client.get("/models/clinic/monitoring").json()
        assert (report["patients"], report["warnings"][0]["code"]) == (201, "report_not_current")


def test_production_never_serves_the_demo_and_logs_json(tmp_path):
    (tmp_path / "models").mkdir()
    settings = {"RETICENT_PRODUCTION": "true", "RETICENT_LOG_FORMAT": "json"}
    given = "0f8fad5b-d9cb-469f-a165-70867728950e"
    with serving(tmp_path, "serve", "--demo-if-empty", environment=settings) as server:
        assert server.client.get("/health/ready").json()["error"]["code"] == "not_ready"
        replies = [
            server.client.get("/predictions/SECRET?patient=SECRET", headers=headers)
            for headers in (
                {"X-Request-ID": given, "Authorization": "Bearer SECRET"},
                {"X-Request-ID": "SECRET"},
            )
        ]
    lines = [json.loads(line) for line in server.log.read_text().splitlines()]
    assert all(line["time"].endswith("Z") and line["level"] for line in lines)
    assert "SECRET" not in server.log.read_text()
    ids = [reply.headers["x-request-id"] for reply in replies]
    warning, request, other = (line for line in lines if line.get("request_id") in ids)
    assert (warning["request_id"], request["request_id"], other["request_id"]) == (given, *ids)
    assert (request["route"], request["status"]) == ("/predictions/{prediction_id}", 401)
    assert "never served" in run("demo", environment=settings, status=1).stderr


def test_behind_a_proxy_the_prefix_is_known_and_the_callers_address_is_logged(tmp_path, models):
    trusted = {"RETICENT_TRUSTED_PROXIES": "127.0.0.0/8"}
    with serving(
        tmp_path, "serve", "--models", models, "--root-path", "cds/", environment=trusted
    ) as server:
        client = server.client
        for prefix in ("", "/cds"):
            assets = re.findall(r'(?:src|href)="([^"]+)"', client.get(f"{prefix}/docs").text)
            assert {client.get(f"{prefix}/{asset}").status_code for asset in assets} == {200}
        assert client.get("/openapi.json").json()["servers"] == [{"url": "/cds"}]
        assert client.get("/cds").headers["location"].endswith("/cds/")
        client.get("/cds/predictions", headers={"X-Forwarded-For": "192.0.2.7"})
    with closing(sqlite3.connect(tmp_path / "records/records.db")) as records:
        assert records.execute("SELECT address FROM accesses").fetchall() == [("192.0.2.7",)]


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_a_logged_error_shows_its_kind_and_not_its_words(log_format):
    settings = logs.configuration(log_format)
    formatter = DictConfigurator(settings).configure_formatter(settings["formatters"]["default"])
    error = KeyError, KeyError("SECRET"), None
    line = formatter.format(logging.makeLogRecord({"levelname": "ERROR", "exc_info": error}))
    assert "KeyError" in line
    assert "SECRET" not in line
