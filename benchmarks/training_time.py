"""How long ``reticent train`` takes on 402 patients by 20 features, and ``make demo`` to answer.

python -m benchmarks.training_time [--beside FOLDER] [--rounds N] [--only train|demo]

The demo starts from a copy of the checkout in which nothing is installed, so it needs a package
index. With --beside, the two checkouts take turns. Each figure is the median of the rounds.
"""

import argparse
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

import httpx

from benchmarks.beside import HERE, Figures, checkouts, print_figures, using

COHORT = HERE / "examples" / "simulated-cohort.csv"
_DEMO_NEEDS = ("Makefile", "pyproject.toml", "README.md")
_MOST_DEMO_SECONDS = 900


def seconds(*arguments: object) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)
    return time.perf_counter() - start


def training(code: Path, folder: Path) -> Figures:
    figures = {"Importing scikit-learn, in seconds": seconds("-c", "import sklearn.ensemble")}
    with using(code):
        for rule in ("blend", "calibrated", "r1", "r2"):
            flags = ["--target", "outcome", "--id", "id", "--rule", rule, "--out", folder / rule]
            taken = seconds("-m", "reticent", "train", COHORT, *flags)
            figures[f"Training `{rule}`, in seconds"] = taken
    return figures


def demo(code: Path, folder: Path) -> Figures:
    for name in _DEMO_NEEDS:
        shutil.copy(code / name, folder)
    for name in ("service", "requirements"):
        shutil.copytree(code / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command, log = ["make", "demo", f"PORT={port}", f"PYTHON={sys.executable}"], folder / "log"
    clean = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    body = re.findall(r"-d '(\{.*?\})'", (code / "README.md").read_text(), re.DOTALL)[0]
    began = time.time()
    with (
        log.open("w") as file,
        subprocess.Popen(
            command, cwd=folder, env=clean, stdout=file, stderr=file, start_new_session=True
        ) as make,
    ):
        try:
            while not _answers(port, body):
                if make.poll() is not None or time.time() - began > _MOST_DEMO_SECONDS:
                    sys.exit(f"make demo gave no answer:\n{log.read_text()}")
                time.sleep(0.2)
            answered = time.time()
        finally:
            with suppress(ProcessLookupError):
                os.killpg(make.pid, signal.SIGTERM)
    installed = (folder / ".venv/.runtime").stat().st_mtime
    return {
        "`make demo` to the first answer, in seconds": answered - began,
        "Of which installing": installed - began,
    }


def _answers(port: int, body: str) -> bool:
    url, headers = f"http://127.0.0.1:{port}/predict", {"Content-Type": "application/json"}
    try:
        socket.create_connection(("127.0.0.1", port)).close()  # far cheaper than a new client
        reply = httpx.post(url, content=body, headers=headers, trust_env=False)
    except (ConnectionError, httpx.TransportError):
        return False
    if reply.is_client_error:
        sys.exit(f"The demo refused the README's first request: {reply.text}")
    return reply.is_success


def main() -> None:
    parts = {"train": training, "demo": demo}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--beside", type=Path, metavar="FOLDER")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=parts)
    flags = parser.parse_args()
    codes = checkouts(flags.beside)
    for part in (part for name, part in parts.items() if flags.only in (None, name)):
        rounds: list[list[Figures]] = [[] for _ in codes]
        for _ in range(flags.rounds):
            for code, found in zip(codes, rounds, strict=True):
                with tempfile.TemporaryDirectory() as folder:
                    found.append(part(code, Path(folder)))
        print_figures(
            [{t: median(each[t] for each in found) for t in found[0]} for found in rounds]
        )
        print()


if __name__ == "__main__":
    main()
