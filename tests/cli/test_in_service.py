"""The commands that look after a model in service."""

import json
import subprocess
import time

import pytest

from reticent.persistence.storage import load_model
from reticent.persistence.versions import versions
from reticent.records.db.store import Store
from tests.support import (
    QUICK_RULE,
    command,
    eventually,
    features_of,
    make_records,
    newcomers,
    parse_csv,
    record,
    run,
    serving,
    write_csv,
)


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A working folder with a model trained by command, and its records."""
    monkeypatch.chdir(tmp_path)
    table = write_csv(tmp_path / "cohort.csv", make_records(200))
    run(
        "train",
        table,
        "--target",
        "outcome",
        "--id",
        "id",
        "--rule",
        QUICK_RULE,
        "--out",
        "models/m",
    )
    with Store("records/records.db") as store:
        yield lambda patients, **how: record(
            store, load_model(tmp_path / "models/m"), patients, **how
        )


def test_an_export_filled_in_comes_back_as_outcomes(site, tmp_path):
    patients = newcomers(40, 1)
    entries = site(patients, report=False)
    run("records", "export", "--out", "all.csv")
    rows = parse_csv((tmp_path / "all.csv").read_text())
    for row, patient in zip(rows[:30], patients, strict=False):
        row["outcome"] = patient["outcome"].upper()
    bad = write_csv(tmp_path / "bad.csv", [*rows[:5], rows[5] | {"outcome": "SECRET"}])
    assert run("records", "import-outcomes", bad, status=1).stderr == (
        "Error: bad.csv, row 7, column 'outcome': expected one of 'stable', 'converter'.\n"
        "Nothing was imported.\n"
    )
    filled = write_csv(tmp_path / "filled.csv", rows)
    for expected in (
        "30 recorded, 0 corrected, 0 unchanged",
        "0 recorded, 0 corrected, 30 unchanged",
    ):
        assert (
            run("records", "import-outcomes", filled).stdout
            == f"{expected}, 10 without an outcome.\n"
        )
    shown = json.loads(run("records", "show", entries[0].id).stdout)
    assert (shown["patient"], shown["outcome"]) == ("1-000", "converter")
    assert run("records", "erase", "--patient", "1-000").stdout == "Predictions erased: 1.\n"
    assert json.loads(run("records", "list", "--patient", "1-000").stdout)["predictions"] == []
    time.sleep(1)
    assert (
        run("records", "prune", "--older-than", "1s", "--dry-run").stdout
        == "Predictions to remove: 39.\n"
    )
    assert run("records", "prune", "--older-than", "1y").stdout == "Predictions removed: 0.\n"
    assert len(json.loads(run("records", "removals").stdout)) == 1
    assert (
        "would be lost" in run("records", "export", "--out", "records/records.db", status=1).stderr
    )
    assert (
        "There are no records at" in run("records", "list", "--records", "typo.db", status=1).stderr
    )


def test_monitor_prints_what_the_route_gives(site, tmp_path):
    site(newcomers(150, 1))
    quiet = run("monitor", "models/m", "--fail-on-alarm").stdout
    assert "150 predictions for 150 patients" in quiet
    assert quiet.count("no alarm") == 2
    site(newcomers(150, 2, labels=("converter", "stable")))
    assert (
        "threshold: ALARM after" in run("monitor", "models/m", "--fail-on-alarm", status=3).stdout
    )
    with serving(tmp_path, "serve") as server:
        served = server.client.get("/models/m/monitoring").json()
    assert json.loads(run("monitor", "models/m", "--json", "--version", 1).stdout) == served


def test_refresh_publishes_rejects_and_respects_a_rollback(site, tmp_path):
    site(newcomers(200, 1))
    assert run("refresh", "models/m", "--window", 250).stdout.startswith("published: Fitted on 250")
    assert run("refresh", "models/m").stdout.startswith("up_to_date")
    assert "refresh of 0001-" in run("versions", "models/m").stdout
    run("rollback", "models/m")
    assert "none before it" in run("rollback", "models/m", status=1).stderr
    assert run("refresh", "models/m").stdout.startswith("held")
    site(newcomers(200, 2, labels=("converter", "stable")) + newcomers(100, 3))
    assert run("refresh", "models/m", "--resume", "--window", 200, status=3).stdout.startswith(
        "rejected"
    )
    (tmp_path / "cohort.csv").unlink()
    assert "--records-only" in run("refresh", "models/m", "--resume", status=1).stderr
    assert (
        "length of time"
        in run("refresh", "models/m", "--resume", "--window", "soon", status=1).stderr
    )


@pytest.mark.slow
def test_refresh_every_keeps_following(site, tmp_path):
    with subprocess.Popen(
        command("refresh", "models/m", "--every", "0.2s", "--jobs", 1),
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            assert process.stdout.readline().startswith("waiting")
            for seed in (1, 2):
                site(newcomers(200, seed))
                eventually(lambda seed=seed: len(versions(tmp_path / "models/m")) > seed)
        finally:
            process.terminate()
    assert process.returncode == 0


@pytest.mark.slow
@pytest.mark.parametrize("step", ["write_private", "publish"])
@pytest.mark.parametrize(
    "job",
    [
        "refresh models/m",
        f"train cohort.csv --target outcome --id id --rule {QUICK_RULE} --out models/m",
    ],
)
def test_a_kill_while_saving_leaves_the_old_version_serving(site, tmp_path, job, step):
    site(newcomers(200, 1))
    old = load_model(tmp_path / "models/m").version
    dying = (
        "import os; from reticent.cli import main; from reticent.persistence import storage;"
        f"storage.{step} = lambda *_: os.kill(os.getpid(), 9); main()"
    )
    request = {"patients": [{"features": features_of(make_records(1)[0])}]}
    with serving(tmp_path, "serve") as server:
        killed = subprocess.run(
            [command()[0], "-c", dying, *job.split(), "--jobs", "1"], timeout=120, check=False
        )
        assert killed.returncode == -9
        assert server.client.post("/predict", json=request).json()["version"] == old
    assert load_model(tmp_path / "models/m").version == old


def test_the_table_that_a_version_was_published_from_is_read_next_time(site, tmp_path):
    write_csv(tmp_path / "later.csv", make_records(200) + newcomers(200, 1))
    assert run("refresh", "models/m", "later.csv").stdout.startswith("published")
    assert load_model(tmp_path / "models/m").model.metadata.study.data.name == "later.csv"
    assert run("refresh", "models/m").stdout.startswith("up_to_date")
