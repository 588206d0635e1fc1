"""The ``reticent`` command, and how it sets up its process."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_OBJECTS_BETWEEN_ROUNDS, _OBJECTS_WHILE_STARTING = 500_000, 50_000


def main() -> None:
    # Before numpy loads. Work is spread over processes, and each needs one numeric thread.
    for library in ("OMP", "OPENBLAS", "MKL"):
        os.environ.setdefault(f"{library}_NUM_THREADS", "1")
    # Arrow's own allocator would keep what numpy could use next.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")

    # Imports make many objects and little garbage, so the collector would search them in vain.
    gc.set_threshold(_OBJECTS_WHILE_STARTING)
    from reticent.cli.app import make_app, run

    app = make_app(sys.argv[1:])
    gc.freeze()
    run(app)


@contextmanager
def rarely_collecting() -> Iterator[None]:
    """A large table's rows hold no cycles, and searching them takes a third of a command's time."""
    usual = gc.get_threshold()
    gc.set_threshold(_OBJECTS_BETWEEN_ROUNDS)
    try:
        yield
    finally:
        gc.set_threshold(*usual)
