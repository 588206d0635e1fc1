"""Transductive refits, in a process of their own so that they hold up no other request."""

import pickle
from collections.abc import Awaitable, Callable
from functools import lru_cache

from reticent.arrays import Floats, join
from reticent.model.predictor import Predictor, RawPredictions
from reticent.model.trained import TrainedModel
from reticent.serving.concurrency import HelperProcess
from reticent.serving.errors import ApiError
from reticent.serving.predict.capacity import overloaded

_PATIENTS_PER_TURN = 4
_MOST_REQUESTS = 32


class RefitProcess:
    """Requests take turns, so a long one does not hold up a short one."""

    def __init__(self) -> None:
        self.process = HelperProcess("refit_failed")
        self._requests = 0

    async def predict_raw(
        self, model: TrainedModel, values: Floats, abandoned: Callable[[], Awaitable[bool]]
    ) -> RawPredictions:
        if self._requests >= _MOST_REQUESTS:
            raise overloaded()
        # Pickled only for the pipe to our own child, which keeps what it builds from these bytes.
        pickled, raws = pickle.dumps(model.predictor), []
        self._requests += 1
        try:
            for start in range(0, len(values), _PATIENTS_PER_TURN):
                if await abandoned():
                    raise ApiError(400, "abandoned", "The caller has gone.")
                part = values[start : start + _PATIENTS_PER_TURN]
                raws.append(await self.process.run(_predict_raw, pickled, part))
        finally:
            self._requests -= 1
        return join(raws)


@lru_cache(maxsize=8)
def _unpickle(pickled: bytes) -> Predictor:
    predictor: Predictor = pickle.loads(pickled)
    return predictor


def _predict_raw(pickled: bytes, values: Floats) -> RawPredictions:
    return _unpickle(pickled).predict_raw(values)
