"""Running independent pieces of work across cores or a cluster, with progress."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any, TypeVar

from reticent.cores import shared_out
from reticent.errors import ReticentError, missing_extra

Result = TypeVar("Result")
Progress = Callable[[int, int], None]
"""Told how many pieces are done, and how many there are."""

_CONNECT_SECONDS, _WORKER_SECONDS = 10, 60
_MUST_MATCH = ("reticent", "scikit-learn")
_SLOW_IMPORTS = ("sklearn.ensemble", "reticent.training.train")


@dataclass(frozen=True)
class Workers:
    jobs: int | None = None
    """How many processes; by default one for each CPU that this process is granted."""
    progress: Progress | None = None
    scheduler: str | None = None
    """The address of a Dask scheduler, whose workers then do the work."""

    def run(self, tasks: Sequence[Callable[[], Result]]) -> list[Result]:
        """Return the tasks' results in order. They do not depend on the number of jobs."""
        if self.scheduler:
            outcomes = _on_cluster(tasks, self.scheduler)
        else:
            outcomes = shared_out(tasks, self.jobs, _SLOW_IMPORTS)
        results: list[Result] = []
        self._report(0, len(tasks))
        for result in outcomes:
            results.append(result)
            self._report(len(results), len(tasks))
        return results

    def for_part(self, part: int, parts: int) -> "Workers":
        """The same workers, whose progress is that of one of several equal parts of a job."""
        if self.progress is None or parts == 1:
            return self
        return replace(self, progress=lambda done, n: self._report(part * n + done, parts * n))

    def _report(self, done: int, total: int) -> None:
        if self.progress is not None:
            self.progress(done, total)


def _on_cluster(tasks: Sequence[Callable[[], Result]], address: str) -> Iterator[Result]:
    """Not through joblib's Dask back end, which waits for ever on a task whose worker died."""
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise ReticentError(missing_extra("--scheduler", "dask")) from None
    try:
        client: Any = Client(address, timeout=_CONNECT_SECONDS)  # type: ignore[no-untyped-call]
    except (OSError, ValueError):
        raise ReticentError(f"No Dask scheduler answers at {address}.") from None
    with client:
        _check_workers(client, address)
        try:
            yield from (done.result() for done in [client.submit(t, pure=False) for t in tasks])
        except (KilledWorker, CancelledError, OSError):
            raise ReticentError(f"The Dask cluster at {address} lost the work.") from None


def _check_workers(client: Any, address: str) -> None:
    try:
        client.wait_for_workers(1, timeout=_WORKER_SECONDS)
    except TimeoutError:
        raise ReticentError(f"The Dask scheduler at {address} has no workers.") from None
    for name in _MUST_MATCH:
        if set(client.run(version, name, on_error="return").values()) != {version(name)}:
            raise ReticentError(f"Every Dask worker needs {name} {version(name)}, as here.")
