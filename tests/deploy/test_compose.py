"""What Docker Compose makes of the compose file. benchmarks/container.sh runs the result."""

import json
import os
import shutil
from unittest import mock

import pytest

from reticent.serving.settings import Settings
from tests.deploy.programs import output_of
from tests.support import ROOT

INSIDE = {"RETICENT_HOST": "0.0.0.0", "RETICENT_PORT": "8000", "RETICENT_MODELS": "/models"}


@pytest.fixture
def compose(tmp_path):
    """Return the server and the tools, given the lines of .env and the shell's variables."""
    shutil.copy(ROOT / "docker-compose.yml", tmp_path)

    def services(*lines, **shell):
        if lines:
            (tmp_path / ".env").write_text("\n".join(lines))
        words = "--profile", "*", "config", "--format", "json"
        found = json.loads(output_of("docker-compose", *words, folder=tmp_path, shell=shell))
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


def test_the_databases_password_is_kept_from_the_server(compose):
    assert "hunter2" not in json.dumps(compose("POSTGRES_PASSWORD=hunter2"))


def test_the_tools_have_the_servers_image_and_user_and_alone_write_models(compose):
    server, tools = compose("RETICENT_UID=4321", "RETICENT_GID=55", "RETICENT_BACKUP_FOLDER=/mnt/b")
    assert server["image"] == tools["image"]
    assert server["user"] == tools["user"] == "4321:55"
    assert writable(server) == {"/models": False, "/config": False, "/records": True}
    assert writable(tools) == writable(server) | {"/models": True, "/backups": True}
    assert {each["target"]: each["source"] for each in tools["volumes"]}["/backups"] == "/mnt/b"


def test_make_up_leaves_its_user_for_later_commands(compose, tmp_path):
    docker = tmp_path / "docker"
    docker.write_text("#!/bin/sh\n")
    docker.chmod(0o755)
    (tmp_path / ".env").write_text("RETICENT_GID=55")  # with no end to the line
    shell = {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    for _ in range(2):
        output_of("make", "--file", ROOT / "Makefile", "up", folder=tmp_path, shell=shell)
    assert (tmp_path / ".env").read_text().split() == [
        "RETICENT_GID=55",
        f"RETICENT_UID={os.getuid()}",
    ]
    assert compose()[1]["user"] == f"{os.getuid()}:55"
