"""Running independent pieces of work across cores or a cluster, with progress."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from reticent.errors import ReticentError, missing_extra

Result = TypeVar("Result")
Progress = Callable[[int, int], None]
"""Told how many pieces are done, and how many there are."""

_CONNECT_SECONDS, _WORKER_SECONDS = 10, 60


@dataclass(frozen=True)
class Workers:
    jobs: int | None = None
    """How many processes; by default one for each CPU that this process is granted."""
    progress: Progress | None = None
    scheduler: str | None = None
    """The address of a Dask scheduler, whose workers then do the work."""

    def run(self, tasks: Sequence[Callable[[], Result]]) -> list[Result]:
        """Return the tasks' results in order. They do not depend on the number of jobs."""
        from joblib import cpu_count

        if self.scheduler is None:
            return self._gather(tasks, min(self.jobs or cpu_count(), len(tasks)))
        with _cluster(self.scheduler):
            return self._gather(tasks, -1)

    def _gather(self, tasks: Sequence[Callable[[], Result]], jobs: int) -> list[Result]:
        from joblib import Parallel, delayed

        if jobs == 1:
            # Not through joblib, which inside a cluster's worker would send the work on again.
            outcomes: Iterable[Result] = (task() for task in tasks)
        else:
            outcomes = Parallel(jobs, return_as="generator", batch_size=1)(
                delayed(task)() for task in tasks
            )
        results: list[Result] = []
        self._report(0, len(tasks))
        for result in outcomes:
            results.append(result)
            self._report(len(results), len(tasks))
        return results

    def _report(self, done: int, total: int) -> None:
        if self.progress is not None:
            self.progress(done, total)


@contextmanager
def _cluster(address: str) -> Iterator[None]:
    from joblib import parallel_config

    try:
        from distributed import Client
    except ImportError:
        raise ReticentError(missing_extra("--scheduler", "dask")) from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS)  # type: ignore[no-untyped-call]
    except (OSError, ValueError):
        raise ReticentError(f"No Dask scheduler answers at {address}.") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_WORKER_SECONDS)
        except TimeoutError:
            raise ReticentError(f"The Dask scheduler at {address} has no workers.") from None
        with parallel_config(backend="dask"):
            yield
