"""Reticent installed outside the checkout, and what a user would first try with it."""

import json
import os
import re
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import urljoin

import httpx

CHECKOUT = Path(__file__).parents[1]
STUDY = "simulated-study.toml"

_PATIENCE_SECONDS = 900
_LINKS = re.compile(
    r"""(?:src=|href=|from |import |url: )["']([^"'#:]+\.(?:js|css|svg|png|json))["']"""
)
_CLIENT = """
import sys, reticent
with reticent.Client(sys.argv[1]) as client:
    names = [feature.name for feature in client.model("mci").features]
    patient = {name: value for name, value in %r.items() if name in names}
    (answer,) = client.predict([patient], model="mci", threshold=0.6).predictions
    client.report_outcomes({answer.prediction_id: "cMCI"})
    assert client.record(answer.prediction_id).outcome == "cMCI"
    assert [record.prediction_id for record in client.records()] == [answer.prediction_id]
    client.monitoring("mci")
    print(answer.predicted_class)
"""


def require(held: object, otherwise: str) -> None:
    if not held:
        raise SystemExit(f"FAILED  {otherwise}")


def passed(what: str) -> None:
    print(f"ok      {what}", flush=True)


def run(*command: object, folder: Path | None = None, status: int = 0) -> tuple[str, str]:
    """Return a command's standard output and standard error."""
    words = [str(word) for word in command]
    done = subprocess.run(
        words,
        cwd=folder,
        env=_environment(),
        capture_output=True,
        text=True,
        timeout=_PATIENCE_SECONDS,
        check=False,
    )
    clean = done.returncode == status and "Traceback" not in done.stderr
    require(clean, f"{' '.join(words)}\n{done.stderr[-4000:]}")
    return done.stdout, done.stderr


def clone(folder: Path) -> Path:
    """The last commit, without whatever else lies in the checkout."""
    run("git", "clone", "--quiet", CHECKOUT, folder / "source")
    return folder / "source"


def _environment() -> dict[str, str]:
    plain = {k: v for k, v in os.environ.items() if not k.startswith(("RETICENT_", "PYTHON"))}
    return plain | {"RETICENT_SECRETS": "secrets"}  # in the installation's folder, not at home


@dataclass(frozen=True)
class Installation:
    """A folder with a virtual environment and a copy of the examples."""

    folder: Path

    @classmethod
    def with_pip(cls, folder: Path, python: object, package: object) -> Self:
        shutil.copytree(CHECKOUT / "examples", folder)
        run(python, "-m", "venv", folder / "venv")
        run(cls(folder).python, "-m", "pip", "install", package)
        return cls(folder)

    @classmethod
    def with_uv(cls, folder: Path, python: object, *arguments: object) -> Self:
        shutil.copytree(CHECKOUT / "examples", folder)
        run("uv", "venv", "--python", python, folder / "venv")
        run("uv", "pip", "install", "--python", cls(folder).python, *arguments)
        return cls(folder)

    @property
    def python(self) -> Path:
        return self.folder / "venv/bin/python"

    def reticent(self, *arguments: object, status: int = 0) -> tuple[str, str]:
        return run(self.folder / "venv/bin/reticent", *arguments, folder=self.folder, status=status)

    def versions(self, *packages: str) -> str:
        script = (
            "import sys, importlib.metadata as m; print('Python', sys.version.split()[0], end='');"
            "[print(',', name, m.version(name), end='') for name in sys.argv[1:]]"
        )
        return run(self.python, "-c", script, *packages)[0]

    @contextmanager
    def serving(self, *arguments: object) -> Iterator[httpx.Client]:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        command = [str(w) for w in (self.folder / "venv/bin/reticent", *arguments, "--port", port)]
        log = self.folder / "server.log"
        with (
            log.open("wb") as file,
            subprocess.Popen(command, cwd=self.folder, env=_environment(), stderr=file) as server,
            httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as http,
        ):
            try:
                deadline = time.monotonic() + _PATIENCE_SECONDS
                while not _is_ready(http):
                    require(server.poll() is None and time.monotonic() < deadline, log.read_text())
                    time.sleep(0.3)
                yield http
            finally:
                server.terminate()
                server.wait()
                require("Traceback" not in log.read_text(), log.read_text())

    def check_demo(self) -> None:
        """The README's request, both pages, and the client, on records that start from nothing."""
        readme = (CHECKOUT / "README.md").read_text()
        request = json.loads(re.findall(r"-d '(\{.*?\})'", readme, re.DOTALL)[0])
        with self.serving("demo") as http:
            script = _CLIENT % request["patients"][0]["features"]
            by_client = run(self.python, "-c", script, http.base_url, folder=self.folder)[0]
            reply = http.post("/predict", json=request)
            require(reply.is_success, reply.text)
            answer = reply.json()["predictions"][0]
            require(answer["predicted_class"] == by_client.strip() == "cMCI", reply.text)
            refused = http.post("/predict", json={"patients": 1})
            require(refused.status_code == 422, refused.text)
            page, docs = _fetch_all(http, "/"), _fetch_all(http, "/docs")
        shipped = {path.name for path in self.folder.glob("venv/**/reticent/api/page/**/*.*")}
        unused = shipped - {Path(path).name for path in page} - {"index.html"}
        require(shipped and not unused, f"the page never loads {unused}")
        require("/openapi.json" in docs, "/docs names no schema")
        passed(
            f"demo: cMCI at {answer['uncertainty_estimate']:.3f}, the client and its records, "
            f"{len(page)} files of the page and {len(docs)} of /docs"
        )

    def check_report(self) -> None:
        self.reticent("evaluate", STUDY, "--quick", "--out", "report")
        page = (self.folder / "report/report.html").read_text()
        require("<svg" in page or "data:image" in page, "the report has no figure")
        passed(f"evaluate --quick: {len(list(self.folder.glob('report/*')))} files")


def _is_ready(http: httpx.Client) -> bool:
    try:
        return http.get("/health/ready").is_success
    except httpx.TransportError:
        return False


def _fetch_all(http: httpx.Client, start: str) -> list[str]:
    """Fetch a page, what it links to and what our scripts import; return their paths."""
    paths = [start]
    for path in paths:
        reply = http.get(path)
        require(reply.is_success and reply.content, f"{path} gave {reply.status_code}")
        if path == start or path.startswith("/page/"):
            paths += {urljoin(path, link) for link in _LINKS.findall(reply.text)} - set(paths)
    return paths
