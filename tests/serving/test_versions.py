"""New versions, pins, rollbacks and metrics on a live server with two workers."""

import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from reticent.persistence.storage import load_model
from reticent.records.db.store import Store
from tests.support import (
    eventually,
    features_of,
    make_records,
    newcomers,
    record,
    run,
    serving,
    train,
)

PATIENTS = [{"features": features_of(p)} for p in make_records(3, seed=9)]


def ask(server, **options):
    # A connection of its own, so that requests spread over the workers.
    body = {"model": "m", "patients": PATIENTS} | options
    return server.client.post("/predict", json=body, headers={"Connection": "close"})


def settles_on(server, version):
    eventually(lambda: all(ask(server).json()["version"] == version for _ in range(20)))


@pytest.mark.slow
def test_versions_change_under_load_without_a_failed_request(tmp_path):
    folder, stop = tmp_path / "models/m", threading.Event()
    first = train(make_records(100)).save(folder).name

    def keep_asking():
        seen = set()
        while not stop.is_set():
            seen.add(ask(server).raise_for_status().json()["version"])
        return seen

    with serving(tmp_path, "serve", "--workers", 2) as server, ThreadPoolExecutor() as pool:
        caller = pool.submit(keep_asking)
        try:
            before = ask(server).json()["predictions"]
            second = train(make_records(100, seed=1)).save(folder).name
            settles_on(server, second)
            for pin in (first, "1", 1):
                pinned = ask(server, version=pin).json()
                assert pinned["version"] == first
                assert pinned["predictions"][0]["risk"] == before[0]["risk"]
            for pin in ("7", "../m/" + first, ""):
                assert ask(server, version=pin).json()["error"]["code"] == "unknown_version"
            assert server.client.get("/models/m", params={"version": 1}).json()["version"] == first

            assert run("rollback", folder).stdout == f"Version {first} is now current.\n"
            settles_on(server, first)
            listing = server.client.get("/models/m/versions").json()["versions"]
            assert [v["version"] for v in listing] == [first, second]
            assert run("versions", folder).stdout.splitlines()[1].startswith(f"*  {first}")

            third = train(make_records(100, seed=2)).save(folder).name
            settles_on(server, third)
            (folder / "0004-00000000").mkdir()
            eventually(lambda: server.client.get("/models").json()["refused"])
            assert ask(server).json()["version"] == third
            assert ask(server, version="4").json()["error"]["code"] == "model_refused"
            assert "is refused" in run("rollback", folder, "--to", 4, status=1).stderr
        finally:
            stop.set()
        assert caller.result() == {first, second, third}


def test_a_model_trained_later_is_served_and_documented(tmp_path):
    (tmp_path / "models").mkdir()
    with serving(tmp_path, "serve") as server:
        assert "Made-up patients" not in server.client.get("/openapi.json").text
        train(make_records(100)).save(tmp_path / "models/m")
        eventually(lambda: ask(server).status_code == httpx.codes.OK)
        assert "Made-up patients for m" in server.client.get("/openapi.json").text


@pytest.mark.slow
def test_metrics_add_up_over_workers_and_hold_no_address(tmp_path):
    version = train(make_records(100)).save(tmp_path / "models/m").name
    with serving(tmp_path, "serve", "--workers", 2) as server, ThreadPoolExecutor(8) as pool:
        eventually(lambda: server.log.read_text().count("startup complete") == 2)
        assert {reply.status_code for reply in pool.map(lambda _: ask(server), range(200))} == {200}
        for path in ("/models/SECRET", "/SECRET", "/predictions?patient=SECRET"):
            server.client.get(path)
        for _ in range(6):
            text = server.client.get("/metrics", headers={"Connection": "close"}).text
            samples = [s for family in text_string_to_metric_families(text) for s in family.samples]

            def total(name, samples=samples, **labels):
                return sum(
                    s.value
                    for s in samples
                    if s.name == f"reticent_{name}" and labels.items() <= s.labels.items()
                )

            assert total("requests_total", route="/predict", status="200") == 200
            assert total("request_seconds_count", route="/predict") == 200
            assert total("predictions_total", model="m", version=version) == 600
            assert total("requests_total", route="/models/{name}", status="404") == 1
            assert total("model_info", version=version) == total("records_up") == 1
            assert "SECRET" not in text
        eventually(
            lambda: (
                f'reticent_patients{{model="m",version="{version}"}} 600'
                in server.client.get("/metrics").text
            )
        )


@pytest.mark.slow
def test_a_replaced_versions_late_alarm_is_seen_and_many_records_are_read_apart(tmp_path):
    folder = tmp_path / "models/m"
    first = train(make_records(200), horizon=4).save(folder)
    with Store(tmp_path / "records/records.db") as store:
        wrong = newcomers(100, 1, labels=("converter", "stable"))
        record(store, load_model(first), wrong, years_ago=5)
        second = train(make_records(200, seed=1), horizon=4).save(folder)
        record(store, load_model(second), newcomers(50, 2) * 201, report=False)
    with serving(tmp_path, "serve") as server:
        report = server.client.get("/models/m/monitoring").json()
        assert (report["predictions"], report["outcomes_in"]) == (10_050, first.name)
        raised = f'reticent_alarm{{alarm="accuracy",model="m",version="{first.name}"}} 1.0'
        eventually(lambda: raised in server.client.get("/metrics").text)
    records = ("--records", tmp_path / "records/records.db")
    printed = run("monitor", folder, *records, "--fail-on-alarm", status=3).stdout
    assert f"version {first.name}: ALARM" in printed
