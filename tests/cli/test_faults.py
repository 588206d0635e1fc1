"""Full disks, read-only folders and a port in use, each real, end in one clear line."""

import os
import resource
import socket
import subprocess
from pathlib import Path

import pytest

from reticent.records.db.store import Store
from tests.support import QUICK_RULE, command, free_port, make_records, run, write_csv

pytestmark = pytest.mark.slow  # nearly each starts Python anew

FLAGS = ("--target", "outcome", "--id", "id", "--rule", QUICK_RULE)
# Without this capability, permissions bind root as they do any owner.
AS_OWNER = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]


def refusal(folder, *arguments, room=resource.RLIM_INFINITY, stdout=subprocess.DEVNULL):
    """Run a command whose files may have ``room`` bytes each, and return its last words."""
    result = subprocess.run(
        [*(AS_OWNER if os.geteuid() == 0 else []), *command(*arguments)],
        cwd=folder,
        stdout=stdout,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ
        | {"RETICENT_JOBS": "1", "PYTHONDONTWRITEBYTECODE": "1", "PYTHONUNBUFFERED": ""},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
        timeout=240,
        check=False,
    )
    assert result.returncode == 1, result.stderr
    assert "Traceback" not in result.stderr
    last = result.stderr.splitlines()[-1]
    assert last.startswith("Error: ")
    return last


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def site(tmp_path, clinic):
    """A folder with a cohort and two versions of a model."""
    write_csv(tmp_path / "cohort.csv", make_records(80))
    for _ in range(2):
        clinic.save(tmp_path / "models/clinic")
    return tmp_path


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            ("train", "cohort.csv", *FLAGS, "--out", "models/clinic"),
            "save a model in models/clinic",
        ),
        (("predict", "models/clinic", "cohort.csv", "--out", "answers.csv"), "write answers.csv"),
    ],
)
def test_a_full_disk_changes_nothing(site, arguments, message):
    (site / "answers.csv").write_text("yesterday's")
    before = contents(site)
    assert f"Cannot {message}: File too large" in refusal(site, *arguments, room=1000)
    assert contents(site) == before


def test_a_full_disk_leaves_the_last_report_whole(site):
    write_csv(site / "other.csv", make_records(100, seed=5))
    (site / "report").mkdir()
    (site / "report/report.html").write_text("yesterday's")
    before = contents(site)
    # There is room for the small tables, but not for the page with its figures.
    said = refusal(site, "validate", "models/clinic", "other.csv", "--out", "report", room=40_000)
    assert "Cannot write report/report.html: File too large" in said
    assert contents(site) == before


@pytest.mark.parametrize(
    "arguments", [("predict", "models/clinic", "cohort.csv"), ("versions", "models/clinic")]
)
def test_standard_output_on_a_full_disk(site, arguments):
    with (site / "redirected").open("w") as file:
        assert "File too large" in refusal(site, *arguments, room=10, stdout=file)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("train", "cohort.csv", *FLAGS, "--out", "models/clinic"), "is no writable folder"),
        (("refresh", "models/clinic", "cohort.csv"), "is no writable folder"),
        (("rollback", "models/clinic"), "rollback.json: Permission denied"),
    ],
)
def test_a_read_only_model(site, arguments, message):
    (site / "models/clinic").chmod(0o500)
    assert message in refusal(site, *arguments)


@pytest.mark.parametrize(
    ("locked", "records"), [("kept", "new.db"), ("kept", "old.db"), ("kept/old.db", "old.db")]
)
def test_a_server_does_not_start_on_records_that_it_cannot_write(site, locked, records):
    Store(site / "kept/old.db").close()
    (site / locked).chmod(0o500)
    said = refusal(site, "serve", "--port", free_port(), "--records", Path("kept", records))
    assert f"Cannot keep the records at {site / 'kept' / records}" in said


@pytest.mark.parametrize("name", ["serve", "demo"])
def test_a_port_in_use(site, name, monkeypatch):
    monkeypatch.chdir(site)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        last = run(name, "--port", port, status=1).stderr.splitlines()[-1]
    assert last.startswith("Error: ")
    assert f"port {port}: Address already in use" in last


def test_results_are_for_their_owner_alone_even_in_place_of_a_shared_file(tmp_path, models):
    table, out = write_csv(tmp_path / "new.csv", make_records(3)), tmp_path / "results.csv"
    for _ in range(2):
        run("predict", models / "clinic", table, "--out", out)
        assert out.stat().st_mode & 0o777 == 0o600
        out.chmod(0o644)
