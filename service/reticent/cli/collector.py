"""Sparing a command that reads a large table the garbage collector's usual rounds."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_OBJECTS_BETWEEN_ROUNDS = 500_000


@contextmanager
def rarely_collecting() -> Iterator[None]:
    """Rows hold no cycles, and searching them for some takes a third of such a command's time."""
    usual = gc.get_threshold()
    gc.set_threshold(_OBJECTS_BETWEEN_ROUNDS)
    try:
        yield
    finally:
        gc.set_threshold(*usual)
