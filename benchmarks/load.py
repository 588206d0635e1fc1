"""Starting a server on loopback, and loading it with wrk."""

import json
import os
import re
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx

from reticent.cohort.simulation import MCI_STUDY, simulate_mci

_SCRIPT = """
wrk.method = "POST"
wrk.headers["Content-Type"] = "application/json"
local bodies, sent = {}, 0
function init(arguments)
  for line in io.lines(arguments[1]) do bodies[#bodies + 1] = wrk.format(nil, nil, nil, line) end
end
function request() sent = sent + 1; return bodies[sent % #bodies + 1] end
function done(summary, latency)
  local e = summary.errors
  io.write(string.format("RESULT %d %d %d %d\\n", summary.requests, summary.duration,
    latency:percentile(99), e.status + e.timeout + e.read + e.write + e.connect))
end
"""


@dataclass(frozen=True)
class Load:
    requests: int
    per_second: float
    p99_ms: float


@dataclass(frozen=True)
class Running:
    url: str
    process: subprocess.Popen[bytes]
    folder: Path
    log: Path

    def load(self, bodies: list[str], seconds: int, connections: int = 8) -> Load:
        script, requests = self.folder / "load.lua", self.folder / "bodies"
        script.write_text(_SCRIPT)
        requests.write_text("\n".join(bodies))
        flags = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "60s", "-s", str(script)]
        command = ["wrk", *flags, f"{self.url}/predict", "--", str(requests)]
        output = subprocess.check_output(command, text=True)
        count, microseconds, p99, failed = map(int, output.partition("RESULT")[2].split())
        if failed:
            raise SystemExit(f"{failed} requests failed:\n{output}")
        return Load(count, count / microseconds * 1e6, p99 / 1000)

    def megabytes(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(r"VmRSS:\s*(\d+)", status)[0]) / 1024

    def drain(self) -> None:
        """Wait for the requests that wrk left behind, which would slow the next measurement."""
        last = None
        while (ticks := self._ticks()) - 1 > (last or 0):
            last = ticks
            time.sleep(0.2)

    def _ticks(self) -> int:
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return int(fields[11]) + int(fields[12])


@contextmanager
def running(folder: Path, *arguments: str, port: int = 0) -> Iterator[Running]:
    with socket.create_server(("127.0.0.1", port)) as probe:
        port = probe.getsockname()[1]
    one_thread = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL")}
    command = [sys.executable, "-W", "ignore", "-m", *arguments, "--port", str(port)]
    url = f"http://127.0.0.1:{port}"
    log = folder / f"{port}.log"
    with (
        log.open("wb") as file,
        subprocess.Popen(command, env=os.environ | one_thread, stderr=file) as process,
    ):
        try:
            while not _answers(url):
                if process.poll() is not None:
                    raise SystemExit(f"{' '.join(command)} ended at once:\n{log.read_text()}")
                time.sleep(0.2)
            yield Running(url, process, folder, log)
        finally:
            process.terminate()


def bodies(model: str, patients: int, count: int) -> list[str]:
    """Requests for simulated patients, all different."""
    people = [
        {"id": record["id"], "features": {name: record[name] for name in MCI_STUDY.features}}
        for record in simulate_mci(patients * count, seed=1).records
    ]
    groups = (people[start : start + patients] for start in range(0, len(people), patients))
    return [json.dumps({"model": model, "patients": group}) for group in groups]


def _answers(url: str) -> bool:
    try:
        return bool(httpx.get(f"{url}/health/live", trust_env=False))
    except httpx.TransportError:
        return False
