"""schemathesis against the live demo's OpenAPI schema: no 500, traceback, hang or stray reply.

python -m benchmarks.fuzz [--examples N] [--seed N]
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.load import running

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--examples", type=int, default=300, help="for each route")
    parser.add_argument("--seed", type=int, default=0)
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, running(Path(name), "reticent", "demo") as demo:
        status = fuzz(
            demo.url, demo.folder, flags.examples, flags.seed, "examples,coverage,fuzzing"
        )
        traceback = "Traceback" in demo.log.read_text() or "Unexpected" in demo.log.read_text()
    raise SystemExit("The server logged a fault." if traceback else status)


if __name__ == "__main__":
    main()
