"""Running independent pieces of work across cores, with progress."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

Result = TypeVar("Result")
Progress = Callable[[int, int], None]
"""Told how many pieces are done, and how many there are."""


@dataclass(frozen=True)
class Workers:
    jobs: int | None = None
    """How many processes; by default one for each CPU that this process is granted."""
    progress: Progress | None = None

    def run(self, tasks: Sequence[Callable[[], Result]]) -> list[Result]:
        """Return the tasks' results in order. They do not depend on the number of jobs."""
        from joblib import Parallel, cpu_count, delayed

        jobs = min(self.jobs or cpu_count(), len(tasks))
        results: list[Result] = []
        self._report(0, len(tasks))
        for result in Parallel(jobs, return_as="generator")(delayed(task)() for task in tasks):
            results.append(result)
            self._report(len(results), len(tasks))
        return results

    def _report(self, done: int, total: int) -> None:
        if self.progress is not None:
            self.progress(done, total)
