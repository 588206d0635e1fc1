"""Reticent, with its logs on, beside a stock stack and an empty route. Needs wrk and Linux.

python -m benchmarks.speed [--seconds N] [--only throughput|latency|memory|history]
                           [--beside FOLDER]

With --beside, the checkout in that folder takes turns with this one in the rounds of throughput.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from statistics import median

import httpx

from benchmarks.beside import HERE, checkouts, using
from benchmarks.load import Running, bodies, running

Finding = tuple[str, bool]
"""A figure in words, and whether it meets its target."""

_ROUNDS = 7
_MOST_P99_MS = 150
_VISITS = 10
# Run by each checkout, since an earlier one cannot read a later one's models.
_TRAIN = """
import sys
import reticent
from reticent.cohort.simulation import MCI_STUDY, simulate_mci
refit = {"rule": "r4", "framework": "transductive"}
for name, settings in {"default": {}, "r1": {"rule": "r1"}, "refit": refit}.items():
    model = reticent.train(simulate_mci().records, **dict(MCI_STUDY) | settings)
    model.save(f"{sys.argv[1]}/{name}")
"""


@contextmanager
def serving(folder: Path, code: Path = HERE) -> Iterator[Running]:
    models = folder / ("models" if code == HERE else "models-beside")
    records = Path(tempfile.mkdtemp(dir=folder)) / "records.db"
    places = ("--models", str(models), "--records", str(records))
    with ExitStack() as stack:
        with using(code):
            if not models.exists():
                subprocess.run([sys.executable, "-W", "ignore", "-c", _TRAIN, models], check=True)
            server = running(folder, "reticent", "serve", *places, "--log-format", "json")
            started = stack.enter_context(server)
        yield started


def rival(folder: Path, name: str) -> AbstractContextManager[Running]:
    return running(
        folder, "uvicorn", "--factory", f"benchmarks.stock:{name}_app", "--no-access-log"
    )


def throughput(folder: Path, seconds: int, beside: Path | None) -> Iterator[Finding]:
    with ExitStack() as stack:
        servers = [stack.enter_context(serving(folder, code)) for code in checkouts(beside)]
        stock, empty = (stack.enter_context(rival(folder, name)) for name in ("stock", "empty"))
        for model, patients, callers, name, theirs, target in (
            ("r1", 1, 8, "stock", stock, 25),
            ("default", 1, 8, "empty", empty, 0.4),
            ("default", 1, 64, "empty", empty, 0.4),
            ("r1", 1000, 8, "stock", stock, 4.5),
        ):
            requests = bodies(model, patients, 400 if patients == 1 else 4)
            # In turns, so that both meet the same state of the machine.
            length = seconds if patients == 1 else 3 * seconds
            rounds = [
                [_rate(s, requests, length, callers) for s in (*servers, theirs)]
                for _ in range(_ROUNDS)
            ]
            *before, own, other = (patients * median(rates) for rates in zip(*rounds, strict=True))
            figure = (
                f"{own:,.0f} patients/s against {other:,.0f} for {name}: {own / other:.2f} times"
            )
            figure += "".join(
                f"; beside it {rate:,.0f}, {rate / other:.2f} times" for rate in before
            )
            yield (
                f"{model}, {patients} to a request, {callers} callers: {figure} (target {target})",
                own / other >= target,
            )


def _rate(server: Running, requests: list[str], seconds: int, callers: int = 8) -> float:
    rate = server.load(requests, seconds, callers).per_second
    server.drain()
    return rate


def latency(folder: Path, seconds: int) -> Iterator[Finding]:
    with serving(folder) as ours:
        p99 = ours.load(bodies("default", 1, 400), seconds).p99_ms
        yield f"p99 of one patient, undisturbed: {p99:.0f} ms", True
        for model, patients in (("default", 10_000), ("r1", 10_000), ("refit", 1000)):
            yield _beside(ours, model, patients, seconds)
        # The hardest case for the records: each of a batch's rows lands on its own index page.
        batch = bodies("default", 10_000, 1)[0]
        with _client() as client:
            for _ in range(100):
                client.post(f"{ours.url}/predict", content=batch).raise_for_status()
        figure, met = _beside(ours, "default", 10_000, seconds)
        yield f"After a million more records of the same patients, {figure}", met


def _beside(server: Running, model: str, patients: int, seconds: int) -> Finding:
    stop, finished = threading.Event(), [0]
    arguments = (server.url, bodies(model, patients, 1)[0], stop, finished)
    (neighbour := threading.Thread(target=_keep_posting, args=arguments)).start()
    try:
        p99 = server.load(bodies("default", 1, 400), _ROUNDS * seconds).p99_ms
    finally:
        stop.set()
        neighbour.join()
    beside = f"beside {finished[0]} requests for {patients:,} patients of {model}"
    figure = f"p99 of one patient, {beside}: {p99:.0f} ms (target {_MOST_P99_MS})"
    return figure, p99 < _MOST_P99_MS and finished[0] > 0


def _client() -> httpx.Client:
    return httpx.Client(timeout=120, trust_env=False, headers={"Content-Type": "application/json"})


def _keep_posting(url: str, body: str, stop: threading.Event, finished: list[int]) -> None:
    with _client() as client:
        while not stop.is_set():
            client.post(f"{url}/predict", content=body).raise_for_status()
            finished[0] += 1


def memory(folder: Path, seconds: int) -> Iterator[Finding]:
    with running(folder, "reticent", "demo") as demo:
        requests, sent, sizes = bodies("mci", 1, 400), 0, []
        while sent < 200_000:
            sent += demo.load(requests, seconds).requests
            sizes.append((sent, demo.megabytes()))
    (early, first), (_, last) = sizes[0], sizes[-1]
    figure = f"{first:.0f} MB after {early:,} requests, {last:.0f} MB after {sent:,}"
    yield f"Worker memory: {figure} (target 250, flat)", last < 250 and last - first < 10


def history(folder: Path, seconds: int) -> Iterator[Finding]:
    with running(folder, "reticent", "demo") as demo, _client() as client:
        look_back = client.get(f"{demo.url}/models/mci").json()["history"]["look_back"]
        without = bodies("mci", 1, 400)
        visited = [_with_visits(body, look_back) for body in without]
        (answer,) = client.post(f"{demo.url}/predict", content=visited[0]).json()["predictions"]
        for callers in (1, 8):
            rounds = [
                [_rate(demo, requests, seconds, callers) for requests in (without, visited)]
                for _ in range(_ROUNDS)
            ]
            plain, longer = (median(rates) for rates in zip(*rounds, strict=True))
            rates = f"{longer:,.0f} patients/s against {plain:,.0f} without"
            figure = f"{rates}: {plain / longer:.2f} times the cost (target 2)"
            yield (
                f"{answer['visits_used'] - 1} earlier visits, {callers} callers: {figure}",
                plain / longer <= 2 and answer["visits_used"] == _VISITS + 1,
            )


def _with_visits(body: str, look_back: float) -> str:
    """Every visit has every feature, and is recent enough to be used."""
    request, gap = json.loads(body), timedelta(days=int(365 * look_back / (_VISITS + 1)))
    (patient,) = request["patients"]
    days = (datetime.now(UTC).date() - n * gap for n in range(_VISITS, 0, -1))
    patient["history"] = [{"as_of": str(day), "features": patient["features"]} for day in days]
    return json.dumps(request)


def main() -> None:
    measures = {measure.__name__: measure for measure in (throughput, latency, memory, history)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=3, help="of each round")
    parser.add_argument("--only", choices=measures)
    parser.add_argument("--beside", type=Path, metavar="FOLDER")
    flags, all_met = parser.parse_args(), True
    measures["throughput"] = partial(throughput, beside=flags.beside)
    with tempfile.TemporaryDirectory() as folder:
        for name in [flags.only] if flags.only else measures:
            for figure, met in measures[name](Path(folder), flags.seconds):
                print("met   " if met else "MISSED", figure, flush=True)
                all_met &= met
    raise SystemExit(not all_met)


if __name__ == "__main__":
    main()
