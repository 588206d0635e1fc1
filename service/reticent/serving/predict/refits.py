"""Transductive refits, in a process of their own so that they hold up no other request."""

import pickle
from collections import Counter
from functools import lru_cache

from reticent.arrays import Floats, join
from reticent.isolation import Allowance
from reticent.model.predictor import Predictor, RawPredictions
from reticent.model.trained import TrainedModel
from reticent.serving.concurrency import LOWER_PRIORITY, Abandoned, HelperProcess, caller_gone
from reticent.serving.predict.capacity import at_bedside, overloaded

_PATIENTS_PER_TURN = 4
_MOST_REQUESTS = 32
_ALLOWANCE = Allowance(seconds=600, memory=2**30, niceness=LOWER_PRIORITY)


class RefitProcess:
    """Each lane has a process. In it requests take turns, so a long one holds up no short one."""

    def __init__(self) -> None:
        self._processes = {b: HelperProcess("refit_failed", _ALLOWANCE) for b in (True, False)}
        self._requests = Counter[HelperProcess]()

    def close(self) -> None:
        for process in self._processes.values():
            process.close()

    async def predict_raw(
        self, model: TrainedModel, values: Floats, abandoned: Abandoned
    ) -> RawPredictions:
        process = self._processes[at_bedside()]
        if self._requests[process] >= _MOST_REQUESTS:
            raise overloaded()
        # Pickled only for the pipe to our own child, which keeps what it builds from these bytes.
        pickled, raws = pickle.dumps(model.predictor), []
        self._requests[process] += 1
        try:
            for start in range(0, len(values), _PATIENTS_PER_TURN):
                if await abandoned():  # between turns, since a kill would lose what the child keeps
                    raise caller_gone()
                part = values[start : start + _PATIENTS_PER_TURN]
                raws.append(await process.run(_predict_raw, pickled, part))
        finally:
            self._requests[process] -= 1
        return join(raws)


@lru_cache(maxsize=8)
def _unpickle(pickled: bytes) -> Predictor:
    predictor: Predictor = pickle.loads(pickled)
    return predictor


def _predict_raw(pickled: bytes, values: Floats) -> RawPredictions:
    return _unpickle(pickled).predict_raw(values)
