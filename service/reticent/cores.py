"""A command's work on every core. The results keep their order, whatever the number of jobs."""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache, partial
from importlib import import_module
from itertools import count
from typing import Any, TypeVar

from reticent.errors import ReticentError

Piece = TypeVar("Piece")
Result = TypeVar("Result")

SECONDS_ALONE = 2.0
"""A stream that is done by then is not worth starting processes for."""

_IDLE_SECONDS = 300
_MOST_THREADS = 8  # Python's lock is held for a part of the work, so more would only wait for it
_ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")}

_work: Callable[[Any], Any]


def shared_out(
    tasks: Sequence[Callable[[], Result]], jobs: int | None, needs: Sequence[str]
) -> Iterator[Result]:
    """This process starts on the tasks at once. Others join it when they have imported ``needs``.

    That takes them seconds, which is as long as all the fits of a small cohort.
    """
    results: list[Future[Result]] = [Future() for _ in tasks]
    left = deque(zip(tasks, results, strict=True))
    others = range(min(_count(jobs), len(tasks)) - 1)
    helpers = [_helper(threading.get_ident(), number) for number in others]
    for helper in helpers:
        threading.Thread(target=_hand_over, args=(helper, needs, left), daemon=True).start()
    try:
        for result in results:
            while not result.done() and (taken := _take(left)):
                _settle(*taken)
            with _unless_killed():
                yield result.result()
    except BaseException:
        left.clear()
        _helper.cache_clear()
        for helper in helpers:
            helper.shutdown(kill_workers=True)
        raise


def in_order(
    work: Callable[[Piece], Result], pieces: Iterable[Piece], jobs: int | None
) -> Iterator[Result]:
    """For a stream, of which only a few pieces are in hand at any time.

    Not through joblib's ``Parallel``, whose results pile up if they are taken slowly.
    """
    jobs, pieces, spent = _count(jobs), iter(pieces), 0.0
    while jobs == 1 or spent < SECONDS_ALONE:
        if (piece := next(pieces, None)) is None:
            return
        start = time.process_time()
        result = work(piece)
        spent += time.process_time() - start
        yield result
    with _pool(jobs, work) as pool, _unless_killed():
        yield from _results((pool.submit(_do, piece) for piece in pieces), 2 * jobs)


def in_threads(
    work: Callable[[Piece], Result], pieces: Iterable[Piece], jobs: int | None
) -> Iterator[Result]:
    """As ``in_order``, for work that numpy does without the GIL. Threads share a model's memory."""
    if (jobs := _threads(jobs)) == 1:
        yield from map(work, pieces)
        return
    pool = ThreadPoolExecutor(jobs)
    try:
        yield from _results((pool.submit(work, piece) for piece in pieces), jobs + 1)
    finally:
        pool.shutdown(cancel_futures=True)


def read_ahead(pieces: Iterable[Piece], ahead: int, jobs: int | None) -> Iterator[Piece]:
    """Another thread fetches the next few pieces while the caller works on this one."""
    if _threads(jobs) == 1:
        yield from pieces
        return
    pool, pieces = ThreadPoolExecutor(1), iter(pieces)
    try:
        for piece in _results((pool.submit(next, pieces, None) for _ in count()), ahead):
            if piece is None:
                return
            yield piece
    finally:
        pool.shutdown(cancel_futures=True)


def _results(started: Iterator[Future[Result]], ahead: int) -> Iterator[Result]:
    waiting: deque[Future[Result]] = deque()
    for future in started:
        waiting.append(future)
        if len(waiting) > ahead:
            yield waiting.popleft().result()
    while waiting:
        yield waiting.popleft().result()


_Left = deque[tuple[Callable[[], Result], Future[Result]]]


def _take(left: _Left[Result]) -> tuple[Callable[[], Result], Future[Result]] | None:
    with suppress(IndexError):
        return left.popleft()
    return None


def _settle(task: Callable[[], Result], result: Future[Result]) -> None:
    """An error waits its turn, so that the first task to fail is the one that is reported."""
    try:
        result.set_result(task())
    except Exception as error:
        result.set_exception(error)


def _hand_over(helper: Executor, needs: Sequence[str], left: _Left[Result]) -> None:
    """A helper that cannot start, as in a daemon process, leaves its share to the others."""
    with suppress(RuntimeError, AssertionError):
        helper.submit(_import, needs).result()
        while taken := _take(left):
            task, result = taken
            _settle(partial(_ask, helper, task), result)


def _ask(helper: Executor, task: Callable[[], Result]) -> Result:
    return helper.submit(task).result()


def _count(jobs: int | None) -> int:
    from joblib import cpu_count

    return jobs or int(cpu_count())


def _threads(jobs: int | None) -> int:
    """Unlike a process, a thread too many costs little, so a container's quota is not looked up."""
    return jobs or min(os.cpu_count() or 1, _MOST_THREADS)


@contextmanager
def _unless_killed() -> Iterator[None]:
    try:
        yield
    except BrokenExecutor:
        raise ReticentError("A worker process was killed, perhaps for lack of memory.") from None


@cache
def _helper(thread: int, number: int) -> Any:
    """Kept for that thread's next horizon or model."""
    return _pool(1)


def _pool(size: int, work: Callable[[Any], Any] | None = None) -> Any:
    from joblib.externals.loky import ProcessPoolExecutor

    start = {"initializer": _start, "initargs": (work, os.getpid())}
    return ProcessPoolExecutor(size, timeout=_IDLE_SECONDS, env=_ONE_THREAD, **start)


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


def _import(modules: Sequence[str]) -> None:
    for name in modules:
        import_module(name)


def _do(piece: Any) -> Any:
    return _work(piece)
