"""What Docker Compose makes of the compose file. benchmarks/container.sh runs the result."""

import json
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from unittest import mock

import psycopg
import pytest

from reticent.persistence.site_secrets import secrets_folder
from reticent.serving.settings import Settings
from tests.deploy.programs import output_of
from tests.postgres import running_postgres
from tests.support import ROOT, run, serving

INSIDE = {"RETICENT_HOST": "0.0.0.0", "RETICENT_PORT": "8000", "RETICENT_MODELS": "/models"}
INSIDE["RETICENT_SECRETS"] = "/secrets"


def project_in(folder, *flags, **shell):
    words = *flags, "config", "--format", "json"
    return json.loads(output_of("docker-compose", *words, folder=folder, shell=shell))


def make(target, folder):
    """With a `docker` that only notes what it was asked."""
    docker = folder / "docker"
    docker.write_text('#!/bin/sh\necho "$@" >asked\n')
    docker.chmod(0o755)
    shell = {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}", "HOME": str(folder)}
    return output_of("make", "--file", ROOT / "Makefile", target, folder=folder, shell=shell)


@pytest.fixture
def compose(tmp_path):
    """Return the server and the tools, given the lines of .env and the shell's variables."""
    shutil.copy(ROOT / "docker-compose.yml", tmp_path)
    (tmp_path / "deploy").mkdir()
    shutil.copy(ROOT / "deploy/compose.records.yml", tmp_path / "deploy")

    def services(*lines, **shell):
        if lines:
            (tmp_path / ".env").write_text("\n".join(lines))
        found = project_in(tmp_path, "--profile", "*", **shell)
        return found["services"]["reticent"], found["services"]["tools"]

    return services


def settings_of(service):
    given = {name: value for name, value in service["environment"].items() if value is not None}
    with mock.patch.dict(os.environ, given, clear=True):
        return Settings()


def published(service):
    (port,) = service["ports"]
    return port["host_ip"], port["published"], port["target"]


def writable(service):
    return {volume["target"]: not volume.get("read_only") for volume in service["volumes"]}


def test_with_no_settings_it_needs_no_key_and_only_the_host_can_reach_it(compose):
    server, _ = compose()
    settings = settings_of(server)
    assert published(server) == ("127.0.0.1", "8000", 8000)
    assert settings.allow_unauthenticated
    assert not settings.require_auth
    assert not settings.production
    assert settings.records == "/records/records.db"


def test_every_setting_reaches_the_server_and_the_tools(compose):
    names = {f"RETICENT_{name.upper()}" for name in [*Settings.model_fields, "not_yet_invented"]}
    given = {name: name.lower() for name in names - INSIDE.keys()}
    for service in compose(*(f"{name}={value}" for name, value in given.items())):
        arrived = {name: service["environment"].get(name) for name in given}
        assert arrived == given | {"RETICENT_ALLOWED_HOSTS": "reticent,reticent_allowed_hosts"}


def test_the_hosts_port_address_and_folder_do_not_move_the_containers(compose):
    server, _ = compose("RETICENT_PORT=9000", "RETICENT_HOST=10.0.0.7", "RETICENT_MODELS=mine")
    assert published(server) == ("127.0.0.1", "9000", 8000)
    assert {name: server["environment"][name] for name in INSIDE} == INSIDE


def test_the_shell_wins_over_the_file(compose):
    shell = {"RETICENT_WORKERS": "3", "RETICENT_RETENTION": "9y", "RETICENT_PRODUCTION": "true"}
    server, _ = compose("RETICENT_WORKERS=2", RETICENT_RECORDS="/records/other.db", **shell)
    assert shell.items() <= server["environment"].items()
    assert settings_of(server).records == "/records/other.db"


def test_publishing_on_another_address_requires_a_credential(compose):
    server, _ = compose("RETICENT_PUBLISH_HOST=0.0.0.0")
    assert published(server)[0] == "0.0.0.0"
    assert settings_of(server).require_auth


@pytest.mark.parametrize("password", ["p@ss/w:rd%40 #1", ""])
def test_with_a_password_even_an_empty_one_nothing_is_left_on_sqlite(compose, password):
    for service in (
        *compose(POSTGRES_PASSWORD=password),
        *compose(f"POSTGRES_PASSWORD='{password}'"),
    ):
        assert settings_of(service).records == "postgresql://reticent@postgres/reticent"
        assert service["environment"]["PGPASSWORD"] == password


def test_records_that_are_named_win_over_the_profiles(compose):
    url = "postgresql://reticent:mine@postgres/other"
    lines = "COMPOSE_PROFILES=postgres", "POSTGRES_PASSWORD=mine", f"RETICENT_RECORDS={url}"
    assert [settings_of(service).records for service in compose(*lines)] == [url, url]


def test_the_database_has_no_default_password_and_no_published_port(compose, tmp_path):
    project = project_in(tmp_path, "--profile", "postgres")
    database = project["services"]["postgres"]
    (secret,) = (each["source"] for each in database["secrets"])
    assert project["secrets"][secret]["environment"] == "POSTGRES_PASSWORD"
    assert database["environment"] == {
        "POSTGRES_USER": "reticent",
        "POSTGRES_PASSWORD_FILE": f"/run/secrets/{secret}",
    }
    assert "ports" not in database


@pytest.mark.parametrize("backups", ["", "/mnt/backups", "../backups"])
def test_selinux_shares_the_checkouts_folders_and_relabels_no_other(compose, tmp_path, backups):
    labels = {
        (volume["source"], volume.get("bind", {}).get("selinux"))
        for service in compose(f"RETICENT_BACKUP_FOLDER={backups}")
        for volume in service["volumes"]
        if volume["type"] == "bind"
    }
    assert labels == {
        (str(tmp_path / "models"), "z"),
        (str(tmp_path / "config"), "z"),
        (str(Path.home() / ".reticent-secrets"), "z"),
        (os.path.normpath(tmp_path / (backups or "backups")), None if backups else "z"),
    }


def test_a_named_folder_of_secrets_keeps_its_labels_and_the_server_only_reads_it(compose):
    services = compose("RETICENT_SECRETS=/etc/shared")
    for service in services:
        (mount,) = (each for each in service["volumes"] if each["source"] == "/etc/shared")
        assert "selinux" not in mount.get("bind", {})
    assert [writable(service)["/secrets"] for service in services] == [False, True]


def test_the_tools_have_the_servers_image_and_user_and_alone_write_models(compose):
    server, tools = compose("RETICENT_UID=4321", "RETICENT_GID=55", "RETICENT_BACKUP_FOLDER=/mnt/b")
    assert server["image"] == tools["image"]
    assert server["user"] == tools["user"] == "4321:55"
    assert writable(server) == {
        "/models": False,
        "/secrets": False,
        "/config": False,
        "/records": True,
    }
    assert writable(tools) == writable(server) | {
        "/models": True,
        "/secrets": True,
        "/backups": True,
    }
    assert {each["target"]: each["source"] for each in tools["volumes"]}["/backups"] == "/mnt/b"


@pytest.mark.parametrize("named", ["", "/srv/secrets"])
def test_the_containers_have_the_secrets_of_the_hosts_own_commands(compose, monkeypatch, named):
    monkeypatch.setenv("RETICENT_SECRETS", named)
    for service in compose(RETICENT_SECRETS=named):
        mounts = {each["target"]: each["source"] for each in service["volumes"]}
        assert mounts[service["environment"]["RETICENT_SECRETS"]] == str(secrets_folder())


def test_make_up_leaves_its_user_for_later_commands(compose, tmp_path):
    (tmp_path / ".env").write_text("RETICENT_GID=55")  # with no end to the line
    for _ in range(2):
        make("up", tmp_path)
    assert (tmp_path / ".env").read_text().split() == [
        "RETICENT_GID=55",
        f"RETICENT_UID={os.getuid()}",
    ]
    assert compose()[1]["user"] == f"{os.getuid()}:55"
    assert (tmp_path / ".reticent-secrets").stat().st_mode & 0o777 == 0o700


def test_make_up_postgres_makes_a_private_password_once(compose, tmp_path):
    def password():
        shown = make("up-postgres", tmp_path)
        services = project_in(tmp_path)["services"]
        assert services.keys() == {"reticent", "postgres"}
        found = services["reticent"]["environment"]["PGPASSWORD"]
        assert found not in shown
        return found

    first = password()
    assert (len(first), password()) == (48, first)
    (tmp_path / ".env").write_text("")
    (tmp_path / ".env").chmod(0o644)
    assert password() != first
    assert (tmp_path / ".env").stat().st_mode & 0o777 == 0o600
    assert (tmp_path / "asked").read_text() == "compose --profile postgres up --build\n"


@pytest.mark.database
def test_the_server_the_tools_and_a_backup_all_use_postgresql(compose, tmp_path, models):
    make("up-postgres", tmp_path)
    services = compose()
    password = services[0]["environment"]["PGPASSWORD"]
    with running_postgres() as postgres:
        # As the database's image does, with POSTGRES_USER and the secret.
        with psycopg.connect(postgres.new_database(), autocommit=True) as connection:
            connection.execute(f"CREATE ROLE reticent LOGIN PASSWORD '{password}'")
            connection.execute("CREATE DATABASE reticent OWNER reticent")
        (postgres.folder / "data/pg_hba.conf").write_text("host all all 127.0.0.1/32 scram-sha-256")
        postgres.stop()
        postgres.start()
        # libpq's variables stand in for the containers' network, on which `postgres` is a host.
        here = {"PGHOSTADDR": "127.0.0.1", "PGPORT": str(postgres.port)}
        here |= {"RETICENT_MODELS": str(models), "RETICENT_HOST": "127.0.0.1"}
        server, tools = ({k: v for k, v in s["environment"].items() if v} | here for s in services)

        key = run("keys", "create", "ward", environment=tools).stdout.strip()
        with serving(tmp_path, "serve", "--demo-if-empty", environment=server) as running:
            request = {"model": "clinic", "patients": [{"id": "a1", "features": {"age": 70}}]}
            reply = running.client.post("/predict", json=request, headers={"X-API-Key": key})
            assert reply.status_code == 200
        run("backup", tmp_path / "backups", environment=tools)
        wrong = run("keys", "list", environment=tools | {"PGPASSWORD": "wrong"}, status=1)
    assert "password authentication failed" in wrong.stderr
    assert "Keeping records at postgresql" in running.log.read_text()
    assert password not in running.log.read_text()
    (copy,) = tmp_path.rglob("*.db")
    assert copy.is_relative_to(tmp_path / "backups")
    with closing(sqlite3.connect(copy)) as backup:
        assert backup.execute("SELECT patient FROM predictions").fetchall() == [("a1",)]
