"""Monitoring, erasure, backup and restore on many records, beside five predictions a second.

python -m benchmarks.monitoring [--records N] [--postgres] [--workers N] [--beside FOLDER]

With --beside, the checkout in that folder is measured first. Each code trains its own model and
fills its own records, from the same simulated patients.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
import numpy as np
import psutil

from benchmarks.beside import Figures, checkouts, print_figures, using
from benchmarks.load import bodies, running
from reticent.cohort.simulation import MCI_STUDY, simulate_mci
from reticent.persistence.storage import SavedModel
from reticent.records.audit.entries import Batch, Subject, add_batches, make_entries
from reticent.records.audit.outcomes import Report, attach
from reticent.records.db.store import Store
from reticent.schemas.times import now
from tests.postgres import running_postgres
from tests.support import command

BATCH, REPORTED = 10_000, 1_000
REPORT = "/models/default/monitoring"
# Run by each checkout, whose own copy of this module has these names.
_FILL = """
import sys
from pathlib import Path
import reticent
from benchmarks.monitoring import MCI_STUDY, Store, fill, simulate_mci
from reticent.persistence.storage import load_model
folder, location, start, count = sys.argv[1:]
if not Path(folder).exists():
    reticent.train(simulate_mci().records, **dict(MCI_STUDY)).save(folder)
with Store(location) as store:
    print(fill(store, load_model(Path(folder)), int(start), int(count))[0])
"""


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
def timed(figures: Figures, title: str, client: httpx.Client | None = None) -> Iterator[None]:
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
    took = figures[f"{title}, in seconds"] = time.perf_counter() - began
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


def note_costs(figures: Figures, when: str, server: int) -> None:
    """Add up, over the server's processes, the most memory and the processor time so far."""
    family = [server, *(child.pid for child in psutil.Process(server).children(recursive=True))]
    statuses = "".join(Path(f"/proc/{pid}/status").read_text() for pid in family)
    peak = sum(map(int, re.findall(r"VmHWM:\s*(\d+)", statuses))) / 1024
    busy = sum(sum(psutil.Process(pid).cpu_times()[:2]) for pid in family)
    figures[f"The peak of memory {when}, in MB"] = peak
    figures[f"The processor time {when}, in seconds"] = busy
    print(f"The server {when}: {peak:.0f} MB at most, {busy:.1f} s of processor time", flush=True)


@contextmanager
def calling(folder: Path, *flags: str) -> Iterator[tuple[httpx.Client, int]]:
    """Yield a client of a new server, and that one's process id."""
    headers = {"Content-Type": "application/json"}
    with (
        running(folder, "reticent", "serve", *flags) as server,
        httpx.Client(base_url=server.url, timeout=900, trust_env=False, headers=headers) as client,
    ):
        yield client, server.process.pid


def measure(code: Path, folder: Path, location: str, count: int, workers: int) -> Figures:
    def add(start: int, more: int) -> str:
        given = map(str, (folder / "models/default", location, start, more))
        filling = [sys.executable, "-W", "ignore", "-c", _FILL, *given]
        return subprocess.check_output(filling, cwd=code, text=True).strip()

    def run(*arguments: object) -> None:
        subprocess.run(command(*arguments), check=True, capture_output=True)

    figures: Figures = {}
    places = "--models", str(folder / "models"), "--records", location
    add(0, BATCH)
    expired = time.time() + 1
    time.sleep(15)  # so that retention can take the first batch alone, however slowly it starts
    add(BATCH, count - BATCH)
    with calling(folder, *places, "--workers", str(workers)) as (client, server):
        with timed(figures, f"The first report on {count:,} records", client):
            assert current(client)["patients"] >= count
        note_costs(figures, "by then", server)
        current(client)
        with timed(figures, "Again"):
            current(client)
        client.post("/predict", content=bodies("default", 1000, 1)[0]).raise_for_status()
        with timed(figures, "After 1,000 more predictions"):
            current(client)
        unreported = add(count, BATCH)
        with timed(figures, f"After {BATCH:,} more, with {REPORTED:,} outcomes"):
            said = {"prediction_id": unreported, "outcome": next(iter(current(client)["answered"]))}
        client.post("/outcomes", json={"outcomes": [said]}).raise_for_status()
        with timed(figures, "After one more outcome"):
            before = current(client)["predictions"]
        client.delete(f"/predictions?patient=p{count // 2}").raise_for_status()
        with timed(figures, "After an erasure"):
            assert current(client)["predictions"] == before - 1
        age = f"{time.time() - expired:.0f}s"
        run("records", "prune", "--older-than", age, "--records", location)
        with timed(figures, f"After retention has taken {BATCH:,}"):
            assert current(client)["predictions"] == before - 1 - BATCH
        note_costs(figures, "after all that", server)
    with calling(folder, *places) as (client, _):
        with timed(figures, "The first scrape after a restart"):
            assert 'reticent_alarm{alarm="drift"' in client.get("/metrics").text
        with timed(figures, "The first report after a restart"):
            client.get(REPORT).raise_for_status()
        with timed(figures, "An erasure during monitoring", client):
            assert client.delete(f"/predictions?patient=p{count - 1}").json()["complete"]
        for title, verb in (("A backup", "backup"), ("A restore over the same records", "restore")):
            with timed(figures, title, client):
                run(verb, folder / "backup", *places)
    return figures


def measure_restore(figures: Figures, folder: Path, location: str) -> None:
    places = "--models", str(folder / "models"), "--records", location
    with (
        calling(folder, *places) as (client, _),
        timed(figures, "A restore into new records", client),
    ):
        subprocess.run(
            command("restore", folder / "backup", *places), check=True, capture_output=True
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=1_000_000)
    parser.add_argument("--postgres", action="store_true")
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--beside", type=Path, metavar="FOLDER")
    flags, found = parser.parse_args(), []
    if flags.records < 3 * BATCH or flags.records % BATCH:
        parser.error(f"--records must be a multiple of {BATCH:,}, and at least {3 * BATCH:,}")
    for code in checkouts(flags.beside):
        print(f"The code in {code}", flush=True)
        with ExitStack() as stack:
            stack.enter_context(using(code))
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            first, second = str(folder / "records.db"), str(folder / "new.db")
            if flags.postgres:
                postgres = stack.enter_context(running_postgres())
                first, second = postgres.new_database(), postgres.new_database()
            found.append(measure(code, folder, first, flags.records, flags.workers))
            measure_restore(found[-1], folder, second)
    if flags.beside:
        print_figures(found)


if __name__ == "__main__":
    main()
