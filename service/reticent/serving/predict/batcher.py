"""Scoring small requests that arrive together as one batch.

Eight patients cost little more than one, and a patient's answer does not depend on their company.
"""

import asyncio

import numpy as np

from reticent.schemas.predictions import Prediction
from reticent.schemas.thresholds import Thresholds
from reticent.serving.predict.audit_writer import AuditWriter
from reticent.serving.predict.job import PredictionJob

_Group = list[tuple[PredictionJob, asyncio.Future[list[Prediction]]]]

_QUIET_TURNS = 6  # an answer takes two or three to leave, and a request as many to get here
_LARGEST_GROUP = 64
_LONGEST_PAUSE_SECONDS = 0.02


class MicroBatcher:
    def __init__(self, audit_writer: AuditWriter) -> None:
        self._audit_writer = audit_writer
        self._groups: dict[tuple[int, Thresholds], _Group] = {}

    async def predict(self, job: PredictionJob) -> list[Prediction]:
        loop, key = asyncio.get_running_loop(), (id(job.saved.model), job.thresholds)
        if key not in self._groups:
            self._groups[key] = []
            # No answer could leave before the commit in progress ends, so gather until then.
            if (commit := self._audit_writer.under_way) is not None:
                pause = loop.create_task(asyncio.wait([commit], timeout=_LONGEST_PAUSE_SECONDS))
                pause.add_done_callback(lambda _: self._close(key, 0, _QUIET_TURNS))
            else:
                loop.call_soon(self._close, key, 1, _QUIET_TURNS)
        answered: asyncio.Future[list[Prediction]] = loop.create_future()
        self._groups[key].append((job, answered))
        return await answered

    def _close(self, key: tuple[int, Thresholds], size: int, turns: int) -> None:
        """Answer the group once it stops growing. That takes turns of the loop, not a sleep."""
        group = self._groups[key]
        turns = _QUIET_TURNS if len(group) > size else turns - 1
        if turns and len(group) < _LARGEST_GROUP:
            asyncio.get_running_loop().call_soon(self._close, key, len(group), turns)
        else:
            _answer(self._groups.pop(key))


def _answer(group: _Group) -> None:
    first = group[0][0]
    values = np.concatenate([job.values for job, _ in group])
    ids = [name for job, _ in group for name in job.ids]
    try:
        predictions = iter(first.saved.model.predict(values, ids, first.thresholds))
    except Exception as error:  # a callback's fault would otherwise leave its requests waiting
        for _, answered in group:
            if not answered.done():
                answered.set_exception(error)
        return
    for job, answered in group:
        share = [next(predictions) for _ in job.subjects]
        if not answered.done():
            answered.set_result(share)
