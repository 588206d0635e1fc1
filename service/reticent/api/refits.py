"""Transductive refits, in a process of their own so that they hold up no other request."""

import pickle
from collections.abc import Awaitable, Callable
from functools import lru_cache

from reticent.api.capacity import overloaded
from reticent.api.errors import ApiError
from reticent.api.side import SideProcess
from reticent.arrays import Floats, join
from reticent.model.ballot import Ballot
from reticent.model.predictor import Predictor
from reticent.model.trained import TrainedModel

_PATIENTS_PER_TURN = 4
_MOST_REQUESTS = 32


class RefitProcess:
    """Requests take turns, so a long one does not hold up a short one."""

    def __init__(self) -> None:
        self._process = SideProcess("refit_failed")
        self._requests = 0

    async def ballot(
        self, model: TrainedModel, values: Floats, abandoned: Callable[[], Awaitable[bool]]
    ) -> Ballot:
        if self._requests >= _MOST_REQUESTS:
            raise overloaded()
        self._requests += 1
        try:
            return await self._in_turns(model, values, abandoned)
        finally:
            self._requests -= 1

    async def _in_turns(
        self, model: TrainedModel, values: Floats, abandoned: Callable[[], Awaitable[bool]]
    ) -> Ballot:
        # Pickled only for the pipe to our own child, which keeps what it builds from these bytes.
        frozen = pickle.dumps(model.predictor)
        ballots = []
        for start in range(0, len(values), _PATIENTS_PER_TURN):
            if await abandoned():
                raise ApiError(400, "abandoned", "The caller has gone.")
            ballots.append(
                await self._process.run(_cast, frozen, values[start : start + _PATIENTS_PER_TURN])
            )
        return join(ballots)

    def close(self) -> None:
        self._process.close()


@lru_cache(maxsize=8)
def _thaw(frozen: bytes) -> Predictor:
    predictor: Predictor = pickle.loads(frozen)
    return predictor


def _cast(frozen: bytes, values: Floats) -> Ballot:
    return _thaw(frozen).ballot(values)
