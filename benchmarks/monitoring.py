"""Monitoring, erasure, backup and restore on many records, beside five predictions a second.

python -m benchmarks.monitoring [--records N] [--postgres]
"""

import argparse
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
import numpy as np

import reticent
from benchmarks.load import bodies, running
from reticent.cohort.simulation import MCI_STUDY, simulate_mci
from reticent.persistence.storage import SavedModel, load_model
from reticent.records.audit.entries import Batch, Subject, add_batches, make_entries
from reticent.records.audit.outcomes import Report, attach
from reticent.records.db.store import Store
from reticent.schemas.times import now
from tests.postgres import running_postgres
from tests.support import command

BATCH, REPORTED = 10_000, 1_000
REPORT = "/models/default/monitoring"


def fill(store: Store, saved: SavedModel, start: int, count: int) -> list[str]:
    """Record distinct patients who were assessed long ago. One in ten has an outcome."""
    people = simulate_mci(BATCH, seed=2).records
    values = saved.model.inputs.read([{n: p[n] for n in MCI_STUDY.features} for p in people])
    thresholds, then = saved.model.thresholds(None), now().replace(year=2001, day=1)
    answers = saved.model.predict(values, [""] * BATCH, thresholds)
    for first in range(start, start + count, BATCH):
        subjects = [Subject(f"p{first + n}", then) for n in range(BATCH)]
        varied = (
            values
            + np.where(values % 1 > 0, np.random.default_rng(first).random(values.shape), 0) / 1e4
        )
        entries = make_entries(saved, thresholds, "benchmark", subjects, varied, answers)
        add_batches(store, [Batch(entries)])
        known = zip(entries[:REPORTED], people, strict=False)
        attach(store, [Report(entry.id, p[MCI_STUDY.target]) for entry, p in known], "benchmark")
    return [entry.id for entry in entries[REPORTED:]]


@contextmanager
def timed(title: str, client: httpx.Client | None = None) -> Iterator[None]:
    """With a ``client``, predictions go on meanwhile, and the slowest is shown."""
    stop, waits, body = threading.Event(), [], bodies("default", 1, 1)[0]

    def predict() -> None:
        while not stop.wait(0.2):
            reply = client.post("/predict", content=body)
            waits.append(reply.elapsed.total_seconds() if reply.is_success else np.inf)

    callers = [threading.Thread(target=predict)] if client else []
    began = time.perf_counter()
    for caller in callers:
        caller.start()
    yield
    took = time.perf_counter() - began
    stop.set()
    for caller in callers:
        caller.join()
    slowest = f"; the slowest of {len(waits)} predictions took {max(waits):.2f} s" if waits else ""
    print(f"{title}: {took:.2f} s{slowest}", flush=True)


def current(client: httpx.Client) -> dict:
    while True:
        report = client.get(REPORT).raise_for_status().json()
        if "report_not_current" not in str(report["warnings"]):
            return report


@contextmanager
def calling(folder: Path, places: tuple[str, ...]) -> Iterator[httpx.Client]:
    headers = {"Content-Type": "application/json"}
    with (
        running(folder, "reticent", "serve", *places) as server,
        httpx.Client(base_url=server.url, timeout=900, trust_env=False, headers=headers) as client,
    ):
        yield client


def measure(folder: Path, location: str, count: int) -> None:
    reticent.train(simulate_mci().records, **dict(MCI_STUDY)).save(folder / "models/default")
    saved, places = (
        load_model(folder / "models/default"),
        ("--models", str(folder / "models"), "--records", location),
    )
    with Store(location) as store:
        fill(store, saved, 0, count)
        with calling(folder, places) as client:
            with timed(f"The first report on {count:,} records", client):
                assert current(client)["patients"] >= count
            current(client)
            with timed("Again"):
                current(client)
            client.post("/predict", content=bodies("default", 1000, 1)[0]).raise_for_status()
            with timed("After 1,000 more predictions"):
                current(client)
            unreported = fill(store, saved, count, BATCH)
            with timed(f"After {BATCH:,} more, with {REPORTED:,} outcomes"):
                current(client)
            attach(store, [Report(unreported[0], saved.model.metadata.classes[0])], "benchmark")
            with timed("After one more outcome"):
                current(client)
    with calling(folder, places) as client:
        with timed("The first scrape after a restart"):
            assert 'reticent_alarm{alarm="drift"' in client.get("/metrics").text
        with timed("The first report after a restart"):
            client.get(REPORT).raise_for_status()
        with timed("An erasure during monitoring", client):
            assert client.delete("/predictions?patient=p5").json()["complete"]
        for title, verb in (("A backup", "backup"), ("A restore over the same records", "restore")):
            with timed(title, client):
                subprocess.run(
                    command(verb, folder / "backup", *places), check=True, capture_output=True
                )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=1_000_000)
    parser.add_argument("--postgres", action="store_true")
    flags = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        location = str(folder / "records.db")
        if flags.postgres:
            location = stack.enter_context(running_postgres()).new_database()
        measure(folder, location, flags.records)


if __name__ == "__main__":
    main()
