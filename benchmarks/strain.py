"""The drill's second half: hooks are timed while other callers try to starve a server on loopback.

Each kind of trouble lasts a fixed time, and the server has a cap on its memory. It needs Linux.

python -m benchmarks.strain
"""

import json
import os
import resource
import socket
import tempfile
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import median

import httpx
import psutil

from benchmarks.load import Running, running
from tests import hostile
from tests.ehr.charts import STUDY, call, mmse, patient
from tests.support import as_csv, features_of, make_records, train

SECONDS, MOST_MS = 15, 500
MIB = 2**20
WORKER_CAP, FAMILY_CAP = 1024 * MIB, 2048 * MIB

Act = Callable[[], object]
"""What one caller does again and again. It returns how that ended."""


class Trouble:
    def __init__(self, url: str) -> None:
        self._url, self._port = url, httpx.URL(url).port
        self._people = make_records(10_000, seed=1)
        self.over = threading.Event()

    def kinds(self) -> dict[str, list[Act]]:
        one, table = features_of(self._people[0]), as_csv(self._people)
        workbook = partial(self._request, "POST", "/predict/table?filename=a.xlsx")
        outcomes = partial(self._request, "POST", "/outcomes/table?filename=a.xlsx")
        styles, row = hostile.many_styles(one), hostile.endless_row(one)
        return {
            "None": [],
            "Headers without end": [
                partial(self._endless_head, piece) for piece in (b"a: b\r\n", b"a") * 2
            ],
            "2,500 silent or slow heads": [partial(self._hold, 2_500, self._slow_head)],
            "600 slow uploads, 600 slow hooks": [
                partial(self._hold, 600, partial(self._slow_body, path))
                for path in ("/predict/table", "/cds-services/memory")
            ],
            "Hostile workbooks": [
                partial(send, content) for send in (workbook, outcomes) for content in (styles, row)
            ]
            + [partial(workbook, row, patience=2)] * 3,
            "Batches, tables and explanations": [
                partial(self._request, "POST", "/predict", self._batch(10_000)),
                partial(self._request, "POST", "/predict", self._batch(100, explain=True)),
                partial(self._request, "POST", "/predict/table", table),
            ]
            * 2,
            "Exports, read and unread": [partial(self._request, "GET", "/predictions.csv")] * 8
            + [partial(self._hold, 20, self._unread_export)],
        }

    def repeat(self, act: Act) -> list[object]:
        ends = []
        while not self.over.wait(0.05):
            ends.append(act())
        return ends

    def _batch(self, count: int, **options: bool) -> str:
        patients = [{"features": features_of(each)} for each in self._people[:count]]
        return json.dumps({"patients": patients, **options})

    def _request(self, method: str, path: str, content: object = None, patience: float = SECONDS):
        try:
            with httpx.stream(
                method,
                self._url + path,
                content=content,
                timeout=patience,
                trust_env=False,
                verify=False,
            ) as reply:
                for _ in reply.iter_raw():
                    if self.over.is_set():
                        break
                return reply.status_code
        except httpx.TimeoutException:
            return "left"
        except httpx.TransportError:
            return "cut off"

    def _connect(self, start: bytes) -> socket.socket:
        connection = socket.create_connection(("127.0.0.1", self._port), timeout=SECONDS)
        connection.sendall(start)
        return connection

    def _endless_head(self, piece: bytes) -> str:
        with suppress(ConnectionError), self._connect(b"GET /health/live HTTP/1.1\r\na:") as line:
            for _ in range(80):
                line.sendall(piece * (MIB // len(piece)))
            return "accepted"
        return "cut off"

    def _slow_head(self, number: int) -> socket.socket:
        return self._connect(b"GET /health/live HTTP/1.1\r\na: ".ljust(60_000, b"a") * (number % 2))

    def _slow_body(self, path: str, _: int) -> socket.socket:
        return hostile.begin(self._port, path, MIB, b" " * 200_000)

    def _unread_export(self, _: int) -> socket.socket:
        return self._connect(b"GET /predictions.csv HTTP/1.1\r\nHost: localhost\r\n\r\n")

    def _hold(self, count: int, connect: Callable[[int], socket.socket]) -> str:
        """Open them evenly over the first third of the time, and keep them."""
        began = time.monotonic()
        with ExitStack() as stack:
            for number in range(count):
                if self.over.wait(max(began + number / count * SECONDS / 3 - time.monotonic(), 0)):
                    break
                with suppress(ConnectionError):
                    stack.enter_context(connect(number))
            self.over.wait()
        return "held"


def time_hooks(url: str) -> list[tuple[bool, float]]:
    """Each on a new connection and with a changed chart, so each is predicted and recorded."""
    found, end = [], time.monotonic() + SECONDS
    limits = httpx.Limits(max_keepalive_connections=0)
    with httpx.Client(base_url=url, trust_env=False, timeout=30, limits=limits) as client:
        while time.monotonic() < end:
            body = call(patient(), mmse(10 + len(found) % 20, 1))
            body["hookInstance"] = str(uuid.uuid4())
            began = time.perf_counter()
            reply = client.post("/cds-services/memory", json=body)
            has_card = reply.is_success and "uuid" in reply.json()["cards"][0]
            found.append((has_card, 1000 * (time.perf_counter() - began)))
            time.sleep(0.05)
    return found


def memory_of(server: Running) -> int:
    worker, total = psutil.Process(server.process.pid), 0
    for process in (worker, *worker.children()):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total


def strain(folder: Path, stack: ExitStack) -> dict[str, bool]:
    train(make_records(400), rule="blend", **STUDY).save(folder / "mapped/memory")
    places = "--models", str(folder / "mapped"), "--records", str(folder / "strain.db")
    server = stack.enter_context(running(folder, "reticent", "serve", *places))
    resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (WORKER_CAP, WORKER_CAP))
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    # In a process of its own, or the hooks' times would include waits for this one's GIL.
    clinic = stack.enter_context(ProcessPoolExecutor(1, get_context("spawn")))
    clinic.submit(int).result()
    os.nice(10)  # real callers would not take the server's CPU to make their trouble
    trouble, hooks, peak, ends = Trouble(server.url), [], 0, Counter()
    print(f"Load before: {os.getloadavg()[0]:.1f}, on {os.cpu_count()} cores.")
    print("| Trouble | Hooks | Median ms | Slowest ms | Peak MiB | How the others ended |")
    for name, acts in trouble.kinds().items():
        trouble.over.clear()
        timing, most = clinic.submit(time_hooks, server.url), 0
        with ThreadPoolExecutor(len(acts) or 1) as callers:
            results = callers.map(trouble.repeat, acts)
            try:
                while not timing.done():
                    most = max(most, memory_of(server))
                    time.sleep(0.1)
            finally:
                trouble.over.set()
        ended = Counter(end for each in results for end in each)
        times = [ms for _, ms in timing.result()]
        figures = f"{len(times)} | {median(times):.0f} | {max(times):.0f} | {most / MIB:.0f}"
        print(f"| {name} | {figures} | {dict(ended)} |", flush=True)
        hooks, peak, ends = hooks + timing.result(), max(peak, most), ends + ended

    with httpx.Client(base_url=server.url, trust_env=False, timeout=60) as client:
        ready = client.get("/health/ready").is_success
        uploaded = client.post("/predict/table", content=as_csv(make_records(3))).is_success
    return {
        "Every hook got its card": all(has_card for has_card, _ in hooks),
        f"Every hook was answered within {MOST_MS} ms": max(ms for _, ms in hooks) <= MOST_MS,
        f"The server and its helpers stayed within {FAMILY_CAP // MIB:,} MiB": peak <= FAMILY_CAP,
        "No endless head was accepted, and nothing got a 500": not ends["accepted"] + ends[500],
        "Afterwards it is ready, and reads a table": ready and uploaded,
        "Its log has no traceback": "Traceback" not in server.log.read_text(),
    }


def run(*parts: Callable[[Path, ExitStack], dict[str, bool]]) -> None:
    checks = {}
    for part in parts:
        with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
            checks |= part(Path(folder), stack)
    for claim, holds in checks.items():
        print("met   " if holds else "MISSED", claim)
    raise SystemExit(not all(checks.values()))


if __name__ == "__main__":
    run(strain)
