"""Small requests that arrive together are scored as one batch, and recorded in one commit.

Eight patients cost little more than one, and a patient's answer does not depend on their company.
"""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from reticent.cohort.inputs.histories import Histories
from reticent.errors import StoreError
from reticent.model.predictions import Predictions
from reticent.records.audit.entries import Batch, Earlier, add_batches, add_large_batch
from reticent.records.db.store import Store
from reticent.schemas.thresholds import Thresholds
from reticent.serving.predict.job import PredictionJob

_Commits = list[tuple[Batch, asyncio.Future[Earlier | None]]]
_Jobs = list[tuple[PredictionJob, asyncio.Future[Predictions]]]

_PATIENCE_SECONDS = 10
_QUIET_TURNS = 6  # an answer takes two or three to leave, and a request as many to get here
_LARGEST_GROUP = 64
_ROWS_PER_COMMIT = 1000
_LONGEST_PAUSE_SECONDS = 0.02


class AuditWriter:
    """While one commit is on its way to the disk, the requests that arrive gather for the next."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._thread = ThreadPoolExecutor(1, "audit-writer")
        self._large = ThreadPoolExecutor(1, "audit-writer-large")
        self._waiting: _Commits = []
        self._writer: asyncio.Task[None] | None = None
        self.under_way: asyncio.Future[list[Earlier | None]] | None = None
        """The commit in progress."""

    async def write(self, batch: Batch) -> Earlier | None:
        """Return once the batch, or one with its key, is durable; or raise ``StoreError``."""
        committed: asyncio.Future[Earlier | None] = asyncio.get_running_loop().create_future()
        self._waiting.append((batch, committed))
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._commit_all())
        return await committed

    async def write_large(self, batch: Batch) -> Earlier | None:
        """As ``write``, in a commit of its own, so that no small request waits in its group."""
        loop = asyncio.get_running_loop()
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                return await loop.run_in_executor(self._large, add_large_batch, self._store, batch)
        except TimeoutError:
            raise self._silent() from None

    def close(self) -> None:
        for thread in (self._thread, self._large):
            thread.shutdown(wait=False)

    def _silent(self) -> StoreError:
        return StoreError(f"The records at {self._store.name} do not answer.")

    async def _commit_all(self) -> None:
        while self._waiting:
            group, self._waiting = _next_group(self._waiting)
            try:
                results = await self._commit([batch for batch, _ in group])
            except TimeoutError:  # those in the queue would only wait as long again
                group, self._waiting = group + self._waiting, []
                _fail(group, self._silent())
            except Exception as error:  # whatever it is, every waiting request must hear of it
                _fail(group, error)
            else:
                for (_, committed), result in zip(group, results, strict=True):
                    if not committed.done():
                        committed.set_result(result)

    async def _commit(self, batches: list[Batch]) -> list[Earlier | None]:
        loop = asyncio.get_running_loop()
        self.under_way = loop.run_in_executor(self._thread, add_batches, self._store, batches)
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                return await self.under_way
        finally:
            self.under_way = None


def _next_group(waiting: _Commits) -> tuple[_Commits, _Commits]:
    """Every single patient goes now, with only as many batches as keep the commit short."""
    now: _Commits = []
    later: _Commits = []
    rows = 0
    for commit in waiting:
        size = len(commit[0].entries)
        if size > 1 and rows >= _ROWS_PER_COMMIT:
            later.append(commit)
        else:
            now.append(commit)
            rows += size if size > 1 else 0
    return now, later


def _fail(group: _Commits | _Jobs, error: Exception) -> None:
    for _, awaited in group:
        if not awaited.done():
            awaited.set_exception(error)


class MicroBatcher:
    def __init__(self, audit_writer: AuditWriter) -> None:
        self._audit_writer = audit_writer
        self._groups: dict[tuple[int, Thresholds], _Jobs] = {}

    async def predict(self, job: PredictionJob) -> Predictions:
        loop, key = asyncio.get_running_loop(), (id(job.saved.model), job.thresholds)
        if key not in self._groups:
            self._groups[key] = []
            # No answer could leave before the commit in progress ends, so gather until then.
            if (commit := self._audit_writer.under_way) is not None:
                pause = loop.create_task(asyncio.wait([commit], timeout=_LONGEST_PAUSE_SECONDS))
                pause.add_done_callback(lambda _: self._close(key, 0, _QUIET_TURNS))
            else:
                loop.call_soon(self._close, key, 1, _QUIET_TURNS)
        answered: asyncio.Future[Predictions] = loop.create_future()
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


def _histories(jobs: list[PredictionJob]) -> Histories | None:
    if all(job.histories is None for job in jobs):
        return None
    return Histories.join([job.histories or Histories.unknown(job.values) for job in jobs])


def _answer(group: _Jobs) -> None:
    first = group[0][0]
    values = np.concatenate([job.values for job, _ in group])
    ids = [name for job, _ in group for name in job.ids]
    try:
        histories = _histories([job for job, _ in group])
        made = first.saved.model.predict(values, ids, first.thresholds, histories=histories)
    except Exception as error:  # a callback's fault would otherwise leave its requests waiting
        _fail(group, error)
        return
    stop = 0
    for job, answered in group:
        start, stop = stop, stop + len(job.subjects)
        if not answered.done():
            answered.set_result(made[start:stop])
