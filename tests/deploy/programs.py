"""The programs that read the deployment files."""

import os
import shutil
import subprocess

from tests.support import ROOT, lacking

DEPLOY = ROOT / "deploy"


def output_of(program, *arguments, folder=ROOT, shell=None):
    """Run a program that must succeed, without the settings of whoever runs the tests."""
    if shutil.which(program) is None:
        lacking(f"{program} is not on the PATH")
    theirs = ("RETICENT_", "COMPOSE_", "POSTGRES_", "MAKE")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(theirs)}
    done = subprocess.run(
        [program, *arguments],
        cwd=folder,
        env=environment | (shell or {}),
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
