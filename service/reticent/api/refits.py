"""Transductive refits, in a process of their own so that they hold up no other request."""

import asyncio
import multiprocessing
import os
import pickle
import signal
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import lru_cache

from threadpoolctl import threadpool_limits

from reticent.api.errors import ApiError
from reticent.arrays import Floats, join
from reticent.model.calibration import Ballot, Calibration
from reticent.model.fit import Fit
from reticent.model.trained import TrainedModel

_PATIENTS_PER_TURN = 4
_LOWER_PRIORITY = 10


class RefitProcess:
    """Started on first use. Requests take turns, so a long one does not hold up a short one."""

    def __init__(self) -> None:
        self._pool: ProcessPoolExecutor | None = None

    async def ballot(
        self, model: TrainedModel, values: Floats, abandoned: Callable[[], Awaitable[bool]]
    ) -> Ballot:
        # Pickled only for the pipe to our own child, which keeps what it builds from these bytes.
        frozen = pickle.dumps((model.fit, model.calibration))
        ballots = []
        for start in range(0, len(values), _PATIENTS_PER_TURN):
            if await abandoned():
                raise ApiError(400, "abandoned", "The caller has gone.")
            ballots.append(await self._turn(frozen, values[start : start + _PATIENTS_PER_TURN]))
        return join(ballots)

    def close(self) -> None:
        if self._pool is not None:
            self._pool.shutdown(cancel_futures=True)
            self._pool = None

    async def _turn(self, frozen: bytes, values: Floats) -> Ballot:
        if self._pool is None:
            self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _start)
        pool = self._pool
        try:
            return await asyncio.wrap_future(pool.submit(_cast, frozen, values))
        except BrokenProcessPool:
            if self._pool is pool:
                self.close()
            raise ApiError(503, "refit_failed", "The refitting process ended. Try again.") from None


def _start() -> None:
    threadpool_limits(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the server finishes its requests, then ends us
    if hasattr(os, "nice"):
        os.nice(_LOWER_PRIORITY)
    threading.Thread(target=_end_with_the_server, daemon=True).start()


def _end_with_the_server() -> None:
    if server := multiprocessing.parent_process():
        server.join()
        os._exit(1)


@lru_cache(maxsize=8)
def _thaw(frozen: bytes) -> tuple[Fit, Calibration]:
    fit, calibration = pickle.loads(frozen)
    return fit, calibration


def _cast(frozen: bytes, values: Floats) -> Ballot:
    fit, calibration = _thaw(frozen)
    return calibration.ballot(fit.measure(values))
