"""A bad day, on loopback: two replicas under load on PostgreSQL, and everything that can go wrong.

Replicas are killed, the database restarts, a backup is made, patients are erased and a key revoked,
most records are lost, and the backup is restored. Then the database is lost altogether.
Last, as ``strain`` describes, slow and hostile callers try to starve the hooks.

python -m benchmarks.drill
"""

import itertools
import subprocess
import threading
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import httpx
import psycopg

from benchmarks.load import running
from benchmarks.strain import run, strain
from reticent.records.audit.lookup import Selection, pages
from reticent.records.db.store import Store
from tests.postgres import running_postgres
from tests.support import ask, bearer, command, eventually, free_port, make_records, train

CALLERS, KILLS, ERASED = 6, 4, 5
LONGEST_SECONDS = 600


class Load:
    """Callers who each ask about one new patient after another, of either replica."""

    def __init__(self, urls: list[str], key: str) -> None:
        self.acknowledged: dict[str, str] = {}
        self.statuses: Counter[object] = Counter()
        self._urls, self._key, self._numbers = urls, key, itertools.count()
        self._stop, self._deadline = threading.Event(), time.monotonic() + LONGEST_SECONDS
        self._threads = [threading.Thread(target=self._call) for _ in range(CALLERS)]
        for thread in self._threads:
            thread.start()

    def goes_on(self, count: int = 300) -> None:
        enough = len(self.acknowledged) + count
        eventually(lambda: len(self.acknowledged) >= enough)

    def close(self) -> None:
        self._stop.set()
        for thread in self._threads:
            thread.join()

    def _call(self) -> None:
        options = {"headers": bearer(self._key), "trust_env": False, "timeout": 15}
        with ExitStack() as stack:
            clients = [stack.enter_context(httpx.Client(base_url=u, **options)) for u in self._urls]
            while not self._stop.wait(0.02) and time.monotonic() < self._deadline:
                patient = f"patient-{(number := next(self._numbers))}"
                try:
                    reply = ask(clients[number % 2], patient)
                except httpx.TransportError as error:
                    self.statuses[type(error).__name__] += 1
                    continue
                self.statuses[reply.status_code] += 1
                if reply.is_success:
                    self.acknowledged[reply.json()["predictions"][0]["prediction_id"]] = patient


def reticent(*arguments: object) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command(*arguments), check=True, capture_output=True, text=True)


def stored(location: str) -> dict[str, str]:
    with Store(location) as store:
        return {
            r.prediction_id: r.patient for p in pages(store, Selection()) for r in p.predictions
        }


def drill(folder: Path, stack: ExitStack) -> dict[str, bool]:
    postgres = stack.enter_context(running_postgres())
    train(make_records(200)).save(folder / "models/clinic")
    location, ports = postgres.new_database(), [free_port(), free_port()]
    records = "--records", location
    places = "--models", str(folder / "models"), *records
    key, leaked = (
        reticent("keys", "create", n, *records).stdout.strip() for n in ("ehr", "leaked")
    )

    def start(port: int):
        serving = running(folder, "reticent", "serve", "--production", *places, port=port)
        return stack.enter_context(serving)

    replicas = list(map(start, ports))
    load = Load([replica.url for replica in replicas], key)
    stack.callback(load.close)
    for number in range(KILLS):
        load.goes_on()
        replicas[number % 2].process.kill()
        replicas[number % 2].process.wait()
        replicas[number % 2] = start(ports[number % 2])
    postgres.stop("immediate")
    time.sleep(2)
    postgres.start()
    load.goes_on()

    before_backup = dict(load.acknowledged)
    reticent("backup", folder / "first", *places)
    erased = set(list(before_backup.values())[:: len(before_backup) // ERASED])
    for patient in erased:
        reticent("records", "erase", "--patient", patient, *places)
    reticent("keys", "revoke", "leaked", *records)
    with psycopg.connect(location) as slip:
        lost = slip.execute("DELETE FROM predictions WHERE id < %s", [max(before_backup)]).rowcount
    (folder / "models/clinic").rename(folder / "lost-model")
    load.goes_on()
    restored = reticent("restore", folder / "first", *places)
    load.goes_on()
    with httpx.Client(base_url=replicas[0].url, trust_env=False) as client:
        refused = ask(client, headers=bearer(leaked)).status_code == 401
    load.close()
    live = stored(location)

    reticent("backup", folder / "second", *places)
    anew = "--models", folder / "new-models", "--records", postgres.new_database()
    blind = reticent("restore", folder / "first", *anew)
    reticent("restore", folder / "second", *anew)

    print(f"Replies: {dict(load.statuses)}.")
    print(f"{len(before_backup):,} before the backup, {len(erased)} erased, {lost:,} deleted.")
    due = {name: p for name, p in load.acknowledged.items() if p not in erased}
    return {
        "Every acknowledged prediction is there": due.items() <= live.items(),
        "Nobody erased has returned": erased.isdisjoint(live.values()),
        "The revoked key is still refused": refused,
        "The model's folder is back": (folder / "models/clinic").is_dir(),
        "The restore over live records had nothing to warn of": not restored.stderr,
        "One into an empty database said what it cannot know": "later_changes" in blind.stderr,
        "With the later backup too, it equals the live records": stored(anew[3]) == live,
        "No reply was other than 200 or 503": {s for s in load.statuses if type(s) is int}
        <= {200, 503},
    }


if __name__ == "__main__":
    run(drill, strain)
