"""The container's health check. benchmarks/container.sh also tries it with keys and TLS."""

import subprocess
import sys

from tests.support import free_port, serving


def probe(port):
    return subprocess.run(
        [sys.executable, "-m", "reticent.cli.probe"],
        env={"RETICENT_PORT": str(port)},
        capture_output=True,
        text=True,
        check=False,
    )


def test_only_a_server_with_a_model_is_healthy(server, tmp_path):
    assert probe(server.port).returncode == 0
    assert probe(free_port()).stderr.startswith("No answer on 127.0.0.1")
    with serving(tmp_path, "serve", "--models", tmp_path) as empty:
        result = probe(empty.port)
    assert result.returncode == 1
    assert "not_ready" in result.stderr
