"""The demo never answers for a site's own model, nor writes to its records.

tests/cli/test_commands.py trains it, and sees it give way to a model.
"""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from reticent.api.stand_in import Site
from reticent.cli import demo
from reticent.records import Caller
from reticent.records.db.store import Store
from reticent.records.demo import belongs_to_demo, give_to_demo
from reticent.records.maintenance.removal import prune
from reticent.serving.settings import Settings
from tests.support import eventually, free_port, run, serving

REQUEST = {"model": "mci", "patients": [{"features": {"age": 70, "mmse": 25}}]}


def test_a_key_ends_the_demo_and_a_site_that_lost_its_models_never_gets_it(tmp_path, models):
    folder, records = tmp_path / "models", tmp_path / "records/records.db"
    folder.mkdir()

    def create_key():
        eventually(lambda: any("demo is served" in f.read_text() for f in tmp_path.glob("*.log")))
        return run("keys", "create", "ward", "--records", records).stdout.strip()

    with ThreadPoolExecutor() as pool:
        key = pool.submit(create_key)  # while the demo is still training
        with serving(tmp_path, "serve", "--demo-if-empty") as server:
            server.client.headers["X-API-Key"] = key.result()
            assert server.client.post("/predict", json=REQUEST).status_code == 503
            shutil.copytree(models / "clinic", folder / "mci")
            eventually(lambda: server.client.post("/predict", json=REQUEST).status_code == 200)
            (served,) = server.client.get("/models").json()["models"]
    assert (served["name"], served["simulated"]) == ("mci", False)
    assert "since a key has been created" in server.log.read_text()

    shutil.rmtree(folder / "mci")
    with serving(tmp_path, "serve", "--demo-if-empty") as server:
        assert server.client.get("/health/ready").json()["error"]["code"] == "not_ready"
    assert "The demo is not served, since the records have been used" in server.log.read_text()

    said = run("demo", "--records", records, "--port", free_port(), status=1).stderr
    assert "have been used for patients, so the demo may not write to them" in said
    with Store(records) as store:
        assert prune(store, 0, Caller("test")) == 1
        sign = Site(Settings(models=folder), store).sign_of_use()
    assert sign == "the records have been used for patients"


@pytest.mark.parametrize("setting", ["production", "require_auth", "oidc", "cds_clients"])
def test_a_site_that_asks_for_credentials_is_in_use_though_its_volumes_are_new(tmp_path, setting):
    with Store(tmp_path / "records.db") as store:
        site = Site(Settings(models=tmp_path, **{setting: "true"}), store)
        assert site.sign_of_use() == "callers need credentials"


def test_a_damaged_model_or_a_missing_folder_is_not_an_empty_one(tmp_path, store):
    settings = Settings(models=tmp_path / "models")
    assert "cannot be read" in Site(settings, store).sign_of_use()
    (settings.models / "lost+found").mkdir(parents=True)
    site = Site(settings, store)
    assert site.sign_of_use() is None
    (settings.models / "mci").mkdir()
    assert site.sign_of_use() == f"there is a model in {settings.models}"
    (settings.models / "mci").rmdir()
    assert site.sign_of_use()


def test_the_demos_own_records_can_serve_it_again_but_never_a_site(store, models):
    for _ in range(2):
        give_to_demo(store)
    location = store.name.replace(":***@", "@")
    said = run("serve", "--models", models, "--records", location, status=1).stderr
    assert "belong to the demo. Name others with --records." in said


def test_the_demo_takes_its_records_from_the_flag_and_never_the_environment(tmp_path, monkeypatch):
    used = []
    monkeypatch.setattr(demo, "_train_apart", lambda *_, **__: None)
    monkeypatch.setattr(demo.server, "start_logs", lambda _: None)
    monkeypatch.setattr(demo.server, "serve", lambda settings: used.append(settings.records))
    own, named = tmp_path / "site.db", tmp_path / "named.db"
    (tmp_path / "url").write_text(str(own))
    for variable, value in {"RECORDS": own, "RECORDS_FILE": tmp_path / "url"}.items():
        run("demo", "--port", free_port(), environment={f"RETICENT_{variable}": str(value)})
    run("demo", "--port", free_port(), "--records", named)
    assert ["reticent-demo-" in location for location in used] == [True, True, False]
    assert not own.exists()
    with Store(named) as store:
        assert belongs_to_demo(store)
