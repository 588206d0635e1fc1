"""Doing a stream of work on every core, with only a few pieces in hand at any time."""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future
from typing import Any, TypeVar

from reticent.errors import ReticentError

Piece = TypeVar("Piece")
Result = TypeVar("Result")

SECONDS_ALONE = 2.0
"""Work that is done by then is not worth starting processes for."""

_ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")}

_work: Callable[[Any], Any]


def in_order(
    work: Callable[[Piece], Result], pieces: Iterable[Piece], jobs: int | None
) -> Iterator[Result]:
    """Not through joblib's ``Parallel``, whose results pile up if they are taken slowly."""
    from joblib import cpu_count
    from joblib.externals.loky import ProcessPoolExecutor

    jobs, pieces, spent = jobs or cpu_count(), iter(pieces), 0.0
    while jobs == 1 or spent < SECONDS_ALONE:
        if (piece := next(pieces, None)) is None:
            return
        start = time.process_time()
        result = work(piece)
        spent += time.process_time() - start
        yield result
    pool = ProcessPoolExecutor(
        jobs, initializer=_start, initargs=(work, os.getpid()), env=_ONE_THREAD
    )
    waiting: deque[Future[Result]] = deque()
    try:
        for piece in pieces:
            waiting.append(pool.submit(_do, piece))
            if len(waiting) > 2 * jobs:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    except BrokenExecutor:
        raise ReticentError("A worker process was killed, perhaps for lack of memory.") from None
    finally:
        pool.shutdown()


def _start(work: Callable[[Any], Any], parent: int) -> None:
    global _work
    _work = work
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers it
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()


def _end_with(parent: int) -> None:
    """On Windows a process keeps its parent's id, so there this waits for ever."""
    while os.name == "nt" or os.getppid() == parent:
        time.sleep(1)
    os._exit(1)


def _do(piece: Any) -> Any:
    return _work(piece)
