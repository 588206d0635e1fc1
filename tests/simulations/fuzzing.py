"""Schemathesis against a server's own OpenAPI document."""

import subprocess
import sys
from pathlib import Path

CHECKS = (
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_schema_conformance",
)


def fuzz(url: str, folder: Path, examples: int, seed: int, phases: str) -> int:
    program = Path(sys.executable).with_name("schemathesis")
    flags = {
        "--checks": ",".join(CHECKS),
        "--phases": phases,
        "--max-examples": examples,
        "--seed": seed,
        "--request-timeout": 30,
        "--suppress-health-check": "all",
    }
    arguments = [str(part) for flag in flags.items() for part in flag]
    return subprocess.call([program, "run", f"{url}/openapi.json", *arguments], cwd=folder)
