"""Made-up cohorts, and the real command line and server to try them on."""

import csv
import io
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from unittest import mock

import httpx
import numpy as np
import pytest

import reticent
from reticent.api.app import create_app
from reticent.cli import app
from reticent.cohort.assembly import cohort_from_table
from reticent.records import Caller
from reticent.records.audit.entries import Batch, Subject, add_batches, make_entries
from reticent.records.audit.outcomes import Report, attach
from reticent.schemas.times import now
from reticent.serving.settings import Settings
from reticent.study.schema import make_study
from reticent.tables import table_from_records
from reticent.training.parallel import Workers
from reticent.training.train import train_model

ROOT = Path(__file__).parents[1]
OPERATOR = Caller("user:test")
QUICK_RULE = "ridge:venn_abers"
QUICK_FITS = {
    "folds": 4,
    "classifiers": {
        "forest": {"n_estimators": 3},
        "nn": {"max_iter": 5},
        "boosting": {"n_estimators": 3},
        "ridge": {"C": 0.3},
        "splines": {"C": 1.0},
    },
}

needs_data = pytest.mark.usefixtures("public_cohorts")

# Servers are real processes, forked from one that has done the imports already.
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload([__name__, "reticent.api.server"])


def lacking(reason):
    """Skip a test that this machine cannot run. In CI, where it must run, fail it."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def make_records(count=200, seed=0, labels=("stable", "converter"), signal=1.0):
    """Patients with three measurements, a category and a few gaps."""
    random = np.random.default_rng(seed)
    records = []
    for number in range(count):
        positive = number % 5 < 2
        shift = signal * positive
        records.append(
            {
                "id": f"{number:03d}",
                "age": round(random.normal(68 + 6 * shift, 6), 1),
                "mmse": int(np.clip(random.normal(26 - 4 * shift, 2), 0, 30)),
                "tau": None if number % 17 == 3 else round(random.normal(3 + shift, 0.8), 2),
                "sex": ["female", "male"][random.integers(2)],
                "outcome": labels[positive],
            }
        )
    return records


def rare_records(count, seed=0):
    """As ``make_records``, with a weaker signal and one converter in twelve."""
    records = make_records(2 * count, seed, signal=0.35)
    return [r for n, r in enumerate(records) if n % 5 >= 2 or n % 20 == 0][:count]


def features_of(record):
    return {name: value for name, value in record.items() if name not in ("id", "outcome")}


def with_defaults(settings):
    outcome = {} if "visits" in settings else {"target": "outcome"}
    return outcome | {"id": "id", "rule": QUICK_RULE} | settings


def train(records, **settings):
    """Train through the public interface."""
    return reticent.train(records, jobs=1, **with_defaults(settings))


def make_cohort(records, **settings):
    study = make_study(with_defaults(settings))
    return cohort_from_table(table_from_records(records), study), study


def train_inside(records, **settings):
    """Train, and return the internal model."""
    return train_model(*make_cohort(records, **settings), Workers(jobs=1))


def codes(notices):
    return [notice.code for notice in notices]


def as_csv(records, delimiter=","):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(records[0]), delimiter=delimiter, lineterminator="\n")
    writer.writeheader()
    writer.writerows(records)
    return text.getvalue()


def write_csv(path, records):
    path.write_text(as_csv(records), encoding="utf-8")
    return path


def parse_csv(text):
    return list(csv.DictReader(io.StringIO(text)))


def command(*arguments):
    return [sys.executable, "-m", "reticent", *map(str, arguments)]


def run(*arguments, status=0, environment=None):
    """Run a command in this process, as the console script would."""
    out, err, code = io.StringIO(), io.StringIO(), 0
    with (
        mock.patch.dict(os.environ, {"RETICENT_JOBS": "1"} | (environment or {})),
        mock.patch.object(sys, "argv", ["reticent", *map(str, arguments)]),
        mock.patch.object(signal, "signal"),
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        try:
            app.run(app.make_app(sys.argv[1:]))
        except SystemExit as ended:
            code = ended.code or 0
    if isinstance(code, str):
        print(code, file=err)
        code = 1
    assert code == status, err.getvalue()
    assert "Traceback" not in err.getvalue()
    return subprocess.CompletedProcess(arguments, code, out.getvalue(), err.getvalue())


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@dataclass
class Server:
    client: httpx.Client
    process: multiprocessing.Process
    log: Path
    port: int


@contextmanager
def serving(folder, *arguments, environment=None, tls=None):
    """Run a command that serves, on a free loopback port, with its log in ``folder``."""
    port = free_port()
    url = f"{'https' if tls else 'http'}://127.0.0.1:{port}"
    log = folder / f"server-{port}.log"
    log.touch()
    words = [*map(str, arguments), "--port", str(port)]
    process = _FORKS.Process(
        target=_serve, args=(folder, words, os.environ | (environment or {}), log)
    )
    process.start()
    with httpx.Client(base_url=url, timeout=120, trust_env=False, verify=tls or False) as client:
        try:
            _wait_until_live(client, process, log)
            yield Server(client, process, log, port)
        finally:
            client.close()
            process.terminate()
            process.join()


def _serve(folder, words, environment, log):
    with log.open("ab") as output:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(output.fileno(), stream.fileno())
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir, sys.argv = None, ["reticent", *words]
    sys.stdin = None  # or uvicorn's workers would try to inherit it
    app.run(app.make_app(sys.argv[1:]))


def _wait_until_live(client, process, log):
    for _ in range(6000):
        assert process.is_alive(), log.read_text()
        try:
            client.get("/health/live")
        except httpx.TransportError:
            time.sleep(0.02)
        else:
            return
    pytest.fail("the server did not start:\n" + log.read_text())


def make_visits(count=120, seed=0):
    """Two visits each, with an event whose hazard rises with the marker."""
    random = np.random.default_rng(seed)
    rows = []
    for number in range(count):
        marker, noise = random.normal(size=2).round(2)
        onset, lost = random.exponential(6 * np.exp(-1.5 * marker)), random.uniform(2, 14)
        future = {"event": int(onset < lost), "until": round(min(onset, lost) + 0.01, 2)}
        rows += [
            {"id": number, "year": year, "marker": marker + year, "noise": noise, **future}
            for year in (0, 0.25)
        ]
    return rows


def eventually(probe, seconds=60):
    """Return the probe's first true result."""
    for _ in range(seconds * 20):
        if result := probe():
            return result
        time.sleep(0.05)
    return pytest.fail("it did not happen")


def without_id(prediction):
    return {name: value for name, value in prediction.items() if name != "prediction_id"}


def record(store, saved, patients, *, threshold=0.9, years_ago=0, report=True):
    """Put predictions for made-up patients in the records, with their outcomes."""
    values = saved.model.inputs.read([features_of(patient) for patient in patients])
    as_of = now() - timedelta(days=365.25 * years_ago)
    subjects = [Subject(patient["id"], as_of) for patient in patients]
    thresholds = saved.model.thresholds(threshold)
    answers = saved.model.predict(values, [str(patient["id"]) for patient in patients], thresholds)
    entries = make_entries(saved, thresholds, "test", subjects, values, answers)
    add_batches(store, [Batch(entries)])
    if report:
        reports = [Report(e.id, p["outcome"]) for e, p in zip(entries, patients, strict=True)]
        attach(store, reports, "test")
    return entries


def newcomers(count, seed, **settings):
    """Like ``make_records``, under ids that no other seed gives."""
    return [p | {"id": f"{seed}-{p['id']}"} for p in make_records(count, seed, **settings)]


def assert_holds(now, then, place="expected"):
    """Everything that was said then is said now. A later release may say more."""
    if isinstance(then, dict):
        for name, value in then.items():
            assert_holds(now[name], value, f"{place}.{name}")
    elif isinstance(then, list):
        assert len(now) == len(then), place
        for position, value in enumerate(then):
            assert_holds(now[position], value, f"{place}[{position}]")
    else:
        assert now == pytest.approx(then, abs=1e-9), place


@contextmanager
def in_process(folder, **settings):
    """The application without a server, on ``folder``'s models and records unless given others."""
    from fastapi.testclient import TestClient  # here, since the benchmarks have no use for it

    places = {"models": folder / "models", "records": str(folder / "records.db")}
    application = create_app(Settings(**places | settings))
    with TestClient(application, "http://127.0.0.1") as client:
        yield client


def bearer(credential):
    return {"Authorization": f"Bearer {credential}"}


def ask(client, patient="p", model="clinic", **options):
    """Ask about one made-up patient."""
    body = {"model": model, "patients": [{"id": patient, "features": {"age": 80, "mmse": 18}}]}
    return client.post("/predict", json=body, **options)
