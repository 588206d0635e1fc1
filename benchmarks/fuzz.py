"""schemathesis against the live demo's OpenAPI schema: no 500, traceback, hang or stray reply.

python -m benchmarks.fuzz [--examples N] [--seed N]
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.load import running
from tests.simulations.fuzzing import fuzz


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
