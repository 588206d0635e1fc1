"""The ``reticent`` command."""

import os


def main() -> None:
    # Before numpy loads. Work is spread over processes, and each needs one numeric thread.
    for library in ("OMP", "OPENBLAS", "MKL"):
        os.environ.setdefault(f"{library}_NUM_THREADS", "1")

    from reticent.cli.app import run

    run()
